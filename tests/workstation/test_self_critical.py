import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from edgecap.models.backend import torch_captioner
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap.training.people import is_empty_room
from edgecap.training.self_critical import Reward
from tests.helpers import COLOURS, describe, toy_photo

PHOTOS = [["A man on a red bike."], ["A kitchen with a stove.", "A stove and a sink."], ["A dog on a beach."]]


@given(st.integers(0, 10_000))
def test_the_reward_is_the_official_cider_with_the_end_as_a_word(seed):
    draw = random.Random(seed)

    def sentence():
        return " ".join(draw.sample(["red", "dog", "runs", "ball", "grass", "big", "cat", "sits"], draw.randint(1, 7)))

    references = [[sentence() for _ in range(draw.randint(1, 3))] for _ in range(5)]
    samples = [f"{sentence()} <end>" for _ in references]
    ended = {index: [f"{text} <end>" for text in texts] for index, texts in enumerate(references)}
    _, official = Cider().compute_score(ended, {index: [text] for index, text in enumerate(samples)})
    reward = Reward(references)
    ours = [reward([sample.split()], texts)[0] for sample, texts in zip(samples, references, strict=True)]
    assert ours == pytest.approx(list(official))


@pytest.mark.parametrize(
    ("photo", "sound", "cheat"),
    [
        (0, "a man on a bike <end>", "a man on a <end>"),
        (0, "a man on a red bike <end>", "a man on a red bike"),
        (0, "a red bike <end>", "a red bike and a red bike <end>"),
        (1, "a cat in a kitchen with a stove <end>", "a man in a kitchen with a stove <end>"),
    ],
)
def test_unfinished_phrases_repeats_and_people_in_empty_rooms_earn_nothing(photo, sound, cheat):
    earned = Reward(PHOTOS)([sound.split(), cheat.split()], PHOTOS[photo])
    assert earned[0] > 0 == earned[1]


def test_an_empty_room_is_told_from_its_captions():
    assert is_empty_room(["A bedroom with a couple of lamps."])
    assert not is_empty_room(["A kitchen.", "A woman's kitchen"])
    assert not is_empty_room(["A bus on a street."])


@pytest.mark.slow
def test_it_mends_a_model_by_reward_alone(checkpoint, run_training, world, tmp_path):
    def right(model):
        return sum(torch_captioner(model).caption(toy_photo(colour, 77)).text == describe(colour) for colour in COLOURS)

    model = load_checkpoint(checkpoint)
    while right(model) == len(COLOURS):
        model.decoder.word_bias.data[model.vocabulary.words.index("red")] += 0.5
    save_checkpoint(model, tmp_path / "biased")
    stages = {"decoder": {"epochs": 0}, "self_critical": {"epochs": 3, "learning_rate": 2e-3, "batch_photos": 8}}
    data = [{"captions": str(world / "captions.csv")}]
    progress = run_training(tmp_path / "run", None, data=data, start_from=str(tmp_path / "biased"), **stages)
    losses = progress.losses["self_critical"]
    assert sum(losses[-4:]) < sum(losses[:4]) < 0
    assert right(load_checkpoint(tmp_path / "run/best")) == len(COLOURS)
