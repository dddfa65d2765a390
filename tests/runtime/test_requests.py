"""The table of requests, and what becomes of a request in the narrator and in `Assistant`."""

import math
import re
import subprocess
import sys
from dataclasses import replace
from datetime import datetime
from typing import get_args

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime import Assistant, Captioner, EdgecapError, safety
from edgecap_runtime.errors import DownloadNeededError, PhraseError
from edgecap_runtime.intent import Action, Intent
from edgecap_runtime.language.en import messages, thing_messages
from edgecap_runtime.model.heads.windows import WHOLE
from edgecap_runtime.narration.faults import Health
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import everyday
from edgecap_runtime.requests.steps import Listen, Work
from edgecap_runtime.requests.table import BUTTONS, TABLE
from edgecap_runtime.scene.held import Label
from edgecap_runtime.scene.observation import Finding, Observation, Pending, Query
from edgecap_runtime.scene.own_things import Sample
from edgecap_runtime.scene.questions import Held
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.settings import Command
from edgecap_runtime.system import board
from tests.helpers import CHECKOUT, edgecap, json_lines, running, sign, toy_photo, write_video
from tests.runtime.test_narrator import CAMERA_STOPPED, CAT, DOG, finish_work, hear, new_narrator, walk

ACTIONS = get_args(Action)


def request(narrator, now, action, target="", seen=None, **how):
    narrator.on_intent(Intent("Some words.", action, target, **how), now)
    return hear(narrator, now, seen)


def answered(narrator, result):
    """The model's look for the request in progress."""
    return replace(DOG, query=narrator.query, result=result)


def teach(*names):
    for name in names:
        ThingStore().add(name, "an encoder", np.eye(1, 4, dtype=np.float32))


@pytest.fixture(scope="module")
def captioner(bundle):
    return Captioner.load(bundle, threads=1)


def test_every_action_has_a_row_and_every_button_a_handler():
    assert set(TABLE) == set(ACTIONS)
    assert set(BUTTONS) == set(get_args(Command))


@pytest.mark.parametrize("target", ["", "a box"])
def test_every_request_about_a_photo_gets_an_answer_or_why_there_is_none(captioner, target):
    assistant = Assistant(captioner, threads=1)
    for action in (*ACTIONS, None):
        answer = assistant.ask(Intent("Some words.", action, target), toy_photo("red"))
        assert (answer.request, answer.action) == ("Some words.", action)
        assert answer.text.endswith((".", "?")), action
        assert not (answer.sure and answer.kind in ("declined", "hint")), action
        assert ("ask again" in answer.text) == (action is None), action
        assert (answer.text == messages.ONLY_WHILE_RUNNING) == bool(action and TABLE[action].needs == "running")


@given(st.sampled_from(ACTIONS), st.sampled_from(["camera_age", "model_is_down"]), st.booleans())
def test_a_fault_leaves_no_request_without_a_word(action, trouble, comes_first):
    narrator = new_narrator(talkativeness="on-request")
    if comes_first:
        hear(narrator, 3, None, **{trouble: 3})
    narrator.on_intent(Intent("Some words.", action, "my mug"), 4)
    heard = []
    for now in range(4, 20):
        if isinstance(narrator.step, Work):
            finish_work(narrator, PhraseError("Nothing to read."), now)
        heard.append(hear(narrator, now, None, **{trouble: 3}))
    assert narrator.task is None
    assert len(list(filter(None, heard))) >= (1 if comes_first else 2)


def test_a_fault_waits_for_the_microphone_and_loses_no_request():
    narrator = new_narrator(tick_after_s=1)
    narrator.on_command("listen", 0)
    narrator.announce(messages.HOT)
    assert (walk(narrator, (5, DOG)), narrator.interval_s) == ([], math.inf)
    assert hear(narrator, 6, None, camera_age=3) is None
    narrator.on_done(narrator.step, Intent("Louder.", "louder"), 7)
    heard = [hear(narrator, now, None, camera_age=4) for now in (7, 8, 9)]
    assert heard == [CAMERA_STOPPED, "Louder.", messages.HOT.text]


def test_an_answer_that_a_fault_cuts_off_is_given_afterwards():
    narrator = new_narrator()
    refusal = request(narrator, 0, "unable")
    assert hear(narrator, 0.5, None, camera_age=3, speaking=True) == CAMERA_STOPPED
    assert hear(narrator, 2, None, camera_age=4) == refusal == messages.UNABLE


