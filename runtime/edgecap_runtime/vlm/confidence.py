"""How likely a model's short answer is to be right, from its own probability and from what else is known."""

import difflib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from edgecap_runtime.camera.frame_filter import Quality
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.language.en import open_questions
from edgecap_runtime.language.en.spelling import words_of
from edgecap_runtime.model.heads.presence import Curve, Detections
from edgecap_runtime.model.heads.windows import WHOLE, Window
from edgecap_runtime.model.lexicon import OWN_BODY
from edgecap_runtime.scene.held import fit_of, locate

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View

# `benchmarks/question_confidence.py` gives the weights, and what these thresholds let through.
CURVE = Curve((0.32, 0.8, -0.73, -0.58, -0.07, 0.02, -0.43, -0.57, -0.95, 2.77, -0.4))
PLAIN_FROM = 0.96
_HEDGED_FROM = 0.68
# Lower, since the wearer has just heard our own name for the thing and its label, and can weigh a guess against those.
_NAME_HEDGED_FROM = 0.5
_CONTENTS_HEDGED_FROM = 0.35
_PACK_FROM = 0.5  # the probability that one is the view's subject
_SHARP = 0.6  # beyond this, more sharpness tells nothing
_SAME_WORD = 0.85  # the similarity of two spellings, which lets OCR miss one letter of a long word
_LOGIT_LIMIT = 5.0


class Guess(NamedTuple):
    text: str  # empty if the model did not finish
    probability: float  # the product of its tokens'


class Evidence(NamedTuple):
    """What edgecap's own models make of the view."""

    quality: Quality
    detections: Detections
    held: Window = WHOLE  # around a small thing in a hand

    @classmethod
    def of(cls, view: "View", encoder_id: str) -> "Evidence":
        return cls(view.quality, view.detections, locate(view, fit_of(encoder_id)).surroundings)

    def picture_for(self, question: str, frame: Pixels) -> Pixels:
        """What the model is shown. In the whole view it often answers of something larger than the held thing."""
        return self.held.crop(frame) if open_questions.is_about_the_held_thing(question) else frame

    @property
    def shows_a_pack(self) -> bool:
        return sum(map(self.detections.share, open_questions.PACKS)) >= _PACK_FROM


class Signals(NamedTuple):
    sureness: float  # the logit of the model's own probability
    is_name: bool
    asks_for_a_kind: bool
    is_activity: bool
    is_about_a_hand: bool
    blur: float  # 0 for a sharp view
    has_unknown_word: bool  # that the table of names lacks, unless OCR read the answer
    answer_unseen: float  # the probability that a thing that it names is not in view, unless OCR read it
    is_the_subject: float  # the probability that the view's subject is a thing that it names
    premise_unseen: float  # as `answer_unseen`, for the question: "what kind of soup" of a wall

    @classmethod
    def of(cls, question: str, guess: Guess, evidence: Evidence, printed: Sequence[str]) -> "Signals":
        """`printed` holds the lines that OCR read, if it has run."""
        form = open_questions.form_of(question)
        detections = evidence.detections
        probability = min(max(guess.probability, 1e-6), 1 - 1e-6)
        sureness = math.log(probability / (1 - probability))
        needs_support = form in ("thing", "name") and not is_printed(guess.text, printed)
        named = detections.lexicon.named_in(words_of(guess.text))
        return cls(
            sureness=min(max(sureness, -_LOGIT_LIMIT), _LOGIT_LIMIT),
            is_name=form == "name",
            asks_for_a_kind=form == "thing" and is_about_a_kind(question, evidence),
            is_activity=form == "activity",
            is_about_a_hand=open_questions.is_about_a_hand(question),
            blur=max(0.0, _SHARP - evidence.quality.sharpness),
            has_unknown_word=needs_support and has_unknown_word(guess.text, detections),
            answer_unseen=_unseen(guess.text, detections) if needs_support else 0.0,
            is_the_subject=max(map(detections.share, named), default=0.0),
            premise_unseen=_unseen(question, detections),
        )


def confidence(question: str, guess: Guess, evidence: Evidence, printed: Sequence[str] = ()) -> float:
    return CURVE.probability(Signals.of(question, guess, evidence, printed))


def hedged_from(question: str, evidence: Evidence, printed: Sequence[str] = ()) -> float:
    """With no print in view the model has nothing to go by, and gives any cup a famous brand."""
    has_print = any(map(str.isalpha, "".join(printed)))
    if not (has_print and is_about_a_kind(question, evidence)):
        return _HEDGED_FROM
    if open_questions.form_of(question) == "name":
        return _NAME_HEDGED_FROM
    return _CONTENTS_HEDGED_FROM if evidence.shows_a_pack else _HEDGED_FROM


def is_about_a_kind(question: str, evidence: Evidence) -> bool:
    """Of a pack, "what is this" asks what is in it."""
    is_about_contents = evidence.shows_a_pack and open_questions.asks_what_it_is(question)
    is_about_a_thing = open_questions.form_of(question) == "thing"
    return open_questions.asks_for_a_kind(question) or (is_about_contents and is_about_a_thing)


def is_printed(answer: str, lines: Sequence[str]) -> bool:
    read = words_of(" ".join(lines))
    wanted = open_questions.answer_words(answer)
    return bool(wanted) and all(difflib.get_close_matches(word, read, 1, _SAME_WORD) for word in wanted)


def has_unknown_word(answer: str, detections: Detections) -> bool:
    words = words_of(answer)
    parts = detections.lexicon.parse(words)
    return any(name is None and words[start] not in open_questions.LOOKS for start, _, name in parts)


def _unseen(text: str, detections: Detections) -> float:
    named = [name for name in detections.lexicon.named_in(words_of(text)) if name not in OWN_BODY]
    return 1 - min(map(detections.probability, named), default=1.0)
