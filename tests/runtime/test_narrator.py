import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime.camera.capture import Frame
from edgecap_runtime.language.en import messages, print_messages
from edgecap_runtime.live.steps import StepRunner
from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.narration.faults import Health
from edgecap_runtime.narration.narrator import Narrator
from edgecap_runtime.reading.page import Page
from edgecap_runtime.reading.passages import passages
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests.codes import SCANNER
from edgecap_runtime.requests.steps import Do, TakeFrame, Work
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.observation import Observation, Seen
from edgecap_runtime.settings import ControlSettings, NarratorSettings, Settings
from edgecap_runtime.utterance import Utterance

CAMERA_STOPPED, FALLING_BEHIND = messages.CAMERA_STOPPED.text, messages.FALLING_BEHIND.text
THINGS = ("a dog", "a cat", "a bicycle", "a sink", "a stove", PERSON)


def view(sentence, degrees=0, also=()):
    """Scenes lie on a circle: 0 degrees apart they are the same, and 90 apart unrelated."""
    named = tuple(sorted((name for name in THINGS if name in sentence), key=sentence.index))
    description = Description("plain" if sentence else "silent", sentence or None, named)
    probabilities = {name: 0.95 if name in (*named, *also) else 0.01 for name in THINGS}
    embedding = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    of_people = description if PERSON in named else Description("hedged", "looks like a person", (PERSON,))
    return Seen(description, of_people if probabilities[PERSON] > 0.5 else None, probabilities, embedding)


DOG, CAT, NOTHING = view("a dog"), view("a cat", 90), view("", 180)
DARK, BLURRED = (Seen(Description("hint", messages.HINTS[flaw], flaw=flaw)) for flaw in ("dark", "blurred"))


BLACK = np.zeros((8, 8, 3), np.uint8)


def new_narrator(**settings):
    return Narrator(Settings(narrator=NarratorSettings(**settings), controls=ControlSettings(power_off=True)), now=0)


@pytest.fixture
def narrator():
    return new_narrator()


def hear(narrator, now, seen, age=0.1, camera_age=0.0, speaking=False, model_is_down=False):
    observation = seen and Observation(seen, 1, now - age, is_still=True)
    follow(narrator, now)
    utterance = narrator.next_utterance(now, Health(now - camera_age, model_is_down), observation, speaking)
    follow(narrator, now)
    return utterance and utterance.text


def follow(narrator, now, frame=BLACK):
    """The narrator's owner, with a camera and the real disk. A test ends slow work itself, with `finish_work`."""
    runner = StepRunner(SimpleNamespace(recent=[Frame(1, now, frame)]), None, 1, None)
    while isinstance(narrator.step, TakeFrame | Do | Work):
        if not isinstance(narrator.step, Work):
            narrator.on_done(*runner.follow(narrator.step), now)
        elif not narrator.step.is_awaited:
            narrator.on_done(narrator.step, None, now)
        elif narrator.step.service is SCANNER:  # it is quick
            narrator.on_done(narrator.step, narrator.step.job(SCANNER.open(1)), now)
        else:
            return


def finish_work(narrator, outcome, now):
    assert isinstance(narrator.step, Work)
    narrator.on_done(narrator.step, outcome, now)


def read_out(narrator, utterances, now):
    hear(narrator, now, None, speaking=True)  # the camera has steadied
    finish_work(narrator, (Page([]), Reply.of(*utterances, kind="quotation")), now)


def ask(narrator, now, command, seen=DOG, **moment):
    narrator.on_command(command, now)
    return hear(narrator, now, seen, **moment)


def walk(narrator, *stretches):
    """What is heard of (seconds, view) pairs from a moving camera. A sentence takes 2 s."""
    views = [seen for seconds, seen in stretches for _ in range(round(seconds * 5))]
    heard, busy_until = [], 0
    for number, seen in enumerate(views):
        now = number / 5
        if utterance := narrator.next_utterance(now, Health(now), Observation(seen, number, now), now < busy_until):
            heard.append({messages.CUT: "cut", messages.TICK: "tick"}.get(utterance, utterance.text.split(".")[0]))
            busy_until = now + 2 * bool(utterance.text)
    return heard


def test_a_rewording_is_no_change_and_a_new_thing_is(narrator):
    stove, sink = view("a stove", also=["a sink"]), view("a sink", 20, also=["a stove"])
    assert walk(narrator, (9, stove), (9, sink), (9, view("a cat on a sink", 20))) == ["A stove", "A cat on a sink"]


def test_the_same_person_with_something_else_is_spoken(narrator):
    heard = walk(narrator, (9, view("a person with a bicycle")), (9, view("a person with a dog", 10)))
    assert heard == ["A person with a bicycle", "A person with a dog"]


