"""`edgecap eval --report questions`, and the vision-language model's way into a bundle."""

import json
import shutil

import cv2
import pytest

from edgecap.evaluation.questions import Asked, Question, is_right, questions_report
from edgecap_runtime.model.bundle import open_bundle
from edgecap_runtime.model.vlm_folder import VLM, cached_folder, find_vlm
from edgecap_runtime.reply import Reply
from tests.helpers import in_process, json_lines, toy_photo


@pytest.mark.parametrize(
    ("text", "answer", "expected"),
    [
        ("Maybe bananas.", "A banana", True),
        ("Gray.", "It is grey", True),
        ("2.", "Two", True),
        ("Maybe red.", "dark red", False),
        ("A carpet.", "car", False),
        ("Yes " * 26, "yes", False),
    ],
)
def test_an_answer_is_right_if_it_is_short_and_holds_the_content_words(text, answer, expected):
    assert is_right(text, [answer]) == expected


def test_a_refusal_is_never_right_and_nor_is_an_answer_to_the_unanswerable():
    refused = Asked(Question("", "", "yes-no", ["no"]), (Reply("declined", "Not yes or no."),), bare="No.")
    guessed = (Reply("answer", "Maybe soup.", is_hedged=True, source="model"),)
    invented = Asked(Question("", "", "unanswerable", ["soup"]), guessed, bare="Soup.")
    report = questions_report([refused, invented])
    assert (report["yes-no"]["declined"], report["yes-no"]["bare_model_right"]) == (1, 1)
    assert (report["all"]["right"], report["all"]["model_hedged"], report["all"]["model_hedged_right"]) == (0, 1, 0)


def test_an_export_carries_the_model_and_the_report_asks_through_the_router(
    checkpoint, tiny_vlm, speech_models, shared_traces, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.copytree(tiny_vlm.folder, cached_folder())
    carried = tmp_path / "bundle"
    assert in_process("export", "--checkpoint", checkpoint, "--target", "cpu", "-o", carried).returncode == 0
    assert find_vlm(str(carried)) == carried / "vlm"
    assert VLM.open(carried / "vlm").parity == VLM.open(tiny_vlm.folder).parity
    assert "vlm/decoder.onnx.data" in open_bundle(carried).checksums

    speech_models("matcher")
    cv2.imwrite(str(tmp_path / "red.png"), toy_photo("red"))
    rows = [
        {"image": "red.png", "kind": "colour", "question": "What colour is this?", "answers": ["red"]},
        {"image": "red.png", "kind": "count", "question": "How many boxes are on the table?", "answers": ["one"]},
    ]
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = "--data", tmp_path / "questions.jsonl", "--model", carried, "--json"
    lines = json_lines(in_process("eval", "--report", "questions", *options, env=speech_models.environment))
    counts = [(line["kind"], line["right"], line["declined"]) for line in lines]
    assert counts == [("colour", 1, 0), ("count", 0, 1), ("all", 1, 1)]
