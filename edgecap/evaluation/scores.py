"""BLEU, METEOR, ROUGE-L and CIDEr, by pycocoevalcap. Its scorers are called one by one, to leave SPICE out."""

import shutil
from collections.abc import Mapping, Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from edgecap.evaluation.java_scorers import Captions, meteor_score, ptb_tokenise
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import space_characters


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
    truths, candidates = _prepared(truths, {photo: [text] for photo, text in results.items()}, tokenised)
    bleu, _ = Bleu(4).compute_score(truths, candidates, verbose=0)
    scores = {
        **{f"Bleu_{order}": value for order, value in enumerate(bleu, start=1)},
        "METEOR": meteor_score(truths, candidates),
        "ROUGE_L": Rouge().compute_score(truths, candidates)[0],
        "CIDEr": Cider().compute_score(truths, candidates)[0],
    }
    return {name: 100 * float(value) for name, value in scores.items()}


def tokenise_for_scoring(captions: Sequence[str], references: Sequence[Sequence[str]]) -> tuple[Captions, Captions]:
    """The references and the captions as pycocoevalcap's scorers take them."""
    truths = {str(index): list(texts) for index, texts in enumerate(references)}
    candidates = {str(index): [text] for index, text in enumerate(captions)}
    return _prepared(truths, candidates, tokenised=False)


def _prepared(references: Captions, candidates: Captions, tokenised: bool) -> tuple[Captions, Captions]:
    def prepare(captions: Captions) -> Captions:
        # Any line break would move every later caption to the wrong photo, and ||| separates METEOR's fields.
        lines = {photo: [" ".join(text.replace("|", " ").split()) for text in each] for photo, each in captions.items()}
        if tokenised:
            return lines
        return ptb_tokenise({photo: list(map(space_characters, each)) for photo, each in lines.items()})

    check_can_score(len(candidates))
    references = prepare(references)
    if not any(text for texts in references.values() for text in texts):
        raise EdgecapError("The reference captions hold no words.", "Check the references file.")
    return references, prepare(candidates)
