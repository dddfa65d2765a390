"""Whether a phrase is in view, and where."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgecap_runtime import safety
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages, safety_words
from edgecap_runtime.language.en import words as known
from edgecap_runtime.language.en.refusal_messages import MOST_WORDS, Refusal
from edgecap_runtime.language.en.spelling import spell, without_owner
from edgecap_runtime.language.en.thing_names import spoken_name
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.bundle import NAME_VECTORS, PHRASES
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.model.heads.presence import Coverage, Detections, Side, side_at, side_of_map
from edgecap_runtime.model.heads.windows import WHOLE, Window
from edgecap_runtime.model.lexicon import PEOPLE, PERSON
from edgecap_runtime.model.text_encoder import encode_phrases
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.scene.blobs import strongest_blob
from edgecap_runtime.scene.observation import FOUND_FROM, Finding
from edgecap_runtime.scene.own_things import ThingRecogniser

# By how much a phrase's vector is nearer to people's than to things', if it is someone. This only makes for a quicker
# and clearer answer: `Target.may_be_someone` is the guard.
_SOMEONE_MARGIN = 0.02
_RIVAL_MARGIN = 0.004  # by which a rival of a phrase may fit a view better. Chosen on validation photos
_RIVAL_FROM = 0.2  # the probability of being the subject from which a like name counts
_OF_A_RIVAL = 0.1  # the share of that which the name itself must then reach
_RULED_OUT = FOUND_FROM / 2  # the highest score of a phrase that a rival has beaten

Supervision = Literal["boxes", "captions", "zero-shot"]


@dataclass(frozen=True)
class Target:
    name: str  # as it is spoken
    things: list[str]  # all must be there. The first is the one whose side is told
    vectors: Floats | None  # the phrase's, then those of its rivals
    is_name: bool  # of the table, so that `things` says all
    is_hazard: bool  # anything that is not known to be harmless
    is_own: bool = False  # a thing that the wearer has taught
    kind: "Target | None" = None  # for such a thing: any of its kind, if the table has that
    may_be_someone: bool = False  # so that it is not found in a view with a person


class Finder:
    def __init__(self, captioner: Captioner, gendered: bool = False, own: ThingRecogniser | None = None) -> None:
        if not captioner.model.presence:
            raise PhraseError(messages.CANNOT_FIND, "Train it with [presence].")
        self._captioner = captioner
        self._gendered = gendered
        self.own = own
        self._lexicon = captioner.lexicon
        self._presence = captioner.model.presence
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
        phrase = _sought_in(phrase)
        words = without_owner(tokenise(phrase))
        is_thing = bool(words and self._name_of(words))
        if self.own and (taught := self.own.named_by(phrase, is_thing)):
            kind = None
            with suppress(PhraseError):
                kind = self._target_in_general(phrase, may_download) if is_thing else None
            return Target(taught, [], None, True, not safety.is_harmless(tokenise(taught)), is_own=True, kind=kind)
        return self._target_in_general(phrase, may_download)

    def _target_in_general(self, phrase: str, may_download: bool) -> Target:
        asked = _words_of(phrase)
        if refusal := safety.search_refusal(asked):
            raise safety.error(refusal)
        words = safety.sought_as(asked, self._gendered)
        text = " ".join(words)
        is_hazard = not safety.is_harmless(words)
        if name := self._name_of(words):
            vectors = self._vector_of(name) if self._captioner.coverage is Coverage.OPEN else None
            return Target(text, [name], vectors, True, is_hazard)
        if self._captioner.coverage is not Coverage.OPEN:
            return Target(text, self._all_named(words), None, True, is_hazard)
        things = self._heads(words)
        may_be_someone = safety.may_be_someone(words)
        if may_be_someone:  # or it is a thing, such as "an mp3 player"
            things = [each for each in things if each not in (PERSON, PEOPLE)]
        vectors = self._encoded(words, may_be_someone and not things, may_download)
        return Target(text, things, vectors, False, is_hazard, may_be_someone=may_be_someone)

    def _heads(self, words: list[str]) -> list[str]:
        """The things that end a noun phrase: "a bottle" and not "wine", for "a wine bottle"."""
        parts = self._lexicon.parse(words)
        heads = [name for _, end, name in parts if name and (end == len(words) or words[end] in known.DANGLING_WORDS)]
        return [name for name in heads if not self._lexicon.things[name].modifier]

    def _all_named(self, words: list[str]) -> list[str]:
        """For a model with no open vocabulary, which must know every word. Nouns come first."""
        parts = [(words[start:end], name) for start, end, name in self._lexicon.parse(words) if name != ""]
        if unknown := [" ".join(part) for part, _ in parts if not self._name_of(part)]:
            raise PhraseError(messages.cannot_look_for(unknown), "Train this model again, for an open vocabulary.")
        return sorted((name for _, name in parts if name), key=lambda name: self._lexicon.things[name].modifier)

    def _encoded(self, words: list[str], is_unknown: bool, may_download: bool) -> Floats:
        """The vectors of a phrase and its rivals. An unknown one is refused if it seems to be someone."""
        text = " ".join(words)
        phrases = [text, *_rivals(words)]
        has_article = words[0] in known.ARTICLES
        people, things = safety_words.JOBS if has_article else safety_words.GIVEN_NAMES
        probes = [*people, *things] if is_unknown else []
        encoded = encode_phrases(self._captioner.text_folder(may_download), phrases + probes)
        vectors, of_probes = np.split(encoded, [len(phrases)])
        if probes:
            to_people, to_things = (of_probes @ vectors[0]).reshape(2, -1).mean(axis=1)
            if to_people - to_things >= _SOMEONE_MARGIN:
                raise safety.error(Refusal.WHO)
        return vectors

    def search_vector(self, phrase: str) -> Floats:
        """For ranking photos, which claims nothing, so only absence is refused."""
        words = _words_of(phrase)
        if self._captioner.coverage is not Coverage.OPEN:
            raise PhraseError("This model cannot search photos.", "Train it again, for an open vocabulary.")
        if safety_words.ABSENT.search(" ".join(words)):
            raise PhraseError("A search can only rank photos by what they show.", "Leave out what should be absent.")
        name = self._name_of(words)
        if name and (vector := self._vector_of(name)).any():  # a name from fine-tuning has none
            return vector[0]
        return encode_phrases(self._captioner.text_folder(), [" ".join(words)])[0]

    def may_look_closer(self, target: Target, view: View) -> bool:
        """A place is never small. A tile could leave out the person whom a phrase would name."""
        is_place = bool(target.things) and self._lexicon.things[target.things[0]].place
        return not is_place and _may_be_found(target, view)

    def supervision_of(self, target: Target) -> Supervision:
        """What the presence head learned the target's main thing from."""
        main = target.things[0] if target.things else None
        if self._captioner.coverage is Coverage.OPEN and (main is None or main in self._kinds):
            return "zero-shot"
        return "boxes" if main and self._lexicon.things[main].located else "captions"

    def map_of(self, target: Target, view: View) -> Floats | None:
        """[regions]: where the target is likeliest, even if it is not found."""
        located = view.detections.map_of(target.things[0]) if target.things else None
        if located is not None or target.vectors is None:
            return located
        return self._captioner.graph(PHRASES)(view.features, target.vectors[:1])[2][0]

    def find(self, target: Target, view: View) -> Finding:
        """In one look. `search.find_closely` also finds what is small."""
        detections = view.detections
        if not _may_be_found(target, view):
            return Finding(spoken_name(target.name) if target.is_own else target.name)
        if target.is_own:
            return self._find_own(target, view)
        main = target.things[0] if target.things else None
        score = min((self._probability(name, detections) for name in target.things), default=1.0)
        located = detections.map_of(main) if main else None
        open_map = None
        if target.vectors is not None and (not target.is_name or (located is None and score >= FOUND_FROM)):
            probabilities, similarities, maps = self._captioner.graph(PHRASES)(view.features, target.vectors)
            open_map = maps[0]
            if not target.is_name:
                is_beaten = similarities[0] < similarities.max() - _RIVAL_MARGIN  # "a red bus", and it is blue
                score = min(score, float(probabilities[0]), _RULED_OUT if is_beaten else 1)
        has_side = score >= FOUND_FROM and not (main and self._lexicon.things[main].place)
        where, box = _place_on(located, open_map) if has_side else (None, None)
        return Finding(target.name, score, where, box, main, target.is_hazard)

    def _find_own(self, target: Target, view: View) -> Finding:
        assert self.own
        recognised, window, is_look_alike = self.own.seek(target.name, view)
        of_kind = self.find(target.kind, view) if target.kind else Finding(target.name)
        name = spoken_name(target.name)
        if not recognised:
            instead = of_kind if of_kind.found else None
            return Finding(name, is_hazard=target.is_hazard, instead=instead, is_look_alike=is_look_alike)
        score = 1.0 if recognised.is_sure else FOUND_FROM
        if window == WHOLE:  # it fills the view, or the encoder has no probe
            return Finding(name, score, of_kind.where, of_kind.box, target.name, target.is_hazard)
        return Finding(name, score, side_at(window.middle[0]), window, target.name, target.is_hazard)

    def _probability(self, name: str, detections: Detections) -> float:
        if self._is_mistaken_for(name, detections):
            return min(detections.probabilities[name], _RULED_OUT)
        return max(detections.probabilities[each] for each in (name, *self._kinds.get(name, ())))

    def _is_mistaken_for(self, name: str, detections: Detections) -> bool:
        """Whether the view is of another kind of the same thing. Cow's milk is like oat milk in all but its label."""
        thing = self._lexicon.things[name]
        if thing.located or thing.broader is None or thing.broader in self._lexicon.broad:
            return False
        rival = max(detections.share(other) for other in self._siblings[thing.broader])
        return rival >= _RIVAL_FROM and detections.share(name) < rival * _OF_A_RIVAL

    def _name_of(self, words: list[str]) -> str | None:
        """The thing that these words name, and say no more than."""
        bare = words[1:] if words[0] in known.ARTICLES else words
        name = self._lexicon.by_phrase.get(tuple(bare)) or self._lexicon.by_phrase.get(tuple(words))
        name = name or self._lexicon.by_box.get(" ".join(bare))
        if name in (PERSON, PEOPLE):
            return name if bare[-1] in safety_words.ANYONE else None
        if name and not self._presence.rows:  # an early model's phrases hold narrower words, such as "duck" for a bird
            own = {name.removeprefix("a ").removeprefix("an "), self._lexicon.things[name].box}
            return name if {" ".join(bare), " ".join(bare).removesuffix("s"), " ".join(bare) + "s"} & own else None
        return name

    def _vector_of(self, name: str) -> Floats:
        return self._captioner.graph(NAME_VECTORS)(np.array([self._lexicon.columns[name]]))[0]


