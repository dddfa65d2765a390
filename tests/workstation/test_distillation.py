"""A narrower decoder, and the teacher's next-word distribution that it learns from."""

import copy
from pathlib import Path

import pytest
import torch

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.checkpoint import load_checkpoint
from edgecap.training.distillation import Distillation
from edgecap.training.recipe import load_recipe
from edgecap_runtime import EdgecapError
from edgecap_runtime.model.vocabulary import SPECIAL_TOKENS, Vocabulary
from tests.helpers import COLOURS, describe

NARROW = {"width": 24, "attention_width": 8, "mogrifier_rank": 4}


@pytest.mark.slow
def test_a_new_decoder_learns_from_the_old_one_and_all_else_is_kept(run_training, world, checkpoint, tmp_path):
    progress = run_training(
        tmp_path,
        None,
        data=[{"captions": source.captions} for source in load_recipe(world / "recipe.toml", {}).data],
        start_from=str(checkpoint),
        teacher=str(checkpoint),
        new_decoder=NARROW,
        dropout=0.0,
        distil={"epochs": 2, "learning_rate": 2e-2, "batch_photos": 8},
        **{stage: {"epochs": 0} for stage in ("decoder", "presence")},
    )
    old, new = load_checkpoint(checkpoint), load_checkpoint(tmp_path / "best")
    assert list(progress.losses) == ["distil"]
    assert progress.losses["distil"][-1] < progress.losses["distil"][0] / 2
    assert new.decoder.embedding.shape[1] == new.config.width == NARROW["width"] < old.config.width
    assert (new.info(), new.calibration) == (old.info(), old.calibration)
    assert set(new.heads) == set(old.heads) != set()


def test_a_student_that_agrees_has_nothing_to_learn_whatever_its_word_ids(checkpoint):
    teacher = load_checkpoint(checkpoint)
    student, words, special = copy.deepcopy(teacher), teacher.vocabulary.words, len(SPECIAL_TOKENS)
    order = [*range(special), *reversed(range(special, len(words)))]
    student.vocabulary = Vocabulary([words[index] for index in order])
    for table in (student.decoder.embedding, student.decoder.word_bias):
        table.data = table.data[order]
    features = torch.rand(2, *teacher.example_features().shape, generator=torch.Generator().manual_seed(0))
    photos = [CaptionedPhoto(0, Path(), tuple(map(describe, COLOURS))), CaptionedPhoto(1, Path(), ("a zeppelin",))]

    def largest_gradient(seen_by_teacher):
        student.zero_grad()
        objective = Distillation(teacher, lambda _: seen_by_teacher, student.vocabulary)
        objective(student, features, photos, photos).backward()
        return student.decoder.word_bias.grad.abs().max()

    assert largest_gradient(features) < 1e-6 < largest_gradient(features.flip(0) * 5) / 100


def test_a_new_decoder_must_be_trained_and_is_no_part_of_other_runs():
    options = {"data": [{"captions": "a.csv"}], "start_from": "se-resnet50"}
    assert "new_decoder" not in load_recipe(None, options).for_captioner()
    assert load_recipe(None, options | {"new_decoder": NARROW}).for_captioner()["new_decoder"] == NARROW
    with pytest.raises(EdgecapError, match="epochs in which to learn"):
        load_recipe(None, options | {"new_decoder": NARROW, "decoder": {"epochs": 0}})
