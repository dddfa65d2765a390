"""Fits the confidence in the vision-language model's answers, and prints the weights for vlm/confidence.py.

It reads the open questions of questions/val.jsonl, and the model-labelled ones of benchmarks/questions/tuning.tsv,
of which those with no answer are unanswerable. What the models make of each is kept in --cache.
"""

import csv
import hashlib
import pickle
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import typer

from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.bench.table import markdown
from edgecap.evaluation.questions import Question, is_right
from edgecap.progress import track
from edgecap_runtime import Captioner, safety
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.language.en.open_questions import form_of
from edgecap_runtime.model.vlm_folder import prepare_vlm
from edgecap_runtime.reading.ocr import TextReader
from edgecap_runtime.vlm import checks
from edgecap_runtime.vlm.answerer import Answerer
from edgecap_runtime.vlm.confidence import PLAIN_FROM, Evidence, Guess, Signals, hedged_from

_TUNING = Path(__file__).with_name("questions") / "tuning.tsv"
_RIDGE = 0.5
_FOLDS = 5
_PEOPLES_WEIGHT = 3.0  # people's questions are few, and harder than the model-labelled ones


class Case(NamedTuple):
    image: str
    edit: str  # "blur" or "corner" makes a photo unanswerable
    question: str
    answers: list[str]


class Outcome(NamedTuple):
    guess: Guess
    evidence: Evidence
    printed: list[str]


def _cases(data: Path) -> list[Case]:
    peoples = [each for each in read_json_lines(data / "questions/val.jsonl", Question) if each.kind.endswith("open")]
    cases = [Case(f"questions/{each.image}", "", each.question, each.answers) for each in peoples]
    for row in csv.DictReader(_TUNING.read_text(encoding="utf-8").splitlines(), delimiter="\t"):
        cases.append(Case(row["image"], row["edit"], row["question"], list(filter(None, row["answers"].split("|")))))
    return [each for each in cases if not safety.model_refusal(each.question, form_of(each.question))]


def _edited(frame: Pixels, edit: str) -> Pixels:
    height, width = frame.shape[:2]
    if edit == "blur":
        return np.asarray(cv2.GaussianBlur(frame, (0, 0), max(height, width) / 70), np.uint8)
    return frame[: height // 4, : width // 4].copy() if edit == "corner" else frame


@cache
def _models(model: str | None, threads: int | None) -> tuple[Captioner, Answerer, TextReader]:
    return Captioner.load(model, threads=threads), Answerer(prepare_vlm(), threads), TextReader(threads)


def _outcome(case: Case, data: Path, folder: Path, model: str | None, threads: int | None) -> Outcome:
    path = folder / hashlib.sha256(repr(case[:3]).encode()).hexdigest()
    if not path.exists():
        captioner, answerer, reader = _models(model, threads)
        frame = _edited(read_photo(data / case.image), case.edit)
        evidence = Evidence.of(captioner.look(frame), captioner.model.encoder_id)
        printed = reader.read(frame) if form_of(case.question) in ("thing", "name") else []
        parts = answerer.guess(evidence.picture_for(case.question, frame), case.question), evidence, printed
        path.write_bytes(pickle.dumps(parts))
    return Outcome(*pickle.loads(path.read_bytes()))


def _fit(signals: np.ndarray, is_correct: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Ridge logistic regression, by Newton's method."""
    fitted = np.zeros(signals.shape[1])
    for _ in range(20):
        predicted = _probabilities(signals, fitted)
        hessian = signals.T * (weights * predicted * (1 - predicted)) @ signals + _RIDGE * np.eye(len(fitted))
        fitted -= np.linalg.solve(hessian, signals.T @ (weights * (predicted - is_correct)) + _RIDGE * fitted)
    return fitted


def _probabilities(signals: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-signals @ fitted))


def main(
    data: Path, cache: Path = Path("runs/question-confidence"), model: str | None = None, threads: int | None = None
) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    cases = []
    rows = []
    thresholds = []
    for case in track(_cases(data), "Asking"):
        guess, evidence, printed = _outcome(case, data, cache, model, threads)
        if not evidence.quality.flaw and checks.may_answer(case.question, guess.text, evidence, printed):
            cases.append(case)
            thresholds.append(hedged_from(case.question, evidence, printed))
            rows.append((is_right(guess.text, case.answers), 1, *Signals.of(case.question, guess, evidence, printed)))
    table = np.array(rows, float)
    is_correct = table[:, 0]
    signals = table[:, 1:]
    is_peoples = np.array([case.image.startswith("questions/") for case in cases])
    weights = np.where(is_peoples, _PEOPLES_WEIGHT, 1)
    print(f"CURVE = Curve({tuple(_fit(signals, is_correct, weights).round(2).tolist())})")

    folds = np.array([zlib.crc32(case.image.encode()) % _FOLDS for case in cases])  # a photo stays in one
    held_out = np.zeros(len(cases))
    for fold in range(_FOLDS):
        rest = folds != fold
        held_out[~rest] = _probabilities(signals[~rest], _fit(signals[rest], is_correct[rest], weights[rest]))
    groups = {
        "People's": is_peoples,
        "Model-labelled": ~is_peoples & [bool(case.answers) for case in cases],
        "Unanswerable": np.array([not case.answers for case in cases]),
    }
    least = np.array(thresholds)
    bands: dict[str, tuple[float | np.ndarray, float | np.ndarray]] = {
        "Plain": (PLAIN_FROM, 1.0),
        "Hedged": (least, PLAIN_FROM),
        "Withheld": (0.0, least),
    }
    lines = []
    for band, (low, high) in bands.items():
        chosen = {name: is_correct[group & (low <= held_out) & (held_out < high)] for name, group in groups.items()}
        lines.append({"Held out": band} | {name: f"{each.sum():.0f} of {len(each)}" for name, each in chosen.items()})
    print(markdown(lines))


if __name__ == "__main__":
    typer.run(main)
