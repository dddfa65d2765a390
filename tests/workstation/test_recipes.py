"""Recipes, and what they can ask for beyond the plain run."""

import json
from pathlib import Path

import cv2
import pytest
import torch

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.backend import caption_batch, torch_captioner
from edgecap.models.checkpoint import load_checkpoint
from edgecap.research.tasks import load_task
from edgecap.training.corpus import Corpus
from edgecap.training.objective import caption_loss
from edgecap.training.recipe import given_values, load_recipe
from edgecap.weights import find_checkpoint
from edgecap_export.exporter import export
from edgecap_runtime import EdgecapError
from tests.helpers import CHECKOUT, COLOURS, describe, toy_photo

NO_GATES = {stage: {"epochs": 0} for stage in ("warmup", "gates", "presence", "alignment")}


def describes_the_toys(checkpoint):
    captioner = torch_captioner(load_checkpoint(checkpoint))
    return [captioner.caption(toy_photo(colour, 77)).text for colour in COLOURS] == list(map(describe, COLOURS))


@pytest.mark.slow
@pytest.mark.parametrize("decoder", ["show-and-tell", "multimodal-rnn"])
def test_a_baseline_trains_carries_the_photo_to_later_words_and_is_not_exported(run_training, tmp_path, decoder):
    run_training(tmp_path / "run", model={"decoder": decoder}, decoder={"epochs": 1}, **NO_GATES)
    model = load_checkpoint(tmp_path / "run/best")
    torch.manual_seed(0)
    features = torch.randn(len(COLOURS), 4, 256).relu()  # a random trunk's are too alike for these decoders
    photos = [CaptionedPhoto(colour, Path(), (describe(colour),)) for colour in COLOURS]
    optimiser = torch.optim.Adam(model.decoder.parameters(), 5e-3)
    for _ in range(60):
        optimiser.zero_grad()
        caption_loss(model, features, photos).backward()
        optimiser.step()
    assert caption_batch(model, features) == list(map(describe, COLOURS))
    with pytest.raises(EdgecapError, match="for comparison"):
        export(tmp_path / "run/best", tmp_path / "bundle", "int8")


@pytest.mark.parametrize("width", [1, 3, 8])
def test_a_batch_gets_the_captions_that_each_photo_gets_alone(checkpoint, width):
    model = load_checkpoint(checkpoint)
    model.heads.clear()  # a batch is not steered
    torch.manual_seed(0)
    for tensor in model.decoder.state_dict().values():
        tensor += 0.15 * torch.randn_like(tensor)  # so that beams disagree and end at different steps
    frames = [toy_photo(colour, seed, size=(64, 64)) for colour in COLOURS for seed in range(2)]
    alone = [torch_captioner(model, width).caption(frame).text for frame in frames]
    features = model.encoder(torch.stack([torch.from_numpy(frame) for frame in frames]))["features"]
    assert caption_batch(model, features, width) == alone
    assert len(set(alone)) > 1


@pytest.mark.slow
def test_a_student_learns_from_a_teacher_on_photos_without_captions(run_training, checkpoint, tmp_path):
    (tmp_path / "more").mkdir()
    for colour in COLOURS:
        for seed in range(100, 112):
            cv2.imwrite(str(tmp_path / f"more/{colour}{seed}.png"), toy_photo(colour, seed))
    distil = {"photos": 1, "epochs": 24, "learning_rate": 5e-3, "batch_photos": 4}
    options = {"teacher": str(checkpoint), "uncaptioned": [str(tmp_path / "more")], "distil": distil}
    progress = run_training(tmp_path / "run", decoder={"epochs": 0}, **options, **NO_GATES)
    assert list(progress.losses) == ["distil"]
    assert describes_the_toys(tmp_path / "run/best")


@pytest.mark.slow
def test_a_sweep_keeps_the_rate_with_the_best_validation_cider(run_training, tmp_path):
    progress = run_training(tmp_path, sweep=[5e-3, 1e-6], decoder={"epochs": 5}, **NO_GATES)
    found = json.loads((tmp_path / "sweep.json").read_text())
    assert found["best_learning_rate"] == 5e-3
    assert (
        found["runs"][0]["validation"]["cider"] < found["runs"][1]["validation"]["cider"] == progress.best_scores.cider
    )
    kept, best = (find_checkpoint(str(folder)) / "config.json" for folder in (tmp_path, tmp_path / "rate-0.005"))
    assert kept.read_bytes() == best.read_bytes()
    assert cv2.imread(str(tmp_path / "sweep.png")).std() > 10


@pytest.mark.slow
def test_a_sweep_leaves_another_runs_checkpoint_alone(run_training, tmp_path):
    options = {"decoder": {"epochs": 1}, **NO_GATES}
    for folder, first in (("plain", []), ("swept", [1e-3])):
        run_training(tmp_path / folder, sweep=first, **options)
        before = (tmp_path / folder / "best/config.json").read_bytes()
        with pytest.raises(EdgecapError, match="holds other files"):
            run_training(tmp_path / folder, sweep=[2e-3], **options)
        assert (tmp_path / folder / "best/config.json").read_bytes() == before
    run_training(tmp_path / "swept", sweep=[1e-3, 2e-3], **options)
    assert len(json.loads((tmp_path / "swept/sweep.json").read_text())["runs"]) == 2


def test_empty_rooms_are_weighted_up():
    captions = [("A bus.", "A red bus."), ("A man in a kitchen.",), ("A kitchen.",)]
    corpus = Corpus([CaptionedPhoto(index, Path(), texts) for index, texts in enumerate(captions)], [], [])
    assert [photo.id for photo in corpus.for_epoch(None, 3)] == [0, 1, 2, 2, 2]
    assert [photo.id for photo in corpus.for_epoch(1, 3)] == [0]


def test_an_extended_recipe_keeps_its_own_paths(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "base.toml").write_text('seed = 4\ndata = [{captions = "a.csv"}]\ndecoder = {epochs = 2}')
    (tmp_path / "sub/own.toml").write_text('extends = "../base.toml"\ndecoder = {batch_photos = 7}')
    recipe = load_recipe(tmp_path / "sub/own.toml", {"seed": 5})
    assert (recipe.seed, recipe.decoder.epochs, recipe.decoder.batch_photos) == (5, 2, 7)
    assert recipe.data[0].captions == str(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "own.toml"', "extends itself"),
        ("extends = 3", "extends"),
        ('teacher = "dinov2-small"', "go together"),
        ("decoder = {epochs = 0}", "at least 1 epoch"),
        ('model = {decoder = "gru"}', "Choose one of attention"),
        ('start_from = "se-resnet50"\nmodel = {width = 8}', "keeps that model"),
    ],
)
def test_a_recipe_that_makes_no_sense_is_refused(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(f'data = [{{captions = "a.csv"}}]\n{text}')
    with pytest.raises(EdgecapError, match=message):
        load_recipe(tmp_path / "own.toml", {})


@pytest.mark.parametrize("path", sorted((CHECKOUT / "recipes").rglob("[!_]*.toml")), ids=lambda path: path.stem)
def test_our_recipes_load(path):
    values = given_values(path, {})
    assert load_task(path, {}).stage.epochs if "task" in values else load_recipe(path, {}).data
