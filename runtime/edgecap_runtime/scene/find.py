"""Whether a phrase is in view, and where."""

import math
import re
from dataclasses import dataclass

import cv2
import numpy as np

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.model.heads.alignment import unknown_words, words_of
from edgecap_runtime.model.heads.presence import side_at
from edgecap_runtime.model.heads.windows import Window, pooling
from edgecap_runtime.model.lexicon import Lexicon, Thing
from edgecap_runtime.model.vocabulary import DANGLING_WORDS, indefinite_article, is_plural
from edgecap_runtime.scene.observation import FOUND_FROM, Finding
from edgecap_runtime.scene.wording import without_safety_claims

NEGATIONS = "no|not|without"
_REFUSED = {
    NEGATIONS: "I can only look for what is there. Leave out what should be absent.",
    "or": "I can look for only one thing at a time. Make each a target of its own.",
    "two|three|four|five|six|[0-9]+": "I cannot count things, or look for a number. Look for the thing alone.",
    "stopped|stopping|stationary|parked|moving|driving|approaching|oncoming|coming|turning": (
        "I cannot tell whether something moves. Look for the thing alone."
    ),
    "stairs?|staircase|steps?|kerbs?|curbs?|holes?|potholes?|obstacles?": (
        "I cannot look for stairs, kerbs or obstacles. Use a cane or a guide dog for those."
    ),
}
_ENDS_PHRASE = rf"(?= (?:{'|'.join(sorted(DANGLING_WORDS))}|\w+ing)\b|$)"
_PEOPLE = {
    "person": "man|woman|lady|guy|gentleman|boy|girl|wife|husband|mother|father|son|daughter|brother|sister|friend",
    "people": "men|women|ladies|guys|boys|girls|friends",
}


def askable(phrase: str, gendered: bool) -> str:
    text = re.sub(r"^(?:where is|where are|wheres|is there|are there|find) ", "", " ".join(words_of(phrase)))
    if without_safety_claims(text) != text:
        raise PhraseError("I cannot tell a signal's colour, or whether a way is clear.", "Look for the thing alone.")
    for words, reason in _REFUSED.items():
        if re.search(rf"\b(?:{words})\b", text):
            raise PhraseError(reason)
    for neutral, words in () if gendered else _PEOPLE.items():
        text = re.sub(rf"\b(?:{words})\b{_ENDS_PHRASE}", neutral, text)
    # Whose it is cannot be seen, and "my cup, on your left" would claim to know.
    return re.sub(r"\b(?:my|our|your) (\w+)", lambda found: _indefinite(found[1]), text)


def _indefinite(word: str) -> str:
    return word if is_plural(word) else f"{indefinite_article(word)} {word}"


_FILLERS = DANGLING_WORDS | {"any", "this", "nearest", "pair", "group"}
# Phrases that mean just what their thing's name does. Others, such as "duck" for a bird, must be found as well.
_SYNONYMS = frozenset(
    """people, someone, somebody, sofa, couches, buses, benches, knives, aeroplane, aircraft, motorbike, television,
    racket, racquet, tennis racquet, cellphone, hotdog, hydrant, traffic signal, stoplight, luggage, teddy, mug,
    restroom, road, pavement, store, kid, bathtub, tree, flower, shelf, vegetable, tracks, doorway
    """.replace("\n   ", "").strip().split(", ")
)  # fmt: skip
_BLOB_FROM, _WINDOW_FROM = 0.35, 0.5  # of the strongest cell, and of the window that holds most of a thing


def _logit(chance: float) -> float:
    bounded = min(max(chance, 1e-6), 1 - 1e-6)
    return math.log(bounded / (1 - bounded))


@dataclass(frozen=True)
class _Term:
    thing: Thing | None
    weights: Floats  # [words, width]: of the words that must show in the same region
    biases: Floats


@dataclass(frozen=True)
class Target:
    name: str
    terms: list[_Term]  # all must be there. The first is the one whose place is told


