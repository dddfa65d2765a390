"""Whether a phrase is in view, and where."""

import math
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.language.en import messages, refusal_messages
from edgecap_runtime.language.en import words as known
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
from edgecap_runtime.scene.own_things import OwnThings

MOST_WORDS = 30
_ARTICLES = ("a", "an", "the", "some", "any")
_ANYONE = {"person", "someone", "somebody", "anyone", "people", "several people"}
_ABSENCE = "no|not|without|nobody|nothing|empty|vacant|free|unoccupied|deserted|missing|spare|available|unused"
_REFUSED = {
    _ABSENCE: (refusal_messages.CANNOT_FIND_ABSENCE, "Leave out what should be absent."),
    "or": (refusal_messages.CANNOT_FIND_EITHER, "Make each a target of its own."),
    "two|three|four|five|six|[0-9]+": (refusal_messages.CANNOT_COUNT, "Look for the thing alone."),
    "holes?|potholes?|obstacles?": (refusal_messages.CANNOT_FIND_OBSTACLES, "Use a cane or a guide dog for those."),
}
_HAZARDS = re.compile(
    r"\b(?:stair\w*|step|escalator|crossing|crosswalk|kerb|curb|door|doorway|edge|drop|dropoff|ledge|cliff|ditch|ditches"
    r"|manhole|ramp|slope|track|platform|barrier|bollard|danger|hazard|exit|entrance|way out)s?\b"
)
# However it is worded, a phrase with one of these may be asking whether to cross. Only a bare name is looked for.
_ABOUT_CROSSING = re.compile(r"\b(?:cross|crosses|traffic|signals?|gaps?|ok|okay|can i|may i|should i|time to)\b")
_ASKING = re.compile(r"^(?:where is|where are|wheres|is there|are there|find|look for) ")
# A phrase is someone's name if its vector is nearer to the first of these than to the second, by this margin.
_GIVEN_NAMES, _OTHER_NOUNS, _NAME_MARGIN = ("rachel", "imran", "jim"), ("ketchup", "groceries", "a brand"), 0.02
_BLOB_FROM = 0.35  # of the strongest cell
_RIVAL_MARGIN = 0.004  # by which a rival of a phrase may fit a view better. Chosen on validation photos
_RIVAL_FROM, _OF_A_RIVAL = 0.2, 0.1  # a like name's probability of being the subject, and the share of it to reach
_PLAIN_COLOURS = ("red", "green", "blue", "yellow", "white", "black")


@dataclass(frozen=True)
class Target:
    name: str  # as it is spoken
    things: list[str]  # all must be there. The first is the one whose side is told
    vectors: Floats | None  # the phrase's, then those of its rivals
    is_name: bool  # of the table, so that `things` says all
    is_hazard: bool
    is_own: bool = False  # a thing that the wearer has taught
    kind: "Target | None" = None  # for such a thing: any of its kind, if the table has that