def test_the_end_of_a_video_is_no_fault_and_its_last_frame_still_answers():
    narrator = new_narrator()
    ended = Health(frame_time=1, has_ended=True)
    request(narrator, 0, "help")
    assert [narrator.next_utterance(now, ended, None, True) for now in range(1, 30)] == [None] * 29
    narrator.on_intent(Intent("Some words.", "colour"), 30)
    last = Observation(answered(narrator, Reply("answer", "Red.")), 1, frame_time=1)
    assert narrator.next_utterance(30, ended, last, False).text == "The colour. Red."


def test_a_question_waits_for_its_own_view_says_what_was_understood_and_then_reads_the_label():
    narrator = new_narrator()
    assert request(narrator, 0, "holding", seen=DOG) is None
    held = Held(Reply("answer", "A carton."), wants_label=True), None, Label(toy_photo("red"), WHOLE)
    assert hear(narrator, 0.1, answered(narrator, held)) is None  # until it has looked for a barcode
    assert hear(narrator, 0.1, None) == "What you are holding. A carton."
    assert hear(narrator, 0.2, CAT) is None
    finish_work(narrator, "Oat Drink", 1)
    assert hear(narrator, 1, None) == "It says Oat Drink."
    again = [request(narrator, 2, "repeat"), hear(narrator, 3, None)]
    assert again == ["What you are holding. A carton.", "It says Oat Drink."]


def test_the_answer_to_a_question_is_never_that_of_the_one_before():
    narrator = new_narrator()
    request(narrator, 0, "colour")
    late = answered(narrator, Reply("answer", "Red."))
    assert request(narrator, 1, "colour", seen=late) is None
    assert hear(narrator, 1.1, answered(narrator, Reply("answer", "Blue."))) == "The colour. Blue."


def test_two_questions_at_once_get_two_answers(captioner):
    parts = Intent("What colour is it", "colour"), Intent("is there a box", "find", "a box")
    both = Intent("What colour is it, and is there a box?", "colour", parts=parts)
    answer = Assistant(captioner).ask(both, toy_photo("red"))
    assert (answer.text, answer.action, answer.sure) == ("Red. A box, in view.", "colour", True)
    refused = replace(both, action="safety")
    assert Assistant(captioner).ask(refused).text == safety.answer_to(refused)


def test_an_unclear_request_changes_nothing():
    narrator = new_narrator()
    assert request(narrator, 0, None) == 'I heard "Some words", and did not understand. Please ask again, or say help.'
    assert request(narrator, 1, "remember") == messages.NAME_NEEDED
    assert (narrator.query, narrator.task, narrator.levels.is_paused) == (Query(), None, False)
    heard = [request(narrator, 2, each) for each in ("pause", "pause", "resume", "slower", "help")]
    assert heard == ["Paused.", "Paused.", "Describing.", "Slower.", messages.HELP[0]]


def test_talking_less_and_more_stop_at_the_ends():
    narrator = new_narrator()
    levels = []
    for action in ("talk_less", "talk_less", "talk_more", "talk_more", "talk_more"):
        assert request(narrator, 0, action) == messages.TALKATIVENESS[narrator.levels.talkativeness].text
        levels.append(narrator.levels.talkativeness)
    assert levels == ["on-request", "on-request", "normal", "chatty", "chatty"]


def test_a_spoken_search_starts_says_when_it_is_not_ready_and_stops():
    narrator = new_narrator(talkativeness="on-request")
    request(narrator, 0, "find", "my keys")
    seen = replace(DOG, query=narrator.query)
    assert hear(narrator, 1, replace(seen, finding=Pending())) == "Getting ready to look for my keys."
    assert hear(narrator, 2, replace(seen, finding=Pending())) is None
    assert hear(narrator, 3, replace(seen, finding=Finding("my keys"))) == "Looking for my keys."
    other = Finding("my keys", instead=Finding("keys", 0.95, "left"))
    assert hear(narrator, 4, replace(seen, finding=other)) == "Keys, on your left."
    own = replace(seen, finding=Finding("my keys", 1, "left"))
    assert [hear(narrator, now, own) for now in (5, 6)] == [None, "My keys, on your left."]
    assert (request(narrator, 7, "stop"), narrator.query) == ("No longer looking.", Query())


