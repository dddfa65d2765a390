import itertools

from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime.inference import Sighting
from edgecap_runtime.narrator import CAMERA_BACK, CAMERA_STOPPED, FALLING_BEHIND, Narrator
from edgecap_runtime.settings import NarratorSettings


def hear(narrator, now, text, age=0.1, camera_age=0.0, speaking=False):
    utterance = narrator.next_utterance(now, now - camera_age, Sighting(text, 1, now - age), speaking)
    return utterance and utterance.text


def test_a_sentence_returns_only_after_another_and_a_while():
    narrator = Narrator(NarratorSettings())
    script = [(0, "a dog"), (99, "a dog"), (100, "a cat"), (103, "a dog"), (106, "a cat"), (131, "a cat")]
    assert [hear(narrator, *line) for line in script] == ["A dog.", None, "A cat.", "A dog.", None, "A cat."]


def test_nothing_is_queued_behind_speech_and_nothing_stale_or_empty_is_said():
    narrator = Narrator(NarratorSettings())
    assert hear(narrator, 0, "a dog", speaking=True) is None
    assert hear(narrator, 1, "a dog", age=1.1) is None
    assert hear(narrator, 2, "") is None
    assert hear(narrator, 3, "a cat") == "A cat."


def test_a_stalled_camera_is_announced_once_and_the_scene_is_said_again():
    narrator = Narrator(NarratorSettings())
    assert hear(narrator, 0, "a dog") == "A dog."
    assert hear(narrator, 2.1, "a dog", age=2.1, camera_age=2.1, speaking=True) == CAMERA_STOPPED
    assert hear(narrator, 9, "a dog", age=9, camera_age=9) is None
    assert [hear(narrator, now, "a dog") for now in (10, 12, 14)] == [CAMERA_BACK, "A dog.", None]


def test_a_model_too_slow_to_be_heard_is_announced_once():
    narrator = Narrator(NarratorSettings())
    assert [hear(narrator, now, "a dog", age=2) for now in (0, 4, 6, 8, 20)] == [None, None, FALLING_BEHIND, None, None]
    assert hear(narrator, 21, "a dog") == "A dog."


@given(st.lists(st.tuples(st.floats(0, 20), st.sampled_from("abc"), st.floats(0, 2), st.booleans()), max_size=40))
def test_captions_are_fresh_wait_their_turn_and_never_follow_themselves(moments):
    narrator, now, said = Narrator(NarratorSettings()), 0, []
    for pause, text, age, speaking in moments:
        now += pause
        if heard := hear(narrator, now, text, age, speaking=speaking):
            assert heard == FALLING_BEHIND or (age < 1.0001 and not speaking and heard == f"{text.upper()}.")
            said.append(heard)
    assert all(first != second or first == FALLING_BEHIND for first, second in itertools.pairwise(said))