def test_a_scene_is_spoken_again_only_after_a_while_away(narrator):
    assert walk(narrator, (9, DOG), (9, CAT), (9, DOG), (40, CAT), (9, DOG)) == ["A dog", "A cat", "A dog"]


def test_the_same_sentence_returns_after_a_long_stretch_with_nothing_to_say(narrator):
    assert walk(narrator, (9, DOG), (45, NOTHING), (9, DOG)) == ["A dog", "A dog"]


def test_a_view_that_is_mostly_text_is_told_of_once(narrator):
    page = replace(view("a sink"), is_text=True)
    heard = walk(narrator, (20, page), (5, replace(page, is_text=False)), (20, page))
    assert heard == ["A sink", "This is mostly text"]


def test_the_model_rests_while_little_changes_and_hurries_when_someone_comes(narrator):
    walk(narrator, (2, DOG))
    resting = narrator.interval_s
    walk(narrator, (0.2, view("a dog", also=[PERSON])))
    assert (resting, narrator.interval_s) == (0.6, 0.2)


def test_a_warning_that_a_press_cuts_off_is_given_again(narrator):
    narrator.announce(messages.low_battery(5))
    warning = hear(narrator, 0, DOG)
    narrator.on_button_down(0.2)
    assert [ask(narrator, 0.3, "describe"), hear(narrator, 2, DOG)] == ["A dog.", warning]


def test_repeat_does_not_bring_back_a_mended_fault():
    narrator = new_narrator(talkativeness="on-request")
    assert hear(narrator, 3, None, camera_age=3) == CAMERA_STOPPED
    assert hear(narrator, 5, None) == ask(narrator, 6, "repeat", None) == messages.CAMERA_BACK.text


def test_a_flicker_is_no_change_and_cuts_nothing(narrator):
    assert walk(narrator, (1, DOG), (0.2, CAT), (8, DOG), (0.2, CAT), (3, DOG)) == ["A dog"]


def test_each_person_is_spoken_even_in_the_same_words_or_when_the_caption_leaves_them_out(narrator):
    room, visitor, unnamed = view("a sink"), view("a person", 20, ["a sink"]), view("a sink", 20, [PERSON])
    heard = walk(
        narrator, (1, room), (5, visitor), (1, room), (3, visitor), (3, room), (3, visitor), (3, room), (3, unnamed)
    )
    assert heard == ["A sink", "A person", "A person", "Looks like a person"]


def test_a_word_about_a_person_does_not_stand_for_the_scene(narrator):
    assert walk(narrator, (9, view("a dog", also=[PERSON]))) == ["Looks like a person", "A dog"]


def test_a_sentence_is_cut_when_its_scene_is_gone_and_said_again_when_it_is_back(narrator):
    assert walk(narrator, (0.4, DOG), (1, NOTHING), (5, DOG)) == ["A dog", "cut", "A dog"]


def test_an_unusable_view_gets_one_hint_and_then_the_scene_again(narrator):
    heard = walk(narrator, (5, DOG), (0.6, DARK), (1, DOG), (1.6, BLURRED), (1, DOG), (40, DARK), (3, DOG))
    assert heard == ["A dog", "Too dark", "A dog"]


def test_the_levels_say_less_and_less():
    pan = [(2.4, view(f"a stove number {step}", 40 * step)) for step in range(8)]
    counts = [len(walk(new_narrator(talkativeness=level), *pan)) for level in ("chatty", "normal", "on-request")]
    assert counts[0] > counts[1] > counts[2] == 0
    narrator = new_narrator()
    assert [ask(narrator, 0, "talk") for _ in range(2)] == ["Describing often.", "Describing on request only."]
    assert [hear(narrator, 1, DOG), ask(narrator, 2, "describe")] == [None, "A dog."]


def test_a_long_silence_gets_a_tick_but_a_fault_is_repeated_instead(narrator):
    assert walk(narrator, (130, DOG)) == ["A dog", "tick", "tick"]
    assert [hear(narrator, now, None, camera_age=9) for now in (131, 150, 192)] == [
        CAMERA_STOPPED,
        None,
        CAMERA_STOPPED,
    ]
    assert walk(new_narrator(tick_after_s=0), (130, DOG)) == ["A dog"]


def test_nothing_is_queued_behind_speech_and_nothing_stale_or_empty_is_said(narrator):
    assert hear(narrator, 0, DOG, speaking=True) is None
    assert hear(narrator, 0.5, None) is None
    assert hear(narrator, 1, DOG, age=1.1) is None
    assert hear(narrator, 2, NOTHING) is None
    assert hear(narrator, 3, CAT) == "A cat."