def test_no_download_starts_on_a_guess():
    narrator = new_narrator(talkativeness="on-request")
    request(narrator, 0, "find", "a zither")
    assert narrator.query == Query("a zither", may_download=False)
    refused = replace(DOG, query=narrator.query, finding=DownloadNeededError("It is not here."))
    assert hear(narrator, 1, refused) == messages.confirm_download("a zither")
    assert narrator.query == Query()
    request(narrator, 2, "yes")
    assert narrator.query == Query("a zither", may_download=True)


def test_a_lesson_takes_three_seconds_of_views_after_its_prompt():
    narrator = new_narrator()
    assert request(narrator, 0, "remember", "my mug").startswith("Learning my mug.")
    heard = []
    for tenth in range(1, 60):
        sample = Sample("an encoder", np.eye(60, dtype=np.float32)[tenth])
        heard.append(hear(narrator, tenth / 10, answered(narrator, sample), speaking=tenth < 20))
    assert next(filter(None, heard)) == "I have learned my mug."
    (teachings,) = ThingStore().read().things.values()
    (teaching,) = teachings.values()
    tenths = teaching.embeddings.argmax(axis=1)
    assert (tenths[0], 50 <= tenths[-1] <= 54, len(tenths) >= 8) == (20, True, True)


def test_a_lesson_that_a_fault_ends_is_said_to_have_taught_nothing():
    narrator = new_narrator()
    request(narrator, 0, "remember", "my jug")
    heard = [hear(narrator, now, None, camera_age=3) for now in (3, 4, 5)]
    assert heard == [CAMERA_STOPPED, messages.NOT_FINISHED.text, thing_messages.NOT_LEARNED]
    assert ThingStore().names() == []


def test_forgetting_takes_a_yes_and_can_be_undone():
    teach("my mug")
    narrator = new_narrator(talkativeness="on-request")
    assert request(narrator, 0, "forget", "the mug") == "Forget my mug? Say yes or no."
    assert request(narrator, 1, "no") == "I have kept my mug."
    assert request(narrator, 2, "yes") == messages.NOTHING_TO_CONFIRM
    assert ThingStore().names() == ["my mug"]
    for now, action in enumerate(["forget", None, "repeat"], start=3):
        request(narrator, now, action, "my mug")
    assert request(narrator, 6, "yes").startswith("I have forgotten my mug.")
    assert ThingStore().names() == []
    assert request(new_narrator(), 0, "undo") == "I remember my mug again."
    assert ThingStore().names() == ["my mug"]


@pytest.mark.parametrize(("between", "yes_at"), [("time", 2), ("stop", 2), (None, 99)])
def test_a_yes_to_something_else_or_long_after_forgets_nothing(between, yes_at):
    teach("my mug")
    narrator = new_narrator(talkativeness="on-request")
    request(narrator, 0, "forget", "my mug")
    request(narrator, 1, between)
    assert request(narrator, yes_at, "yes") == messages.NOTHING_TO_CONFIRM
    assert ThingStore().names() == ["my mug"]


def test_the_microphone_opens_for_the_yes_once_a_spoken_question_has_been_asked():
    teach("my mug")
    narrator = new_narrator(talkativeness="on-request")
    assert request(narrator, 0, "forget", "my mug", is_spoken=True).startswith("Forget my mug?")
    hear(narrator, 1, DOG, speaking=True)
    assert not isinstance(narrator.step, Listen)
    assert hear(narrator, 2, DOG) is None
    narrator.on_done(narrator.step, Intent("Yes.", "yes", is_spoken=True), 3)
    assert hear(narrator, 3, None).startswith("I have forgotten my mug.")


@pytest.mark.parametrize(("sought", "is_paused"), [("my keys", False), ("my keys", True), ("my key", False)])
def test_forget_during_a_search_for_that_thing_only_ends_the_search(sought, is_paused):
    teach("my keys")
    narrator = new_narrator()
    request(narrator, 0, "find", sought)
    if is_paused:
        request(narrator, 1, "pause")
    assert request(narrator, 2, "forget", "my keys") == messages.NOT_LOOKING.text
    assert request(narrator, 3, "yes") == messages.NOTHING_TO_CONFIRM
    assert ThingStore().names() == ["my keys"]


def test_ask_keeps_its_question_for_the_next_command():
    teach("my mug")

    def ask(text):
        (line,) = json_lines(edgecap("ask", text, "--json"))
        return line["answer"], ThingStore().names()

    assert ask("forget my mug") == ("Forget my mug? Say yes or no.", ["my mug"])
    assert ask("yes")[1] == []
    assert ask("yes")[0] == messages.NOTHING_TO_CONFIRM