def _may_be_found(target: Target, view: View) -> bool:
    may_name_someone = target.may_be_someone and view.detections.probability(PERSON) >= safety.PERSON_POSSIBLE
    return not (view.quality.flaw or may_name_someone)


def _sought_in(phrase: str) -> str:
    """A phrase may be a whole request, such as "where is my cup". It is then taken as the wearer's would be."""
    if not safety_words.ASKS_FOR.search(" ".join(tokenise(phrase))):
        return phrase
    from edgecap_runtime.language.en.grammar import target_of

    intent = safety.screened(Intent(phrase, "find", target_of("find", phrase)))
    if intent.action != "find":
        raise safety.error(safety.refusal_of(intent))
    return intent.target


def _words_of(phrase: str) -> list[str]:
    words = tokenise(unicodedata.normalize("NFKD", phrase).encode("ascii", "ignore").decode())  # "café" is "cafe"
    if len(words) < len(tokenise(phrase)):
        raise safety.error(Refusal.ENGLISH_ONLY)
    if not words:
        raise safety.error(Refusal.NOTHING_TO_FIND)
    if len(words) > MOST_WORDS:
        raise safety.error(Refusal.PHRASE_TOO_LONG)
    return words


def _rivals(words: list[str]) -> list[str]:
    """The phrase without each of its words in turn, and in other colours. It must fit a view as well as these do."""
    content = [index for index, word in enumerate(words) if word not in known.FUNCTION_WORDS]
    changes: list[tuple[int, list[str]]] = [(index, []) for index in content if len(content) > 1]
    for index in [index for index in content[:-1] if words[index] in known.COLOURS][:2]:
        changes += [(index, [colour]) for colour in known.PLAIN_COLOURS if colour not in words]
    return [spell([*words[:index], *other, *words[index + 1 :]], gendered=True) for index, other in changes]


def _place_on(located: Floats | None, open_map: Floats | None) -> tuple[Side | None, Window | None]:
    """A map that has learned from boxes is trusted. The open vocabulary's gives a side only if it is clear."""
    if located is not None:
        middle, box = strongest_blob(located)
        return side_at(middle), box
    if open_map is not None and (side := side_of_map(open_map)):
        return side, strongest_blob(open_map)[1]
    return None, None