@pytest.mark.parametrize(
    ("trouble", "fault", "mended"),
    [
        ({"camera_age": 2.1}, messages.CAMERA_STOPPED, messages.CAMERA_BACK),
        ({"model_is_down": True}, messages.MODEL_STOPPED, messages.MODEL_BACK),
    ],
)
def test_a_fault_cuts_in_once_and_afterwards_the_scene_is_said_again(narrator, trouble, fault, mended):
    assert hear(narrator, 0, DOG) == "A dog."
    assert hear(narrator, 2.1, None, speaking=True, **trouble) == fault.text
    assert hear(narrator, 9, None, **trouble) is None
    assert ask(narrator, 9, "describe", None, **trouble) == fault.text
    assert [hear(narrator, now, DOG) for now in (10, 12, 14)] == [mended.text, "A dog.", None]


def test_a_camera_that_never_starts_is_announced_again_to_a_new_headset(narrator):
    heard = [narrator.next_utterance(now, Health(None), None, False) for now in (9, 11, 20)]
    assert heard == [None, messages.NO_CAMERA, None]
    narrator.on_audio_connected()
    assert narrator.next_utterance(21, Health(None), None, False) == messages.NO_CAMERA


def test_a_model_too_slow_to_be_heard_is_announced_once(narrator):
    assert [hear(narrator, now, DOG, age=2) for now in (0, 4, 6, 8, 20)] == [None, None, FALLING_BEHIND, None, None]
    assert hear(narrator, 21, DOG) == "A dog."


def test_describe_always_answers_and_never_from_an_old_frame(narrator):
    assert hear(narrator, 0, DOG) == ask(narrator, 1, "describe") == "A dog."
    assert ask(narrator, 20, "describe", NOTHING) == messages.CANNOT_TELL
    assert ask(narrator, 40, "describe", DARK).startswith("Too dark.")
    assert ask(narrator, 43, "describe", age=2) is None
    assert hear(narrator, 43.1, CAT) == "A cat."


def test_text_is_read_passage_by_passage_until_a_press(narrator):
    page = [Utterance("answer", text) for text in ("One.", "Two.", "Three.")]
    assert [ask(narrator, 0, "read"), hear(narrator, 1, DOG)] == ["Reading.", None]
    step = narrator.step
    read_out(narrator, page, 2)
    assert [hear(narrator, now, DOG) for now in (2, 3)] == ["One.", "Two."]
    narrator.on_button_down(3.5)
    narrator.on_done(step, Reply.of(*page), 4)  # nobody waits for this one
    assert hear(narrator, 6, NOTHING) is None
    assert [ask(narrator, 7, "repeat"), hear(narrator, 8, DOG)] == ["One.", "Two."]


LABEL = [
    "Keep out of the sight and reach of children, in a cool and dry place, and away from any direct sunlight.",
    "Do NOT, whatever you may have been told by your friends or by your family or by anyone else who is not",
    "a doctor or a pharmacist or a nurse who knows your history, take this medicine if you are pregnant.",
    "The camera is back.",
]


@pytest.mark.parametrize("trouble", ["camera_age", "model_is_down", "headset"])
@pytest.mark.parametrize("cut", [True, False], ids=["within a passage", "between passages"])
@pytest.mark.parametrize("heard_before", [1, 2, 3])
def test_text_goes_on_after_a_fault_from_the_start_of_its_sentence(narrator, trouble, cut, heard_before):
    ask(narrator, 0, "read")
    read_out(narrator, page := passages(LABEL), 1)
    assert [hear(narrator, 1, DOG) for _ in range(heard_before)] == [each.text for each in page[:heard_before]]
    health = {} if trouble == "headset" else {trouble: 3}
    if trouble == "headset":
        narrator.on_audio_connected()
        cut = True  # nobody knows how much of the last passage was heard
    told = hear(narrator, 2, None, speaking=cut and bool(health), **health)
    assert told in (CAMERA_STOPPED, messages.MODEL_STOPPED.text, messages.READY.text)
    rest = " ".join(filter(None, (hear(narrator, 3, None, **health) for _ in range(6))))
    from_line = {0: 0, 1: 1, 2: 1}.get(heard_before - cut)
    assert rest == " ".join([print_messages.TEXT_SAYS, *LABEL[from_line:]] * (from_line is not None) + ["End of text."])
    assert ask(narrator, 4, "repeat", None, **health) == page[0].text


