import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime import phrases
from edgecap_runtime.narrator import Narrator, Sighting
from edgecap_runtime.settings import ControlSettings, Settings

CAMERA_STOPPED, FALLING_BEHIND = phrases.CAMERA_STOPPED.text, phrases.FALLING_BEHIND.text


@pytest.fixture
def narrator():
    return Narrator(Settings(controls=ControlSettings(power_off=True)), now=0)


def hear(narrator, now, text, age=0.1, camera_age=0.0, speaking=False):
    utterance = narrator.next_utterance(now, now - camera_age, Sighting(text, 1, now - age), speaking)
    return utterance and utterance.text


def ask(narrator, now, command, text="a dog", **view):
    narrator.obey(command, now)
    return hear(narrator, now, text, **view)


def test_a_sentence_returns_only_after_another_and_a_while(narrator):
    script = [(0, "a dog"), (99, "a dog"), (100, "a cat"), (103, "a dog"), (106, "a cat"), (131, "a cat")]
    assert [hear(narrator, *line) for line in script] == ["A dog.", None, "A cat.", "A dog.", None, "A cat."]


def test_nothing_is_queued_behind_speech_and_nothing_stale_or_empty_is_said(narrator):
    assert hear(narrator, 0, "a dog", speaking=True) is None
    assert hear(narrator, 1, "a dog", age=1.1) is None
    assert hear(narrator, 2, "") is None
    assert hear(narrator, 3, "a cat") == "A cat."


def test_a_stalled_camera_is_announced_once_and_the_scene_is_said_again(narrator):
    assert hear(narrator, 0, "a dog") == "A dog."
    assert hear(narrator, 2.1, "a dog", age=2.1, camera_age=2.1, speaking=True) == CAMERA_STOPPED
    assert hear(narrator, 9, "a dog", age=9, camera_age=9) is None
    assert [hear(narrator, now, "a dog") for now in (10, 12, 14)] == ["The camera is back.", "A dog.", None]


def test_a_camera_that_never_starts_is_announced_again_to_a_new_headset(narrator):
    assert [narrator.next_utterance(now, None, None, False) for now in (9, 11, 20)] == [None, phrases.NO_CAMERA, None]
    narrator.greet()
    assert narrator.next_utterance(21, None, None, False) == phrases.NO_CAMERA


def test_a_model_too_slow_to_be_heard_is_announced_once(narrator):
    assert [hear(narrator, now, "a dog", age=2) for now in (0, 4, 6, 8, 20)] == [None, None, FALLING_BEHIND, None, None]
    assert hear(narrator, 21, "a dog") == "A dog."


def test_describe_always_answers_and_never_from_an_old_frame(narrator):
    assert hear(narrator, 0, "a dog") == ask(narrator, 1, "describe") == "A dog."
    assert ask(narrator, 2, "describe", "") == phrases.CANNOT_TELL.text
    assert ask(narrator, 3, "describe", age=2) is None
    assert hear(narrator, 3.1, "a cat") == "A cat."
    assert hear(narrator, 9, "", age=5, camera_age=5) == CAMERA_STOPPED
    assert ask(narrator, 10, "describe", age=6, camera_age=6) == CAMERA_STOPPED


def test_repeat_says_when_a_sentence_is_old(narrator):
    assert ask(narrator, 0, "repeat") == phrases.NOTHING_TO_REPEAT.text
    assert hear(narrator, 1, "a cat") == ask(narrator, 5, "repeat") == "A cat."
    assert ask(narrator, 60, "repeat") == "Earlier: A cat."


def test_a_pause_stops_captions_but_not_answers_warnings_or_faults(narrator):
    assert [ask(narrator, 0, "pause"), hear(narrator, 1, "a dog")] == ["Paused.", None]
    assert hear(narrator, 99, "a dog", age=99) is None
    assert ask(narrator, 99, "describe") == "A dog."
    narrator.announce(phrases.low_battery(9))
    assert hear(narrator, 101, "a dog") == "Battery low, 9 percent."
    assert hear(narrator, 105, "a dog", age=3, camera_age=3) == CAMERA_STOPPED
    assert ask(narrator, 106, "pause") == "Describing."


def test_the_rate_has_ends(narrator):
    assert [ask(narrator, 0, "slower") for _ in range(6)] == ["Slower."] * 4 + ["Slowest."] * 2
    assert (ask(narrator, 0, "faster"), narrator.rate) == ("Faster.", 105)


def test_powering_off_takes_two_requests_in_a_row(narrator):
    script = [(0, "shutdown"), (20, "shutdown"), (21, "faster"), (22, "shutdown")]
    assert [ask(narrator, *line) for line in script].count(phrases.CONFIRM_SHUTDOWN.text) == 3
    assert not narrator.shutting_down
    assert [ask(narrator, 25, "shutdown"), hear(narrator, 26, "a cat")] == ["Shutting down.", None]
    assert narrator.shutting_down


def test_no_caption_starts_under_a_finger(narrator):
    narrator.button_down(0)
    assert [hear(narrator, now, "a dog") for now in (0.5, 2)] == [None, "A dog."]


@given(st.lists(st.tuples(st.floats(0, 20), st.sampled_from("abc"), st.floats(0, 2), st.booleans()), max_size=40))
def test_captions_are_fresh_wait_their_turn_and_never_follow_themselves(moments):
    narrator, now, said = Narrator(Settings(), now=0), 0, []
    for pause, text, age, speaking in moments:
        now += pause
        if heard := hear(narrator, now, text, age, speaking=speaking):
            assert heard == FALLING_BEHIND or (age < 1.0001 and not speaking and heard == f"{text.upper()}.")
            said.append(heard)
    assert all(first != second or first == FALLING_BEHIND for first, second in itertools.pairwise(said))
