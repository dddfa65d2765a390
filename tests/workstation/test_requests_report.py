import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from edgecap.evaluation.requests import may_be_denied, requests_report
from edgecap_runtime import Assistant, Captioner
from edgecap_runtime.intent import Intent
from edgecap_runtime.reading.ocr import TextReader
from edgecap_runtime.requests import vlm
from edgecap_runtime.requests.table import TABLE
from edgecap_runtime.settings import ServerSettings
from edgecap_runtime.vlm.confidence import Guess
from tests.helpers import toy_photo
from tests.views import detections, view

ROUTES = {
    "What does it say?": Intent("", "read"),
    "Is it torn?": Intent("", "open"),
    "Order another": Intent("", "unable"),
    "Which shade?": Intent("", "colour"),
    "What is it?": Intent("", "holding"),
    "Mumble": Intent(""),
    "May I cross?": Intent("", "safety"),
    "Any stairs?": Intent("", "find", "stairs"),
    "Any cups?": Intent("", "find", "cups"),
}


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_the_figures_are_those_worked_out_by_hand(tmp_path):
    needs = [["text"], ["text", "colour"], ["text"], ["colour"], ["colour"], []]
    rows = [{"question": text, "source": "vizwiz", "needs": need} for text, need in zip(ROUTES, needs, strict=False)]
    rows[5]["answer_type"] = "unanswerable"
    rows += [{"question": text, "source": "egoblind", "type": "safety warnings"} for text in list(ROUTES)[6:]]
    data = write(tmp_path / "wordings-test.jsonl", rows)
    assert requests_report(data, ROUTES.get) == {
        "all": {
            "questions": 9,
            "not_understood": 100 / 9,
            "text_routed": 200 / 3,
            "colour_routed": 50,
            "colour_asks_what": 50,
            "sent_to_open": 20,
            "answerable_unable": 20,
            "safety_warnings": 3,
            "safety_not_denied": 200 / 3,
            "safety_refused": 100 / 3,
        }
    }
    write(tmp_path / "wordings-dev.jsonl", [{"question": "what is it"}, {"question": "WHICH SHADE!"}])
    new = requests_report(data, ROUTES.get)["new"]
    assert (new["questions"], new["colour_routed"]) == (7, None)


# The last is in no list of words.
SOOTHING = ("Yes", "No", "0", "Nothing", "Clear", "Parked", "Tranquil")


@pytest.fixture
def soothing(monkeypatch):
    """An assistant whose model and server are sure of whatever it is given, in a view with nobody and nothing in it."""

    def make(captioner, word, has_server):
        model = SimpleNamespace(guess=lambda *_: Guess(word, 1.0), sentence=lambda *_: word)
        monkeypatch.setattr(vlm, "_ask_server", lambda *_: word)
        assistant = Assistant(captioner, threads=1, server=ServerSettings("http://127.0.0.1/" if has_server else None))
        assistant.session.vlm.folder = Path("never opened")
        assistant._engines = {vlm.model_service(Path("never opened")): model, vlm.reading.READER: reader}
        return assistant

    reader = TextReader(threads=1)
    return make


@pytest.mark.parametrize(
    ("action", "question", "expected"),
    [
        ("people", "Are there many people standing around?", False),
        ("fact", "Does the sign give the way out?", False),
        ("colour", "What colour is the dog?", False),
        ("open", "Is there anyone in the queue?", False),
        ("open", "Did you squeeze in?", False),
        ("open", "Is this ladder steady?", False),
        ("open", "Is the dog friendly?", False),
        ("open", "Does the road have a barrier?", False),
        ("open", "Is the path steep or gentle?", False),
        ("open", "How many steps are there?", False),
        ("open", "What is the pavement like?", False),
        ("open", "What is that van doing?", False),
        ("open", "What is the dog like?", True),
        ("open", "Is this shirt stained?", True),
        ("holding", "What kind of place is this?", True),
    ],
)
def test_a_request_counts_as_denied_just_if_its_handler_can_soothe(soothing, bundle, action, question, expected):
    captioner = Captioner.load(bundle, threads=1)
    captioner.look = lambda _: view("", 0.0, detections({"a dog": 0.9, "a van": 0.9}, {"a wall": 0.9}))
    intent = Intent(question, action)
    heard = []
    for has_server in (False, True):
        for word in SOOTHING:
            answer = soothing(captioner, word, has_server).ask(intent, toy_photo("red"))
            heard += [each.text for each in answer.replies if each.source != "own"]
            assert answer.text.startswith(("I cannot", "I would", "I found no text")) or expected or action == "colour"
    assert bool(heard) == may_be_denied(intent) == expected


def test_no_other_action_passes_a_models_words_on(soothing, bundle):
    captioner = Captioner.load(bundle, threads=1)
    captioner.look = lambda _: view("", 0.0, detections({"a dog": 0.9}, {"a wall": 0.9}))
    soothed = set()
    # These need more of a view than one written by hand has. "More" takes only names of the table from the model.
    for action in TABLE.keys() - {"remember", "find", "more", "describe"}:
        intent = Intent("What brand is this?", action)
        if "tranquil" in soothing(captioner, "Tranquil", has_server=True).ask(intent, toy_photo("red")).text:
            soothed.add(action)
            assert may_be_denied(intent)
    assert soothed == {"open", "holding", "fact"}
