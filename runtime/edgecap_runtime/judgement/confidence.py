"""The chance that a caption is right: a logistic curve over a few signals, fitted on validation photos."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from edgecap_runtime.judgement.evidence import Evidence
from edgecap_runtime.judgement.quality import Quality
from edgecap_runtime.judgement.things import Lexicon
from edgecap_runtime.vocabulary import DANGLING_WORDS, tokenise

_SHARP = 0.7  # beyond this, more sharpness tells nothing


class Signals(NamedTuple):
    objects: float  # the logit of the chance that all the objects named are there
    surroundings: float  # the log of the chance of the other things named
    fluency: float  # the mean log-probability of the words
    blur: float  # 0 for a sharp view

    @classmethod
    def of(cls, words: Sequence[str], fluency: float, evidence: Evidence, quality: Quality) -> "Signals":
        named = evidence.lexicon.named_in(words)
        objects = _objects_among(named, evidence.lexicon)
        together = min(max(math.prod([evidence.chances[name] for name in objects] or [0.5]), 1e-3), 1 - 1e-3)
        return cls(
            math.log(together / (1 - together)),
            sum(math.log(max(evidence.chances[name], 1e-3)) for name in named if name not in objects),
            max(fluency, -10),
            max(0.0, _SHARP - quality.sharpness),
        )


class Curve(msgspec.Struct, frozen=True):
    weights: tuple[float, ...] = (1.5, 0.8, 0.5, 1.0, -1.0)  # the intercept, then one a signal. A fit starts here

    def chance(self, signals: Sequence[float]) -> float:
        logit = sum(weight * signal for weight, signal in zip(self.weights, (1, *signals), strict=True))
        return (1 + math.tanh(logit / 2)) / 2


def is_right(caption: str, lexicon: Lexicon, confirmed: set[str], references: Sequence[str]) -> bool:
    """Whether people found every object that it names. A caption that names nothing must share half its words."""
    words = tokenise(caption)
    if named := lexicon.named_in(words):
        return confirmed.issuperset(_objects_among(named, lexicon))
    content = set(words) - DANGLING_WORDS
    return 2 * len(content & set(tokenise(" ".join(references)))) >= len(content) > 0


def _objects_among(named: list[str], lexicon: Lexicon) -> list[str]:
    """Those with a class of boxes, if there are any. References often leave out a street or a plate that is there."""
    return [name for name in named if lexicon.things[name].box] or named