class Finder:
    def __init__(self, captioner: Captioner, gendered: bool = False, own: OwnThings | None = None) -> None:
        if not captioner.model.presence:
            raise PhraseError(messages.CANNOT_FIND, "Train it with [presence].")
        self._captioner, self._gendered, self._lexicon = captioner, gendered, captioner.lexicon
        self._presence, self._own = captioner.model.presence, own
        # A name with a row has learned from its narrower ones. Any other is found where one of those is.
        self._kinds: dict[str, list[str]] = {name: [] for name in list(self._lexicon.things)[self._presence.rows :]}
        self._siblings: dict[str | None, list[str]] = {}  # by their broader name
        for name, thing in self._lexicon.things.items():
            self._siblings.setdefault(thing.broader, []).append(name)
            for broader in self._kinds.keys() & self._lexicon.lineage(name)[1:]:
                self._kinds[broader].append(name)

    def target(self, phrase: str, may_download: bool = True) -> Target:
        """Every word counts, or the phrase is refused. One that is not a name of the table needs the text encoder.

        If that is not on this machine, it is downloaded, or without `may_download` a DownloadNeededError is raised.
        """
        bare = re.sub(r"^(?:my|our|your) ", "", _ASKING.sub("", asked := " ".join(tokenise(phrase))))
        is_thing = bool(bare and self._name_of(bare.split()))
        if self._own and (taught := self._own.named_by(_ASKING.sub("", asked), is_thing)):
            kind = None
            with suppress(PhraseError):
                kind = self._target_in_general(phrase, may_download) if is_thing else None
            return Target(taught, [], None, True, bool(_HAZARDS.search(asked)), True, kind)
        return self._target_in_general(phrase, may_download)

    def _target_in_general(self, phrase: str, may_download: bool) -> Target:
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
        phrases = [text, *_rivals(words)]
        probes = [] if things or words[0] in _ARTICLES else [*_GIVEN_NAMES, *_OTHER_NOUNS]
        folder = self._captioner.text_folder(may_download)
        vectors, of_probes = np.split(encode_phrases(folder, phrases + probes), [len(phrases)])
        if probes:
            to_names, to_others = (of_probes @ vectors[0]).reshape(2, -1).mean(axis=1)
            if to_names - to_others >= _NAME_MARGIN:  # any stranger might be found as "John"
                raise PhraseError(refusal_messages.CANNOT_TELL_WHO, f'If it is a thing, look for "the {text}".')
        return Target(text, things, vectors, False, is_hazard)

    def search_vector(self, phrase: str) -> Floats:
        """For ranking photos, which claims nothing, so only absence is refused."""
        words = _words_of(phrase)
        if not self._presence.open_vocabulary:
            raise PhraseError("This model cannot search photos.", "Train it again, for an open vocabulary.")
        if re.search(r"\b(?:no|not|without)\b", " ".join(words)):
            raise PhraseError("A search can only rank photos by what they show.", "Leave out what should be absent.")
        name = self._name_of(words)
        if name and (vector := self._vector_of(name)).any():  # a name from fine-tuning has none
            return vector[0]
        return encode_phrases(self._captioner.text_folder(), [" ".join(words)])[0]

    def find(self, target: Target, view: View) -> Finding:
        if view.quality.flaw:
            return Finding(target.name, is_hazard=target.is_hazard)
        if target.is_own:
            return self._find_own(target, view)
        detections, main = view.detections, target.things[0] if target.things else None
        score = min((self._probability(name, detections) for name in target.things), default=1.0)
        located = detections.map_of(main) if main else None
        open_map = None
        if target.vectors is not None and (not target.is_name or (located is None and score >= FOUND_FROM)):
            probabilities, similarities, maps = self._captioner.graph(PHRASES)(view.features, target.vectors)
            open_map = maps[0]
            if not target.is_name:
                is_beaten = similarities[0] < similarities.max() - _RIVAL_MARGIN  # "a red bus", and it is blue
                score = min(score, float(probabilities[0]), FOUND_FROM / 2 if is_beaten else 1)
        where = box = None
        if score >= FOUND_FROM and not (main and self._lexicon.things[main].place):
            if located is not None:
                middle, box = strongest_blob(located)
                where = side_at(middle)
            elif open_map is not None and (where := side_of_map(open_map)):
                box = strongest_blob(open_map)[1]
        return Finding(target.name, score, where, box, main, target.is_hazard)

    def _find_own(self, target: Target, view: View) -> Finding:
        recognised = self._own.recognise(view) if self._own else None
        of_kind = self.find(target.kind, view) if target.kind else Finding(target.name)
        if not recognised or recognised.name != target.name:
            return Finding(target.name, is_hazard=target.is_hazard, instead=of_kind if of_kind.found else None)
        score = 1.0 if recognised.is_sure else FOUND_FROM
        return Finding(target.name, score, of_kind.where, of_kind.box, target.name, target.is_hazard)

    def _probability(self, name: str, detections: Detections) -> float:
        if self._is_mistaken_for(name, detections):
            return min(detections.probabilities[name], FOUND_FROM / 2)
        return max(detections.probabilities[each] for each in (name, *self._kinds.get(name, ())))

    def _is_mistaken_for(self, name: str, detections: Detections) -> bool:
        """Whether the view is of another kind of the same thing. Cow's milk is like oat milk in all but its label."""
        thing, shares = self._lexicon.things[name], detections.as_subject
        if not shares or thing.located or thing.broader is None or thing.broader in self._lexicon.broad:
            return False
        rival = max(shares[other] for other in self._siblings[thing.broader])
        return rival >= _RIVAL_FROM and shares[name] < rival * _OF_A_RIVAL

    def _askable(self, phrase: str) -> list[str]:
        text = _ASKING.sub("", " ".join(_words_of(phrase)))
        if known.states_a_value(text.split()):
            raise PhraseError(refusal_messages.CANNOT_TELL_VALUE, 'Look for "money".')
        is_name = self._name_of(text.split()) is not None
        if not is_name:
            self._refuse_what_one_frame_cannot_show(text.split())
        for words, (cause, fix) in _REFUSED.items():
            if re.search(rf"\b(?:{words})\b", text) and (
                not is_name or cause == refusal_messages.CANNOT_FIND_OBSTACLES
            ):
                raise PhraseError(cause, fix)
        if known.FUNCTION_WORDS.issuperset(text.split()):
            raise PhraseError(refusal_messages.NOTHING_TO_FIND, 'Give a thing, such as "a bench".')
        if not is_name and re.sub(r"^(?:my|our|your|an?|the) (?:best )?", "", text) in known.RELATIONS:
            return PERSON.split()
        # Whose it is cannot be seen, and "my cup, on your left" would claim to know.
        text = re.sub(r"\b(?:my|our|your) (.*)", lambda found: _indefinite(found[1]), text)
        return spell(text.split(), self._gendered).split()

    def _refuse_what_one_frame_cannot_show(self, words: list[str]) -> None:
        lexicon, fix = self._lexicon, "Look for the thing alone."
        parts = list(lexicon.parse(words))
        loose = {words[start] for start, end, _ in parts if end - start == 1}  # not "walking" in "a walking stick"
        text = re.sub(r"\blight (?=bulb|switch)", "", " ".join(words))
        if claims_safety(text.split()) or _ABOUT_CROSSING.search(text):
            raise PhraseError(refusal_messages.CANNOT_TELL_SAFETY, fix)
        if loose & known.MOTION_OR_POSTURE:
            raise PhraseError(refusal_messages.CANNOT_TELL_MOTION, fix)
        people = [start for start, _, name in parts if name and lexicon.names_a_person([name])]
        if any(start and words[start - 1] in known.LOOKS | known.COLOURS for start in people):
            raise PhraseError(refusal_messages.CANNOT_JUDGE_LOOKS, 'Look for "a person", or for what they wear.')

    def _name_of(self, words: list[str]) -> str | None:
        """The thing that these words name, and say no more than."""
        bare = words[1:] if words[0] in _ARTICLES else words
        name = self._lexicon.by_phrase.get(tuple(bare)) or self._lexicon.by_phrase.get(tuple(words))
        name = name or self._lexicon.by_box.get(" ".join(bare))
        if name in (PERSON, PEOPLE):
            return name if " ".join(bare) in _ANYONE else None
        if name and not self._presence.rows:  # an early model's phrases hold narrower words, such as "duck" for a bird
            own = {name.removeprefix("a ").removeprefix("an "), self._lexicon.things[name].box}
            return name if {" ".join(bare), " ".join(bare).removesuffix("s"), " ".join(bare) + "s"} & own else None
        return name

    def _vector_of(self, name: str) -> Floats:
        return self._captioner.graph(NAME_VECTORS)(np.array([self._lexicon.columns[name]]))[0]


