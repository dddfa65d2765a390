"""BLEU, METEOR, ROUGE-L and CIDEr, by pycocoevalcap. Its scorers are called one by one, to leave SPICE out."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from edgecap.evaluation.java_scorers import Captions
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.child import PythonProcess

_JAVA_OPTIONS = "-Duser.language=en -Duser.country=US -Dfile.encoding=UTF-8"  # METEOR fails on decimal commas
_START_TIMEOUT_S, _TIMEOUT_PER_PHOTO_S = 300, 0.2


def check_can_score(photo_count: int) -> None:
    if shutil.which("java") is None:
        raise EdgecapError(
            "Scoring needs Java, and none is on PATH.", "Install it: sudo apt install default-jre-headless"
        )
    if photo_count < 2:
        raise EdgecapError(
            f"Scoring needs at least 2 photos, not {photo_count}: CIDEr is always 0 on one.", "Name a larger set."
        )


def score(
    results: Mapping[str, str], references: Mapping[str, Sequence[str]], tokenised: bool = False
) -> dict[str, float]:
    """Scores times 100, over the photos in `results`. Tokenising a second time can move them by a hundredth."""
    if unknown := [photo for photo in results if photo not in references]:
        raise EdgecapError(
            f"{len(unknown)} of the results have no reference captions, such as image {unknown[0]}.",
            "Check that both files describe the same set.",
        )
    truths = {photo: list(references[photo]) for photo in results}
    truths, candidates, meteor = _run_java(truths, {photo: [text] for photo, text in results.items()}, tokenised)
    bleu, _ = Bleu(4).compute_score(truths, candidates, verbose=0)
    scores = {
        **{f"Bleu_{order}": value for order, value in enumerate(bleu, start=1)},
        "METEOR": meteor,
        "ROUGE_L": Rouge().compute_score(truths, candidates)[0],
        "CIDEr": Cider().compute_score(truths, candidates)[0],
    }
    return {name: 100 * float(value) for name, value in scores.items()}


def tokenise_for_scoring(captions: Sequence[str], references: Sequence[Sequence[str]]) -> tuple[Captions, Captions]:
    """The references and the captions as pycocoevalcap's scorers take them."""
    truths = {str(index): list(texts) for index, texts in enumerate(references)}
    candidates = {str(index): [text] for index, text in enumerate(captions)}
    return _run_java(truths, candidates, tokenised=False, with_meteor=False)[:2]


def _run_java(
    references: Captions, candidates: Captions, tokenised: bool, with_meteor: bool = True
) -> tuple[Captions, Captions, float]:
    check_can_score(len(candidates))
    timeout_s = _START_TIMEOUT_S + _TIMEOUT_PER_PHOTO_S * len(candidates)
    options = f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {_JAVA_OPTIONS}"
    with (
        tempfile.TemporaryDirectory(prefix="edgecap-") as scratch,
        PythonProcess(
            "edgecap.evaluation.java_scorers",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=scratch,
            env={**os.environ, "JAVA_TOOL_OPTIONS": options},
        ) as child,
    ):
        request = json.dumps([references, candidates, tokenised, with_meteor]).encode()
        try:
            output, errors = (each.decode(errors="replace") for each in child.communicate(request, timeout_s))
        except subprocess.TimeoutExpired:
            output, errors = "", f"no answer in {timeout_s:.0f} s"
    if child.returncode or not output:
        cause = errors.strip().rpartition("\n")[2]
        raise EdgecapError(
            f"The Java scorers failed ({cause}).", "Check `java -version`, and that 2 GB of memory is free."
        )
    references, candidates, meteor = json.loads(output)
    if not any(text for texts in references.values() for text in texts):
        raise EdgecapError("The reference captions hold no words.", "Check the references file.")
    return references, candidates, meteor
