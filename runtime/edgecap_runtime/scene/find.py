"""Whether a phrase is in view, and where."""

import math
import re
import unicodedata
from dataclasses import dataclass

import cv2
import numpy as np

from edgecap_runtime import messages
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.model import words as known
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.bundle import NAME_VECTORS, PHRASES
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.model.constraints import claims_safety, spell
from edgecap_runtime.model.heads.presence import Detections, side_at, side_of_map
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.model.lexicon import PEOPLE, PERSON
from edgecap_runtime.model.text_encoder import encode_phrases
from edgecap_runtime.model.vocabulary import DANGLING_WORDS, indefinite_article, is_plural, tokenise
from edgecap_runtime.scene.observation import FOUND_FROM, Finding

MOST_WORDS = 30
_ARTICLES = ("a", "an", "the", "some", "any")
_ANYONE = {"person", "someone", "somebody", "anyone", "people", "several people"}
_ABSENCE = "no|not|without|nobody|nothing|empty|vacant|free|unoccupied|deserted|missing"
_REFUSED = {
    _ABSENCE: (messages.CANNOT_FIND_ABSENCE, "Leave out what should be absent."),
    "or": (messages.CANNOT_FIND_EITHER, "Make each a target of its own."),
    "two|three|four|five|six|[0-9]+": (messages.CANNOT_COUNT, "Look for the thing alone."),
    "stopped|stopping|stationary|parked|moving|driving|approaching|oncoming|coming|turning": (
        messages.CANNOT_TELL_MOTION,
        "Look for the thing alone.",
    ),
    "holes?|potholes?|obstacles?": (messages.CANNOT_FIND_OBSTACLES, "Use a cane or a guide dog for those."),
}
_HAZARDS = re.compile(r"\b(?:stair\w*|steps?|escalators?|crossings?|crosswalks?|kerbs?|curbs?|door\w*)\b")
_BLOB_FROM = 0.35  # of the strongest cell
_WORD_MARGIN = 0.0  # a phrase may fit a view this much worse than it does without one of its words


@dataclass(frozen=True)
class Target:
    name: str  # as it is spoken
    things: list[str]  # all must be there. The first is the one whose side is told
    vectors: Floats | None  # the phrase's, then that of the phrase without each of its words in turn
    is_name: bool  # of the table, so that `things` says all
    is_hazard: bool


