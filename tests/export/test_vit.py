"""The vision transformers, as tiny random ones in the layout of Hugging Face's."""

import json

import numpy as np
import onnx
import pytest
import torch

from edgecap.models.backend import torch_captioner
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.config import ModelConfig
from edgecap.models.encoders.token_merging import run_merging
from edgecap.models.encoders.vit import siglip_blocks
from edgecap.models.registry import ENCODERS
from edgecap_export.exporter import export
from edgecap_export.graphs import CaptionerGraphs
from edgecap_export.smoothing import smoothed
from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.model.backends.onnxruntime import open_graph
from tests.fixtures import vit
from tests.helpers import COLOURS, TINY_MODEL, describe, toy_photo


@pytest.fixture(scope="module", params=[pytest.param("dinov2", marks=pytest.mark.slow), "siglip2"])
def sizes(request, tmp_path_factory):
    return TINY_MODEL | vit.write_trunk(request.param, tmp_path_factory.mktemp("trunk"))


@pytest.fixture(scope="module")
def trained(sizes, checkpoint, run_training, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    off = dict.fromkeys(("warmup", "gates", "presence", "alignment"), {"epochs": 0})  # noqa: RUF024
    run_training(folder, model=sizes, decoder_from=str(checkpoint), decoder={"epochs": 3}, **off)
    return folder / "best"


@pytest.mark.parametrize("name", vit.SIZES)
def test_it_gives_the_recorded_outputs_of_the_reference_implementation(name, tmp_path):
    sizes, expected = vit.write_trunk(name, tmp_path), json.loads(vit.RECORDED.read_text())[name]
    encoder = ENCODERS[name](ModelConfig(**sizes))
    encoder.load_trunk()
    region, whole = encoder(torch.from_numpy(vit.pixels(name)))["features"][0, 0].chunk(2)
    assert region.tolist() == pytest.approx(expected["first_region"], abs=1e-3)
    length = np.linalg.norm(expected["whole"]) if name == "siglip2" else 1
    assert (whole * length).tolist() == pytest.approx(expected["whole"], abs=1e-3)
    with pytest.raises(EdgecapError, match="not a trunk of this model's shape"):
        ENCODERS[name](ModelConfig(**sizes | {"trunk_blocks": [1]})).load_trunk()


def test_a_decoder_moves_to_it_and_its_checkpoint_holds_nothing_else(trained):
    model = load_checkpoint(trained)
    assert all(name.startswith(("decoder.", "encoder.feature_")) for name in model.own_tensors())
    assert [torch_captioner(model).caption(toy_photo(c, 77)).text for c in COLOURS] == list(map(describe, COLOURS))


@pytest.mark.parametrize(
    ("precision", "on_tensorrt"), [("int8", "fp16"), pytest.param("fp32", "fp32", marks=pytest.mark.slow)]
)
def test_it_exports_for_both_targets(trained, tmp_path, precision, on_tensorrt):
    assert export(trained, tmp_path / "bundle", precision, tensorrt=True).tensorrt.precision == on_tensorrt
    for backend in ("cpu", "tensorrt-on-cpu"):
        captioner = Captioner.load(tmp_path / "bundle", backend=backend)
        assert [captioner.caption(toy_photo(c, 77)).text for c in COLOURS] == list(map(describe, COLOURS))


def test_for_tensorrt_each_block_has_one_product_for_query_key_and_value_and_4d_attention(trained):
    model = load_checkpoint(trained)
    graphs = CaptionerGraphs(model)
    respelled, traced = (graphs.features("fp32", for_tensorrt) for for_tensorrt in (True, False))
    graph = onnx.shape_inference.infer_shapes(respelled).graph
    ranks = {each.name: len(each.type.tensor_type.shape.dim) for each in graph.value_info}
    blocks = len(model.encoder.blocks)
    assert sum(node.op_type == "Softmax" and ranks[node.input[0]] == 4 for node in graph.node) == blocks
    assert sum(node.op_type == "Split" and len(node.output) == 3 for node in graph.node) == blocks
    pixels = preprocess(toy_photo("red"), model.config.image_size)[np.newaxis]
    found, expected = (open_graph(each.SerializeToString())(pixels)[0] for each in (respelled, traced))
    assert np.allclose(found, expected, atol=1e-4)


def test_settings_that_do_not_fit_it_are_named(sizes, checkpoint, run_training, tmp_path):
    for options, message in (
        ({"model": sizes}, "has no gates"),
        ({"model": sizes | {"image_size": 60}}, "must be a multiple of"),
        ({"model": sizes | {"encoder": "vgg"}}, "no encoder 'vgg'. Choose one of se-resnet"),
        ({"heads": {"depth": {"epochs": 1, "learning_rate": 0.1, "batch_photos": 1}}}, "no head 'depth'"),
        ({"model": sizes | {"width": 32}, "decoder_from": str(checkpoint)}, "other sizes"),
    ):
        with pytest.raises(EdgecapError, match=message):
            run_training(tmp_path, **options)


def test_merging_copies_of_tokens_changes_nothing_and_merging_others_does():
    torch.manual_seed(0)
    blocks, schedule = siglip_blocks(12, 128).requires_grad_(False), {2: 0.75, 6: 0.5}
    twins = torch.randn(2, 8, 128).repeat_interleave(2, dim=1)
    lengths = []
    blocks[-1].register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    for x in (twins, twins[:1]):
        assert torch.allclose(run_merging(blocks, x, {2: 0.5}), blocks(x), atol=1e-3)
    others = torch.randn(2, 16, 128)
    merged = run_merging(blocks, others, schedule)
    assert not torch.allclose(merged, blocks(others), atol=0.1)
    assert torch.allclose(merged[1:], run_merging(blocks, others[1:], schedule), atol=1e-3)
    assert lengths == [8, 16, 8, 16, 8, 16, 8]


def test_smoothing_keeps_the_function_and_evens_out_a_huge_channel(tmp_path):
    encoder = ENCODERS["siglip2"](ModelConfig(**vit.write_trunk("siglip2", tmp_path))).requires_grad_(False)
    encoder.load_trunk()
    encoder.blocks[0].norm.weight[3] *= 100
    for layer in (encoder.blocks[0].query, encoder.blocks[0].key, encoder.blocks[0].value):
        layer.weight[:, 3] /= 100
    pixels = torch.from_numpy(vit.pixels("siglip2"))

    def unevenness(model):
        ranges = model.blocks[0].norm(model.embed_patches(pixels)).abs().flatten(0, 1).amax(dim=0)
        return float(ranges.max() / ranges.median())

    smooth = smoothed(encoder)
    assert torch.allclose(smooth(pixels)["features"], encoder(pixels)["features"], atol=1e-3)
    assert unevenness(encoder) > 30
    assert unevenness(smooth) < 5
