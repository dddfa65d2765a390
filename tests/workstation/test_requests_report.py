import json

from edgecap.evaluation.requests import requests_report
from edgecap_runtime.intent import Intent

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