def _words_of(phrase: str) -> list[str]:
    words = tokenise(unicodedata.normalize("NFKD", phrase).encode("ascii", "ignore").decode())  # "café" is "cafe"
    if len(words) < len(tokenise(phrase)):
        raise PhraseError(refusal_messages.ENGLISH_ONLY, "Give the phrase in English.")
    if not words:
        raise PhraseError(refusal_messages.NOTHING_TO_FIND, 'Give a phrase, such as "a bench".')
    if len(words) > MOST_WORDS:
        raise PhraseError(refusal_messages.PHRASE_TOO_LONG, f"Use at most {MOST_WORDS} words.")
    return words


def _rivals(words: list[str]) -> list[str]:
    """The phrase without each of its words in turn, and in other colours. It must fit a view as well as these do."""
    content = [index for index, word in enumerate(words) if word not in known.FUNCTION_WORDS]
    changes: list[tuple[int, list[str]]] = [(index, []) for index in content if len(content) > 1]
    for index in [index for index in content[:-1] if words[index] in known.COLOURS][:2]:
        changes += [(index, [colour]) for colour in _PLAIN_COLOURS if colour not in words]
    return [spell([*words[:index], *other, *words[index + 1 :]], gendered=True) for index, other in changes]


def _indefinite(phrase: str) -> str:
    noun = re.split(r" (?:of|with|on|in|and) ", phrase)[0]
    return phrase if is_plural(noun) else f"{indefinite_article(phrase)} {phrase}"


def blobs(cells: Floats, least: float) -> list[tuple[float, Window]]:
    """For each patch of cells that reach `least`, the strongest first: its middle across the view, and its box."""
    grid = math.isqrt(len(cells))
    square, found = cells.reshape(grid, grid), []
    _, labels = cv2.connectedComponents((square >= least).astype(np.uint8), connectivity=4)
    for label in 1 + np.argsort(-np.bincount(np.ravel(labels).astype(int), cells)[1:], kind="stable"):
        rows, columns = np.nonzero(labels == label)
        box = Window(*(float(edge / grid) for edge in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)))
        found.append((float(np.average(columns + 0.5, weights=square[rows, columns] + 1e-9)) / grid, box))
    return found


def strongest_blob(cells: Floats) -> tuple[float, Window]:
    return blobs(cells, _BLOB_FROM * cells.max())[0]