@pytest.mark.parametrize(
    ("moment", "time", "date"),
    [
        (datetime(2027, 1, 2, 0, 5), "12:05 AM", "Saturday, January 2, 2027"),
        (datetime(2028, 2, 29, 12, 0), "12:00 PM", "Tuesday, February 29, 2028"),
        (datetime(2027, 12, 31, 23, 59), "11:59 PM", "Friday, December 31, 2027"),
    ],
)
def test_the_time_and_date_are_doubted_on_a_board_whose_clock_is_not_set(monkeypatch, tmp_path, moment, time, date):
    monkeypatch.setattr(everyday, "datetime", type("Clock", (), {"now": lambda: moment}))
    monkeypatch.setattr(board, "SYSFS", tmp_path)
    answers = [Assistant().ask(Intent("", action)) for action in ("time", "date")]
    assert [(each.text, each.sure) for each in answers] == [(f"It is {time}.", True), (f"It is {date}.", True)]
    (tmp_path / "firmware/devicetree/base").mkdir(parents=True)
    (tmp_path / "firmware/devicetree/base/model").write_text("Raspberry Pi 5")
    monkeypatch.setattr(board, "_output_of", lambda *_: "no\n")
    doubted = Assistant().ask(Intent("", "time"))
    assert (time in doubted.text, "may be wrong" in doubted.text, doubted.sure) == (True, True, False)


def test_the_battery_is_told_where_there_is_one(monkeypatch, tmp_path):
    monkeypatch.setattr(board, "SYSFS", tmp_path)
    assert Assistant().ask(Intent("", "battery")).kind == "declined"
    (supply := tmp_path / "class/power_supply/BAT0").mkdir(parents=True)
    for status, told in (("Discharging", "42 percent."), ("Charging", "42 percent, and plugged in.")):
        for name, value in {"type": "Battery", "capacity": "42", "status": status}.items():
            (supply / name).write_text(value)
        assert Assistant().ask(Intent("", "battery")).text.endswith(told)


def test_a_written_answer_keeps_its_figures_and_needs_no_model():
    assistant = Assistant(lambda: pytest.fail("reading loaded the captioner"), threads=1)
    answer = assistant.ask("read this", sign("PRICE $4.50"))
    assert (answer.kind, answer.sure, "$4.50" in answer.text) == ("quotation", True, True)
    with pytest.raises(EdgecapError, match="about a view"):
        assistant.ask("where am I")


def test_a_toy_request_with_a_slow_child_is_asked_through_run_and_ask(bundle, tmp_path):
    toy = [sys.executable, "-c", "import toy_request, edgecap.cli; edgecap.cli.main()"]
    env = {"PYTHONPATH": CHECKOUT / "tests/fixtures"}
    grey = np.full((96, 128, 3), 128, np.uint8)
    cv2.imwrite(str(photo := tmp_path / "grey.png"), grey)
    (line,) = json_lines(edgecap("ask", "How bright is it?", photo, "--json", command=toy, env=env))
    assert (line["action"], line["answer"]) == ("brightness", "5 out of 10, measured here.")
    video = write_video(tmp_path / "grey.mp4", [grey] * 10)
    options = "--video", video, "--model", bundle, "--mute", "--rate", 450, "--talkativeness", "on-request"
    result = edgecap("run", *options, command=toy, env=env, input="how bright is it\n")
    assert result.stdout == "5 out of 10, measured in a child.\n"


def test_piped_requests_are_answered_in_turn_and_the_end_of_the_input_changes_nothing(bundle, stream):
    options = "--camera", stream.url, "--mute", "--talkativeness", "on-request"
    with running(bundle, *options, stdin=subprocess.PIPE) as (process, events):
        process.stdin.write(f"\ufeffwhat colour is this\r\n\n  \nfind a box\nstop\n{'x' * 99999}\ntalk more")
        process.stdin.close()
        said = [next(events) for _ in range(6)]
        assert (said[0]["request"], said[0]["text"]) == ("what colour is this", "The colour. Red.")
        assert re.fullmatch(r"A box, .*|Looking for a box\.", said[1]["text"])
        assert [each["text"] for each in said[2:5]] == [
            messages.NOT_LOOKING.text,
            messages.REQUEST_TOO_LONG.text,
            "Describing.",
        ]
        assert (said[5]["kind"], "request" in said[5]) == ("caption", False)


def test_the_main_process_loads_no_model_library():
    check = "import sys, edgecap_runtime.live.startup; exit(bool({'onnxruntime', 'tokenizers'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], check=True)
