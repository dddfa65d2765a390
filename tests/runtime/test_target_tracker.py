"""The narrator while it looks for something, and on a second press of `describe`."""

from types import SimpleNamespace

import numpy as np
import pytest

from edgecap_runtime.language.en import messages
from edgecap_runtime.narration.faults import Health
from edgecap_runtime.narration.narrator import Narrator
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.observation import Finding, Observation, Query, Region, Seen
from edgecap_runtime.settings import FindSettings, Settings
from edgecap_runtime.speech.voice import render_tone
from tests.views import detections, view

PARK = Description("plain", "a park")
REGIONS = (Region("a dog", "left", None), Region("a ball", "left", None), Region("maybe a bench", "right", None))


def new_narrator(*targets, at_start=True):
    return Narrator(Settings(find=FindSettings(targets, at_start)), now=0)


def hear(narrator, now, score=0.0, where=None, description=PARK, speaking=False):
    query = narrator.query
    answers = SimpleNamespace(regions=SimpleNamespace(describe=lambda _: REGIONS))
    result = query.job and query.job.function(answers, view("", 0, detections({})))
    finding = Finding(query.target, score, where, is_hazard=False)
    seen = Seen(description, query=query, finding=finding, result=result)
    utterance = narrator.next_utterance(now, Health(now), Observation(seen, 1, now), speaking)
    return utterance and utterance.text


def test_it_tells_of_coming_into_view_moving_and_leaving_and_that_it_still_looks():
    narrator = new_narrator("a bench")
    stretches = [(20, 0, None), (0.1, 0.99, "left"), (1, 0, None), (3, 0.8, "left"), (0.5, 0.99, "ahead")]
    stretches += [(1, 0.5, None), (3, 0.99, "right"), (5, 0, None)]
    moments = [shown for seconds, *shown in stretches for _ in range(round(seconds * 10))]
    assert list(filter(None, (hear(narrator, number / 10, *shown) for number, shown in enumerate(moments)))) == [
        "Looking for a bench.",
        "A park.",
        "Still looking for a bench.",
        "Maybe a bench, on your left.",
        "A bench, on your right.",
        "I have lost sight of a bench.",
    ]


def test_a_doubtful_find_is_confirmed_or_given_up():
    for score, outcome in ((0.99, "A bench, on your left."), (0.5, "I have lost sight of a bench.")):
        narrator = new_narrator("a bench")
        heard = [hear(narrator, now / 2, 0.8 if now < 4 else score, "left") for now in range(24)]
        assert list(filter(None, heard)) == ["Maybe a bench, on your left.", "A park.", outcome]


def test_a_find_cuts_in_on_a_caption_but_not_on_a_warning():
    narrator = new_narrator("a bench")
    assert [hear(narrator, now) for now in (0, 2)] == ["Looking for a bench.", "A park."]
    assert [hear(narrator, now, 1, "left", speaking=True) for now in (2.2, 2.4)] == [None, "A bench, on your left."]
    assert [hear(narrator, now, 1, "left") for now in (5.5, 6)] == [None, "A park."]  # it was cut off
    narrator.announce(messages.HOT)
    assert hear(narrator, 8, 1, "left") == messages.HOT.text
    assert [hear(narrator, now, 1, "right", speaking=True) for now in (8.1, 9.5)] == [None, None]


def test_in_the_dark_it_does_not_claim_to_be_looking():
    narrator, dark = new_narrator("a bench"), Description("hint", messages.HINTS["dark"], flaw="dark")
    heard = {hear(narrator, now, description=dark) for now in range(40)}
    assert heard == {None, "Looking for a bench.", dark.spoken}


def test_the_button_steps_through_the_targets_and_then_stops():
    narrator, heard = new_narrator("a bench", "a bus", at_start=False), []
    for now in range(4):
        narrator.on_command("find", now)
        heard.append(hear(narrator, now))
    assert heard == ["Looking for a bench.", "Looking for a bus.", "No longer looking.", "Looking for a bench."]
    narrator = new_narrator()
    narrator.on_command("find", 0)
    assert (hear(narrator, 0), narrator.query) == (messages.NO_TARGETS.text, Query())


def test_a_second_press_gives_the_detail_from_left_to_right():
    narrator, heard = new_narrator(), []
    for now in (0, 2, 4, 20):
        narrator.on_button_down(now)
        narrator.on_command("describe", now)
        heard.append(hear(narrator, now))
    assert heard == ["A park.", "On your left, a dog, a ball. On your right, maybe a bench.", "A park.", "A park."]


@pytest.mark.parametrize(("side", "balance"), [("left", 5), ("ahead", 1), ("right", 0.2)])
def test_the_tone_comes_from_the_side_that_is_named(side, balance):
    samples = render_tone(messages.found("a bench", side, True, 0).tone, 1, channels=2)
    left, right = np.frombuffer(samples, np.int16).reshape(-1, 2).std(axis=0)
    assert left / right == pytest.approx(balance, rel=0.01)
