"""The real vision-language model, from its export to what the wearer hears. It uses validation questions only."""

import json

import pytest

from edgecap.evaluation.questions import ask_all, questions_report
from edgecap_runtime import Assistant, Captioner
from edgecap_runtime.camera.photos import read_photo
from tests.helpers import CHECKOUT


@pytest.fixture(scope="module")
def assistant(exported, real_vlm, speech_models):
    assistant = Assistant(Captioner.load(exported("siglip2-base")[0], threads=1), threads=1, find_model=speech_models)
    assistant.session.vlm.folder = real_vlm
    return assistant


def test_it_answers_what_it_can_see_and_invents_no_brand(assistant):
    photo = read_photo(CHECKOUT / "export/edgecap_export/samples/coffee.jpg")
    assert "wood" in assistant.ask("What is the table made of?", photo).text.lower()
    assert "spoon" in assistant.ask("What is on the saucer?", photo).text.lower()
    assert assistant.ask("What brand is this?", photo).text.endswith("I could not read a name.")


def test_open_head_camera_questions_get_right_answers(assistant, real_data, tmp_path):
    rows = (real_data / "questions/val.jsonl").read_text().splitlines()
    chosen = tmp_path / "open.jsonl"
    chosen.write_text("\n".join(row for row in rows if json.loads(row)["kind"] == "head-camera-open"))
    counts = questions_report(ask_all(assistant, chosen, real_data / "questions"))["all"]
    assert counts["right"] >= 0.18 * counts["questions"]
    assert counts["model_hedged_right"] >= 0.65 * counts["model_hedged"]
    assert counts["model_plain_right"] >= 0.9 * counts["model_plain"]
