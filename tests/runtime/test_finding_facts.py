"""Keeping on looking for a fact. tests/runtime/test_code_requests.py has what it shares with barcodes."""

import subprocess

import numpy as np
import pytest

from edgecap.speech_models import find_speech_model
from edgecap_runtime import Assistant
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import print_answers, watch_messages
from edgecap_runtime.narration.faults import Health
from edgecap_runtime.reading.ocr import TextReader
from edgecap_runtime.requests.steps import Work
from tests.helpers import noisy, running, sign
from tests.runtime.test_narrator import finish_work, follow, new_narrator

FIND = Intent("Find the expiry date.", "fact")
LOOKING = "Looking for an expiry date. Turn it slowly."
SIZE = (240, 640)
FRONT = sign("OAT FLAKES", size=SIZE)
LID = sign("BEST BEFORE", "25 MAR 2028", size=SIZE)


@pytest.fixture(scope="module")
def reader():
    return TextReader(1)


def watch(narrator, reader, frame, start, seconds):
    heard = []
    for now in np.arange(start, start + seconds):
        follow(narrator, now, frame)
        if isinstance(narrator.step, Work):
            finish_work(narrator, narrator.step.job(reader), now)
        while utterance := narrator.next_utterance(now, Health(now), None, False):
            heard.append(utterance.text or utterance.tone)
    return heard


def test_it_goes_past_the_day_of_making_and_passes_on_where_the_pack_says_to_look(reader):
    narrator = new_narrator(talkativeness="on-request")
    narrator.on_intent(FIND, 0)
    assert watch(narrator, reader, FRONT, 0, 3) == ["Reading.", LOOKING]
    made = sign("PACKED ON", "25 MAR 2026", size=SIZE)
    assert set(watch(narrator, reader, made, 3, 4)) == {watch_messages.NEAR.tone}
    assert "see lid" in str(watch(narrator, reader, sign("Best before: see lid", size=SIZE), 7, 4))
    assert "2028" in watch(narrator, reader, LID, 11, 3)[-1]
    assert narrator.task is None


def test_a_reading_that_stays_doubtful_is_given_with_its_doubt(reader, monkeypatch):
    monkeypatch.setattr(reader, "checked", lambda frame, page, wanted: page)  # and a frozen view is no second reading
    narrator = new_narrator(talkativeness="on-request")
    narrator.on_intent(FIND, 0)
    heard = watch(narrator, reader, LID, 0, 9)
    assert watch_messages.NEAR.tone in heard
    assert "2028" in str(heard)
    assert heard[-1].endswith(print_answers.UNSURE)
    assert narrator.task is None


def test_a_plain_question_and_a_photo_get_one_look(reader):
    narrator = new_narrator(talkativeness="on-request")
    narrator.on_intent(Intent("When does this expire?", "fact"), 0)
    assert watch(narrator, reader, FRONT, 0, 3)[1].startswith("I could not read")
    assert narrator.task is None
    assert Assistant(threads=1).ask(FIND, FRONT, LID).text.startswith("I could not read")


@pytest.mark.parametrize(
    ("words", "action", "searches"),
    [
        ("Help me find the sell by date", "fact", True),
        ("Keep looking for the date", "fact", True),
        ("Where's the expiry date?", "fact", True),
        ("Where is this letter from?", "fact", False),
        ("Keep looking for the barcode", "code", True),
        ("Keep looking", "resume", False),
    ],
)
def test_a_search_is_told_from_a_question(words, action, searches):
    assert Assistant(threads=1, find_model=find_speech_model).understand(words).action == action
    assert watch_messages.asks_to_search(words) == searches


def test_run_finds_the_date_when_the_pack_is_turned(bundle, stream):
    view = FRONT
    stream.edit = lambda _: noisy(view)
    options = "--camera", stream.url, "--mute", "--talkativeness", "on-request", "--threads", "1"
    with running(bundle, *options, stdin=subprocess.PIPE) as (process, events):
        said = (event["text"] for event in events if not event["text"].startswith(("Still looking", "Reading")))
        process.stdin.write("find the date\n")
        process.stdin.close()
        assert next(said).startswith("Looking for")
        view = LID
        assert "2028" in next(said)
