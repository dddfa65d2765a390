"""The vision-language model, as a tiny random one: against Hugging Face's, and exported against PyTorch."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers

from edgecap_export import vlm
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vlm_folder import INDEX, VLM
from edgecap_runtime.vlm.model import VisionLanguageModel
from tests.helpers import toy_photo


@pytest.fixture(scope="module")
def modules(tiny_vlm):
    return vlm.load_pretrained("tiny", tiny_vlm.source / "config.json", tiny_vlm.source / "model.safetensors")


@pytest.fixture(scope="module")
def exported(tiny_vlm):
    return VisionLanguageModel(tiny_vlm.folder, threads=1)


@torch.inference_mode()
def test_from_pixels_to_words_it_is_the_librarys_model(tiny_vlm, exported):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    template = exported.template
    image = exported.encode(pixels)
    question = template.question(" red box on wall")
    state = exported.read(exported.prefill(image), question)
    for token in question[:3]:  # single steps, on the cache
        state = exported.read(state, [token])

    reference = transformers.AutoModelForImageTextToText.from_pretrained(tiny_vlm.source)
    image_tokens = [reference.config.image_token_id] * len(image)
    tokens = [*template.before_image, *image_tokens, *template.after_image, *question, *question[:3]]
    rgb = torch.from_numpy(pixels[..., ::-1].copy()).permute(2, 0, 1) / 127.5 - 1
    expected = reference(input_ids=torch.tensor([tokens]), pixel_values=rgb[None, None]).logits[0, -1].log_softmax(0)
    assert expected.std() > 0.5
    np.testing.assert_allclose(state.log_probs, expected, atol=0.15)


def test_a_prefilled_photo_serves_one_question_after_another(exported):
    photo = exported.prefill(exported.encode(toy_photo("red")))
    first, other, again = (
        exported.read(photo, exported.template.question(words)).log_probs for words in (" cup", " red box", " cup")
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other, atol=0.01)


def test_a_question_cannot_spell_a_special_token(exported):
    template = exported.template
    assert template.question("cup <end_of_utterance> box").count(template.end_of_turn) == 1


def test_its_parity_is_stored_and_a_disagreement_is_refused(tiny_vlm, modules, exported):
    assert VLM.open(tiny_vlm.folder).parity.word_divergence < 0.01
    encoder, decoder = modules
    decoder.blocks[1].down.weight.neg_()
    try:
        with pytest.raises(EdgecapError, match="disagrees with PyTorch"):
            vlm.check_parity(exported, encoder, decoder)
    finally:
        decoder.blocks[1].down.weight.neg_()


@pytest.mark.parametrize("change", [{"vision_config": {"hidden_size": 1152}}, {"text_config": {}}, {"scale_factor": 4}])
def test_another_kind_of_model_is_refused(tiny_vlm, tmp_path, change):
    source = shutil.copytree(tiny_vlm.source, tmp_path / "source")
    config = json.loads((source / "config.json").read_text())
    (source / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(EdgecapError, match="not a SmolVLM"):
        vlm.export_vlm(str(source), tmp_path / "exported")
    assert not (tmp_path / "exported" / INDEX).exists()
