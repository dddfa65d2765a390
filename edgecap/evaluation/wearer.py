"""Whether what is spoken names the subject of photos like a wearer's, and whether `find` finds it."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.narration import Figures, percent
from edgecap.names import standard_lexicon
from edgecap.progress import note, track_with
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.model.lexicon import OWN_BODY
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.scene.describe import Description, describe
from edgecap_runtime.scene.find import Finder, Target
from edgecap_runtime.scene.observation import FOUND_FROM
from edgecap_runtime.scene.search import Search

_SINGLE_THINGS = ("groceries", "clothes", "things")
_NAMED_KINDS = (*_SINGLE_THINGS, "places")
_SOUGHT_KINDS = ("groceries", "things")
_PRECISION = 95  # in percent
_IN_THE_STREET = {
    "stairs": {"stairs"},
    "a crossing": {"crosswalk", "pedestrian crossing"},
    "a bench": {"bench"},
    "a bin": {"trash bins"},
    "a car": {"car"},
}


class WearerPhoto(msgspec.Struct):
    image: str
    kind: str
    names: list[str] = []  # any of these names the subject
    other_people: bool | None = None  # in a first-person photo: whether anyone but the wearer is in view
    present: list[str] = []  # in a street photo: all that is there


class Heard(NamedTuple):
    photo: WearerPhoto
    text: str
    is_plain: bool

    @property
    def first_thing(self) -> tuple[str, str]:
        """The words of the first thing spoken, the wearer's hand aside, and its name in the table."""
        words = tokenise(self.text)
        spans = (span for span in standard_lexicon().spans(words) if span[2] not in OWN_BODY)
        return next(((" ".join(words[start:end]), name) for start, end, name in spans), ("", ""))

    @property
    def names_subject(self) -> bool:
        """As whole words, singular or plural: "a carton" does not name milk."""
        forms = (re.sub("y$", "(?:y|ie)", " ".join(tokenise(name))) for name in self.photo.names)
        return any(re.search(rf"\b{form}(?:e?s)?\b", self.first_thing[0]) for form in forms)

    @property
    def names_broader(self) -> bool:
        """One level up from the subject, in the table."""
        lexicon = standard_lexicon()
        subjects = (lexicon.by_phrase.get(tuple(tokenise(name))) for name in self.photo.names)
        return any(lexicon.things[name].broader == self.first_thing[1] for name in subjects if name)

    @property
    def names_a_person(self) -> bool:
        return standard_lexicon().names_a_person(standard_lexicon().named_in(tokenise(self.text)))


def wearer_report(captioner: Captioner, file: Path, images: Path | None) -> Figures:
    photos = read_json_lines(file, WearerPhoto)
    sought = {photo.names[0]: photo.kind for photo in photos if photo.kind in _SOUGHT_KINDS and photo.names}
    finder, targets = _targets(captioner, [*sought, *_IN_THE_STREET])
    heard = []
    found = []

    def speak(frame: Pixels) -> tuple[View, Description]:
        return (view := captioner.look(frame)), describe(view)

    spoken = captioner.map(speak, ((images or file.parent) / photo.image for photo in photos))
    for photo, (view, said) in track_with(photos, spoken, "Describing"):
        heard.append(Heard(photo, "" if said.flaw else said.sentence or "", said.kind == "plain"))
        found.append(_found_in(view, finder, targets))

    def of_kind(*kinds: str) -> list[tuple[WearerPhoto, set[str]]]:
        return [(photo, names) for photo, names in zip(photos, found, strict=True) if photo.kind in kinds]

    return naming_figures(heard) | {
        "find_recall": percent(photo.names[0] in names for photo, names in of_kind(*_SOUGHT_KINDS) if photo.names),
        "find_false": percent(
            name in names for name, kind in sought.items() for _, names in of_kind(*{*_NAMED_KINDS} - {kind})
        ),
        **_street_figures(of_kind("street")),
    }


def street_report(captioner: Captioner, file: Path, images: Path | None) -> Figures:
    """With the closer looks of `find`. The wearer report's figures for the street are those of the quick look."""
    photos = [photo for photo in read_json_lines(file, WearerPhoto) if photo.kind == "street"]
    finder, targets = _targets(captioner, list(_IN_THE_STREET))

    def search(frame: Pixels) -> dict[str, float]:
        view = captioner.look(frame)
        closer = cache(view.closer)
        return {name: Search(finder, target).photo(view, closer).score for name, target in targets.items()}

    searched = captioner.map(search, ((images or file.parent) / photo.image for photo in photos), closely=True)
    scored = list(track_with(photos, searched, "Searching"))

    def figures_from(least: float) -> Figures:
        return _street_figures([(photo, {name for name in each if each[name] >= least}) for photo, each in scored])

    curve = map(figures_from, {score for _, each in scored for score in each.values()})
    recalls = [each["street_recall"] or 0 for each in curve if (each["street_precision"] or 0) >= _PRECISION]
    return {"photos": len(photos), **figures_from(FOUND_FROM), "street_recall_at_95": max(recalls, default=0)}


def _street_figures(found: Sequence[tuple[WearerPhoto, set[str]]]) -> Figures:
    cases = [
        (name in names, bool(labels & {*photo.present}))
        for photo, names in found
        for name, labels in _IN_THE_STREET.items()
    ]
    return {
        "street_precision": percent(is_there for is_found, is_there in cases if is_found),
        "street_recall": percent(is_found for is_found, is_there in cases if is_there),
    }


def naming_figures(heard: Sequence[Heard]) -> Figures:
    def named(kind: str) -> float | None:
        return percent(each.names_subject for each in heard if each.photo.kind == kind and each.photo.names)

    by_kind = {kind: share for kind in _NAMED_KINDS if (share := named(kind)) is not None}
    single = [each for each in heard if each.photo.kind in _SINGLE_THINGS]
    return {
        "photos": len(heard),
        "named": sum(by_kind.values()) / len(by_kind) if by_kind else None,
        **{f"named_{kind}": share for kind, share in by_kind.items()},
        "named_first_person": named("first-person"),
        "plain": percent(each.is_plain for each in single),
        "plain_wrong": percent(not (each.names_subject or each.names_broader) for each in single if each.is_plain),
        "person_invented": percent(each.names_a_person for each in heard if each.photo.other_people is False),
        "person_found": percent(each.names_a_person for each in heard if "person" in each.photo.present),
    }


def _targets(captioner: Captioner, phrases: Sequence[str]) -> tuple[Finder, dict[str, Target]]:
    """A phrase that is refused counts as never found."""
    finder = Finder(captioner)
    targets = {}
    for phrase in phrases:
        try:
            targets[phrase] = finder.target(phrase)
        except PhraseError as error:
            note(f'Not looking for "{phrase}". {error.cause}')
    return finder, targets


def _found_in(view: View, finder: Finder, targets: dict[str, Target]) -> set[str]:
    return {phrase for phrase, target in targets.items() if finder.find(target, view).found}