class Finder:
    """The presence head answers for the things that it knows, having learned from boxes, and the alignment for all
    other words: the colour of a thing, or a noun that no box has named."""

    def __init__(self, captioner: Captioner, gendered: bool = False) -> None:
        self._aligner, self._gendered, lexicon = captioner.aligner, gendered, captioner.lexicon
        self._exact = {phrase: thing for thing in lexicon.things.values() for phrase in _exact_phrases(thing)}
        self._lexicon = Lexicon(
            [Thing(name, (*thing.phrases, *_exact_phrases(thing))) for name, thing in lexicon.things.items()]
        )
        self._things = lexicon.things

    def target(self, phrase: str) -> Target:
        text = askable(phrase, self._gendered)
        holder, of, _ = text.partition(" of ")
        text = holder if of and self._lexicon.named_in(holder.split()) else text  # what a bottle holds cannot be seen
        parts = self._parts(text.split())
        if not parts:
            raise PhraseError("That phrase names nothing to look for.", 'Give a thing, such as "a bench".')
        terms, unknown = [], []
        for thing, qualifiers, nouns in parts:
            tests = {word: self._aligner.word_test(word, word not in nouns) for word in (*qualifiers, *nouns)}
            unknown += [word for word, test in tests.items() if test is None]
            known = list(filter(None, tests.values()))
            terms.append(_Term(thing, np.array([each for each, _ in known]), np.array([each for _, each in known])))
        if unknown:
            raise unknown_words(unknown)
        return Target(text, terms)

    def _parts(self, words: list[str]) -> list[tuple[Thing | None, list[str], list[str]]]:
        """Each noun phrase: its thing if it has one, the words that qualify it, and a noun left to the alignment."""
        spans = {start: (end, name) for start, end, name in self._lexicon.spans(words)}
        parts: list[tuple[Thing | None, list[str], list[str]]] = []
        run: list[str] = []
        index = 0
        while index < len(words):
            end, name = spans.get(index, (index + 1, ""))
            is_last = end == len(words) or words[end] in _FILLERS
            if name and (is_last or words[end].endswith(("ing", "ed"))):  # otherwise it qualifies, as in "bus stop"
                is_exact = " ".join(words[index:end]) in self._exact
                parts.append((self._things[name], run, [] if is_exact else [words[end - 1]]))
                run = []
            elif words[index] not in _FILLERS:
                run += words[index:end]
            if run and is_last:
                parts.append((None, run[:-1], run[-1:]))
                run = []
            index = end
        return parts

    def find(self, target: Target, view: View) -> Finding:
        if view.quality.flaw:
            return Finding(target.name)
        regions = self._aligner.regions(view.features) if any(len(term.biases) for term in target.terms) else None
        logits, cells = zip(*(self._weigh(term, view, regions) for term in target.terms), strict=True)
        score, main = (1 + math.tanh(min(logits) / 2)) / 2, target.terms[0].thing
        thing = main.name if main else None
        if score < FOUND_FROM or (main and main.place):
            return Finding(target.name, score, thing=thing)
        middle, box = strongest_blob(cells[0], self._aligner.grid)
        return Finding(target.name, score, side_at(middle), box, thing)

    def _weigh(self, term: _Term, view: View, regions: Floats | None) -> tuple[float, Floats]:
        """The term's logit, and how much each cell of the grid shows it."""
        pool, detections = pooling(self._aligner.grid), view.detections
        cells = detections.map_of(term.thing.name) if term.thing else np.ones(pool.shape[1], np.float32)
        logit = _logit(detections.probabilities[term.thing.name]) if term.thing else math.inf
        if regions is None or not len(term.biases):
            return logit, cells
        by_window = (regions @ term.weights.T + term.biases).min(axis=1) + _logit(FOUND_FROM)
        support = pool @ cells
        by_window[support < _WINDOW_FROM * support.max()] = -np.inf  # a red bus is not a bus beside something red
        return min(logit, float(by_window.max())), cells * (np.exp(by_window - by_window.max()) @ pool)


def strongest_blob(cells: Floats, grid: int) -> tuple[float, Window]:
    """Its middle across the view, and its box."""
    square = cells.reshape(grid, grid)
    _, labels = cv2.connectedComponents((square >= _BLOB_FROM * square.max()).astype(np.uint8), connectivity=4)
    strongest = 1 + np.bincount(np.ravel(labels).astype(int), cells)[1:].argmax()
    rows, columns = np.nonzero(labels == strongest)
    box = Window(*(float(edge / grid) for edge in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)))
    return float(np.average(columns + 0.5, weights=square[rows, columns] + 1e-9)) / grid, box


def _exact_phrases(thing: Thing) -> list[str]:
    names = [thing.name.removeprefix("a ").removeprefix("an "), *filter(None, [thing.box])]
    names += [phrase for phrase in thing.phrases if phrase in _SYNONYMS]
    return [form for name in names for form in (name, f"{name}s") if form != "persons"]