def test_a_camera_lost_just_after_the_press_does_not_lose_the_text(narrator):
    assert [ask(narrator, 0, "read"), hear(narrator, 0.3, None)] == ["Reading.", None]
    assert hear(narrator, 2, None, camera_age=2.1) == CAMERA_STOPPED
    assert hear(narrator, 3, None, camera_age=3) is None
    finish_work(narrator, (Page([]), Reply.of(*passages(["EXIT"]))), 4)
    assert hear(narrator, 4, None, camera_age=4) == "The text says: EXIT"
    assert (ask(narrator, 9, "read", None, camera_age=9), narrator.task) == (CAMERA_STOPPED, None)


def test_recap_tells_the_last_distinct_scenes_once_each_and_forgets_old_ones(narrator):
    assert ask(narrator, 0, "recap") == messages.NOTHING_TO_RECAP.text
    for now, seen in ((10, view("a sink", 180)), (900, CAT), (910, DOG), (1000, view("a person with a dog", 5))):
        ask(narrator, now, "describe", seen)
    heard = [ask(narrator, 1020, "recap", NOTHING), *(hear(narrator, now, NOTHING) for now in (1021, 1022))]
    assert heard == ["2 minutes ago, a cat.", "20 seconds ago, a person with a dog.", None]


def test_recap_keeps_a_hedge_and_puts_it_in_the_past(narrator):
    hedged = Description("hedged", messages.looks_like("a kitchen"), side="left", listing="a kitchen")
    assert ask(narrator, 0, "describe", Seen(hedged)) == "Looks like a kitchen, on your left."
    assert ask(narrator, 60, "recap", NOTHING) == "A minute ago, what looked like a kitchen."


def test_repeat_says_when_a_sentence_is_old(narrator):
    assert ask(narrator, 0, "repeat") == messages.NOTHING_TO_REPEAT.text
    assert hear(narrator, 1, CAT) == ask(narrator, 5, "repeat") == "A cat."
    assert ask(narrator, 60, "repeat") == "Earlier: A cat."


def test_a_pause_stops_captions_but_not_answers_warnings_or_faults(narrator):
    assert [ask(narrator, 0, "pause"), hear(narrator, 1, DOG), hear(narrator, 50, None)] == ["Paused.", None, None]
    assert ask(narrator, 50, "describe") == "A dog."
    narrator.announce(messages.low_battery(9))
    assert hear(narrator, 51, DOG) == "Battery low, 9 percent."
    assert hear(narrator, 55, None, camera_age=3) == CAMERA_STOPPED
    assert ask(narrator, 56, "pause") == "Describing."


def test_the_rate_has_ends(narrator):
    assert [ask(narrator, 0, "slower") for _ in range(6)] == ["Slower."] * 4 + ["Slowest."] * 2
    assert (ask(narrator, 0, "faster"), narrator.levels.rate) == ("Faster.", 105)


def test_the_volume_has_ends_and_is_never_silent(narrator):
    assert [ask(narrator, 0, "louder") for _ in range(3)] == ["Louder.", "Loudest.", "Loudest."]
    assert [ask(narrator, 0, "quieter") for _ in range(11)] == ["Quieter."] * 9 + ["Quietest."] * 2
    assert narrator.levels.volume == pytest.approx(1 / 16)


def test_powering_off_takes_two_requests_in_a_row(narrator):
    script = [(0, "shutdown"), (20, "shutdown"), (21, "faster"), (22, "shutdown")]
    assert [ask(narrator, *line) for line in script].count(messages.CONFIRM_SHUTDOWN.text) == 3
    assert not narrator.shutting_down
    assert [ask(narrator, 25, "shutdown"), hear(narrator, 26, CAT)] == ["Shutting down.", None]
    assert narrator.shutting_down


def test_no_caption_starts_under_a_finger(narrator):
    narrator.on_button_down(0)
    assert [hear(narrator, now, DOG) for now in (0.5, 2)] == [None, "A dog."]


@given(st.lists(st.tuples(st.floats(0, 20), st.sampled_from([DOG, CAT]), st.floats(0, 2), st.booleans()), max_size=40))
def test_captions_are_fresh_wait_their_turn_and_do_not_soon_return(moments):
    narrator, now, said = new_narrator(tick_after_s=0), 0, []
    for pause, seen, age, speaking in moments:
        now += pause
        if (heard := hear(narrator, now, seen, age, speaking=speaking)) is not None:
            assert heard in (FALLING_BEHIND, "") or (age < 1.0001 and not speaking and heard == seen.description.spoken)
            said.append((heard, now))
    for (first, earlier), (second, later) in itertools.pairwise(said):
        assert first != second or first == FALLING_BEHIND or later - earlier > 28
