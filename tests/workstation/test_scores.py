import json
import shutil

import pytest

from edgecap.evaluation import java_scorers
from edgecap.evaluation.scores import score, tokenise_for_scoring
from edgecap_runtime import EdgecapError
from tests.helpers import edgecap, in_process, json_lines, refusal

KEYS = ["Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "METEOR", "ROUGE_L", "CIDEr"]
PERFECT = dict(zip(KEYS, [100] * 6 + [1000], strict=True))


def test_line_breaks_a_german_java_and_a_path_with_a_space_change_nothing(quick_meteor, tmp_path, monkeypatch):
    for name in ("_METEOR_FOLDER", "_TOKENISER_FOLDER"):
        monkeypatch.setattr(java_scorers, name, shutil.copytree(getattr(java_scorers, name), tmp_path / "à moi" / name))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "à moi"))
    monkeypatch.setenv("LC_ALL", "C")
    for name in ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"):
        monkeypatch.setenv(name, "-Duser.language=de -Duser.country=DE -Duser.language.format=fr")
    references = {"1": ["A dog\r\nruns on\vgrass."], "2": ["Two\u2028cats ||| sleep\fin a café"]}
    assert score({"1": "a dog runs on grass", "2": "two cats\rsleep in a café"}, references) == pytest.approx(PERFECT)


@pytest.mark.parametrize("tokenised", [False, True], ids=["tokeniser", "METEOR"])
def test_a_dead_java_is_reported_in_its_own_words(monkeypatch, tokenised):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:NoSuchOption")
    with pytest.raises(EdgecapError, match=r"Java failed .*NoSuchOption"):
        score({"1": "a", "2": "b"}, {"1": ["a"], "2": ["b"]}, tokenised)


def test_a_script_without_spaces_is_scored_by_characters():
    references, candidates = tokenise_for_scoring(["黑猫", ""], [["一只猫。"], ["A man's dog."]])
    assert (references, candidates) == ({"0": ["一 只 猫"], "1": ["a man 's dog"]}, {"0": ["黑 猫"], "1": [""]})


def test_results_that_cannot_be_scored_are_refused():
    with pytest.raises(EdgecapError, match="no reference captions, such as image 2"):
        score({"1": "a", "2": "b"}, {"1": ["a"]})
    with pytest.raises(EdgecapError, match="at least 2 photos"):
        score({"1": "a"}, {"1": ["a"]})


def test_no_java_is_said_before_any_work(world):
    result = edgecap("eval", "--data", world / "captions.csv", env={"PATH": ""})
    assert "default-jre-headless" in refusal(result)
    assert result.stderr.count("\n") == 1


def test_eval_scores_a_checkpoint_and_saves_its_captions_for_score(quick_meteor, world, checkpoint, tmp_path):
    options = ["--data", world / "captions.csv", "--save-results", tmp_path / "results.json", "--json"]
    (scores,) = json_lines(in_process("eval", "--checkpoint", checkpoint, *options))
    assert scores == pytest.approx(PERFECT)
    first = json.loads((tmp_path / "results.json").read_text())[0]
    assert first == {"image_id": "red0.png", "caption": "a red box on a grey wall"}
    again = in_process("score", tmp_path / "results.json", "--references", world / "captions.csv", "--json")
    assert json_lines(again) == [pytest.approx(PERFECT)]


# One reference ends in "bat.", which the tokeniser kept the first time and splits the second.
@pytest.mark.slow
@pytest.mark.parametrize(("options", "tolerance"), [(["--tokenised"], 1e-4), ([], 0.02)])
def test_score_reproduces_the_official_scorer(real_data, tmp_path, options, tolerance):
    def as_coco(name):
        captions = json.loads((real_data / f"scorer/{name}_tokenized.json").read_text())
        return [{"image_id": int(photo), "caption": text} for photo in captions for text in captions[photo]]

    (tmp_path / "results.json").write_text(json.dumps(as_coco("candidates")))
    (tmp_path / "references.json").write_text(json.dumps({"annotations": as_coco("references")}))
    files = ["results.json", "--references", "references.json"]
    (scores,) = json_lines(in_process("score", *files, *options, "--json", cwd=tmp_path))
    expected = json.loads((real_data / "scorer/expected.json").read_text())
    assert scores == pytest.approx({key: 100 * expected[key] for key in KEYS}, abs=tolerance)