class Finder:
    def __init__(self, captioner: Captioner, gendered: bool = False) -> None:
        if not captioner.model.presence:
            raise PhraseError(messages.CANNOT_FIND, "Train it with [presence].")
        self._captioner, self._gendered, self._lexicon = captioner, gendered, captioner.lexicon
        self._presence = captioner.model.presence
        # A name with a row has learned from its narrower ones. Any other is found where one of those is.
        self._kinds: dict[str, list[str]] = {name: [] for name in list(self._lexicon.things)[self._presence.rows :]}
        for name in self._lexicon.things:
            for broader in self._kinds.keys() & self._lexicon.lineage(name)[1:]:
                self._kinds[broader].append(name)

    def target(self, phrase: str) -> Target:
        """Every word counts, or the phrase is refused. One that is not a name of the table needs the text encoder."""
        words = self._askable(phrase)
        text, parts = " ".join(words), list(self._lexicon.parse(words))
        name = self._name_of(words)
        heads = [each for _, end, each in parts if each and (end == len(words) or words[end] in DANGLING_WORDS)]
        things = [name] if name else [each for each in heads if not self._lexicon.things[each].modifier]
        is_hazard = bool(_HAZARDS.search(text)) or any(self._lexicon.things[each].hazard for each in things)
        if not self._presence.open_vocabulary:
            unknown = [" ".join(words[a:b]) for a, b, each in parts if each != "" and not self._name_of(words[a:b])]
            if unknown and not name:
                raise PhraseError(messages.cannot_look_for(unknown), "Train this model again, for an open vocabulary.")
            named = [name] if name else [each for _, _, each in parts if each]
            nouns_first = sorted(named, key=lambda each: self._lexicon.things[each].modifier)
            return Target(text, nouns_first, None, True, is_hazard)
        if name:
            return Target(text, things, self._vector_of(name), True, is_hazard)
        content = [index for index, word in enumerate(words) if word not in known.FUNCTION_WORDS]
        shorter = [spell(words[:index] + words[index + 1 :], gendered=True) for index in content if len(content) > 1]
        return Target(text, things, encode_phrases(self._captioner.text_folder(), [text, *shorter]), False, is_hazard)

    def search_vector(self, phrase: str) -> Floats:
        """For ranking photos, which claims nothing, so only absence is refused."""
        words = _words_of(phrase)
        if not self._presence.open_vocabulary:
            raise PhraseError("This model cannot search photos.", "Train it again, for an open vocabulary.")
        if re.search(r"\b(?:no|not|without)\b", " ".join(words)):
            raise PhraseError("A search can only rank photos by what they show.", "Leave out what should be absent.")
        name = self._name_of(words)
        return (self._vector_of(name) if name else encode_phrases(self._captioner.text_folder(), [" ".join(words)]))[0]

    def find(self, target: Target, view: View) -> Finding:
        if view.quality.flaw:
            return Finding(target.name, is_hazard=target.is_hazard)
        detections, main = view.detections, target.things[0] if target.things else None
        score = min((self._probability(name, detections) for name in target.things), default=1.0)
        located = detections.map_of(main) if main else None
        open_map = None
        if target.vectors is not None and (not target.is_name or (located is None and score >= FOUND_FROM)):
            probabilities, similarities, maps = self._captioner.graph(PHRASES)(view.features, target.vectors)
            open_map = maps[0]
            if not target.is_name:
                has_idle_word = similarities[0] < similarities.max() - _WORD_MARGIN  # "a red bus", and it is blue
                score = min(score, float(probabilities[0]), FOUND_FROM / 2 if has_idle_word else 1)
        where = box = None
        if score >= FOUND_FROM and not (main and self._lexicon.things[main].place):
            if located is not None:
                middle, box = strongest_blob(located)
                where = side_at(middle)
            elif open_map is not None and (where := side_of_map(open_map)):
                box = strongest_blob(open_map)[1]
        return Finding(target.name, score, where, box, main, target.is_hazard)

    def _probability(self, name: str, detections: Detections) -> float:
        return max(detections.probabilities[each] for each in (name, *self._kinds.get(name, ())))

    def _askable(self, phrase: str) -> list[str]:
        text = " ".join(_words_of(phrase))
        text = re.sub(r"^(?:where is|where are|wheres|is there|are there|find|look for) ", "", text)
        is_name = self._name_of(text.split()) is not None
        if claims_safety(text.split()) and not is_name:
            raise PhraseError(messages.CANNOT_TELL_SAFETY, "Look for the thing alone.")
        for words, (cause, fix) in _REFUSED.items():
            if re.search(rf"\b(?:{words})\b", text) and (not is_name or cause == messages.CANNOT_FIND_OBSTACLES):
                raise PhraseError(cause, fix)
        if known.FUNCTION_WORDS.issuperset(text.split()):
            raise PhraseError(messages.NOTHING_TO_FIND, 'Give a thing, such as "a bench".')
        # Whose it is cannot be seen, and "my cup, on your left" would claim to know.
        text = re.sub(r"\b(?:my|our|your) (.*)", lambda found: _indefinite(found[1]), text)
        return spell(text.split(), self._gendered).split()

    def _name_of(self, words: list[str]) -> str | None:
        """The thing that these words name, and say no more than."""
        bare = words[1:] if words[0] in _ARTICLES else words
        name = self._lexicon.by_phrase.get(tuple(bare)) or self._lexicon.by_phrase.get(tuple(words))
        if name in (PERSON, PEOPLE):
            return name if " ".join(bare) in _ANYONE else None
        if name and not self._presence.rows:  # an early model's phrases hold narrower words, such as "duck" for a bird
            own = {name.removeprefix("a ").removeprefix("an "), self._lexicon.things[name].box}
            return name if {" ".join(bare), " ".join(bare).removesuffix("s"), " ".join(bare) + "s"} & own else None
        return name

    def _vector_of(self, name: str) -> Floats:
        return self._captioner.graph(NAME_VECTORS)(np.array([list(self._lexicon.things).index(name)]))[0]


def _words_of(phrase: str) -> list[str]:
    words = tokenise(unicodedata.normalize("NFKD", phrase).encode("ascii", "ignore").decode())  # "café" is "cafe"
    if len(words) < len(tokenise(phrase)):
        raise PhraseError(messages.ENGLISH_ONLY, "Give the phrase in English.")
    if not words:
        raise PhraseError(messages.NOTHING_TO_FIND, 'Give a phrase, such as "a bench".')
    if len(words) > MOST_WORDS:
        raise PhraseError(messages.PHRASE_TOO_LONG, f"Use at most {MOST_WORDS} words.")
    return words


def _indefinite(phrase: str) -> str:
    noun = re.split(r" (?:of|with|on|in) ", phrase)[0]
    return phrase if is_plural(noun) else f"{indefinite_article(phrase)} {phrase}"


def strongest_blob(cells: Floats) -> tuple[float, Window]:
    """Its middle across the view, and its box."""
    grid = math.isqrt(len(cells))
    square = cells.reshape(grid, grid)
    _, labels = cv2.connectedComponents((square >= _BLOB_FROM * square.max()).astype(np.uint8), connectivity=4)
    strongest = 1 + np.bincount(np.ravel(labels).astype(int), cells)[1:].argmax()
    rows, columns = np.nonzero(labels == strongest)
    box = Window(*(float(edge / grid) for edge in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)))
    return float(np.average(columns + 0.5, weights=square[rows, columns] + 1e-9)) / grid, box
