"""Answers the wearer's questions about one view, other than what is written."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgecap_runtime import safety
from edgecap_runtime.camera.frame_filter import CRISP_FROM
from edgecap_runtime.intent import Question
from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.model.heads.presence import PERSON_FROM, SURE, Detections, Side, side_at
from edgecap_runtime.model.lexicon import MONEY, PEOPLE, PERSON
from edgecap_runtime.scene.colour import colour_of
from edgecap_runtime.scene.describe import describe, is_plain_subject, subject_of, with_doubt
from edgecap_runtime.scene.find import blobs
from edgecap_runtime.scene.observation import Finding
from edgecap_runtime.scene.own_things import Recognition

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View

_MONEY_POSSIBLE = 0.3
# The subject's probability that things, or places, must have between them before the likeliest is named.
_LEAST_SHARE = 0.2
_PERSON_ON_MAP, _SPREAD_OUT = 0.5, 0.6  # the second is a share of the view's width


class Answer(NamedTuple):
    text: str
    wants_label: bool = False  # whether the largest words of the thing's label should follow


def answer(question: Question, view: "View", gendered: bool = False, own: Recognition | None = None) -> Answer:
    # Cloth at the lens has no edges, and navy is dark, so the colour judges the view by itself.
    if question == "colour" and (told := _colour(view)):
        return Answer(told)
    if view.quality.flaw or question == "describe":
        return Answer(_described(view, gendered, own))
    if not view.detections.lexicon.things:
        return Answer(messages.CANNOT_ANSWER)
    if question == "colour":
        return Answer(messages.CANNOT_TELL_COLOUR)
    if question == "place":
        return Answer(_place(view))
    if question == "people":
        return Answer(_people(view.detections))
    if question == "money":
        is_money = view.detections.share(MONEY) >= _MONEY_POSSIBLE
        return Answer(messages.MONEY if is_money else Refusal.VALUE.value)
    return _held(view, gendered, own)


def answer_find(finding: Finding, view: "View") -> str:
    """For one photo, where no search can go on."""
    if view.quality.flaw:
        return _described(view)
    seen = finding.instead or finding
    if not seen.found:
        return messages.not_found(finding.name, finding.is_hazard)
    return messages.found(seen.name, seen.where, seen.is_sure).text


def _described(view: "View", gendered: bool = False, own: Recognition | None = None) -> str:
    return describe(view, gendered, own).spoken or messages.CANNOT_TELL.text


def _held(view: "View", gendered: bool, own: Recognition | None) -> Answer:
    detections, is_crisp = view.detections, view.quality.sharpness >= CRISP_FROM
    if detections.share(MONEY) >= _MONEY_POSSIBLE:  # a misread figure would be a guess at its value
        return Answer(messages.MONEY)
    if own:
        return Answer(messages.as_sentence(with_doubt(own)), wants_label=True)
    if not len(detections.subject):
        return Answer(_described(view, gendered), wants_label=True)
    if not (subject := subject_of(_among(detections, places=False))):
        return Answer(messages.CANNOT_TELL.text, wants_label=True)
    is_plain = is_crisp and is_plain_subject(subject, detections)
    return Answer(messages.as_sentence(subject if is_plain else messages.looks_like(subject)), wants_label=True)


def _place(view: "View") -> str:
    detections = view.detections
    place = subject_of(_among(detections, places=True)) if len(detections.subject) else None
    if not place:
        places = [name for name, thing in detections.lexicon.things.items() if thing.place]
        place = max(places, key=detections.probabilities.__getitem__, default=None)
        place = place if place and detections.probabilities[place] >= SURE else None
    # Never plain: the wearer may act on it, and one corner of a room can pass for another room.
    return messages.as_sentence(messages.looks_like(place)) if place else messages.CANNOT_TELL_PLACE


def _among(detections: Detections, places: bool) -> Detections:
    """With the subject's probabilities, given that the subject is a place, or that it is not one."""
    things = detections.lexicon.things.values()
    shares = detections.subject * np.array([each.place == places and not each.vague for each in things])
    total = shares[[each.broader is None for each in things]].sum()
    subject = (shares / max(total, _LEAST_SHARE)).clip(0, 1).astype(np.float32)
    return Detections(detections.lexicon, detections.by_column, detections.maps, detections.embedding, subject)


def _people(detections: Detections) -> str:
    probability = detections.probabilities.get(PERSON)
    if probability is None:
        return messages.CANNOT_ANSWER
    if probability < safety.PERSON_POSSIBLE:
        return messages.NOBODY
    are_several, sides = detections.probability(PEOPLE) >= SURE, set[Side]()
    if (cells := detections.map_of(PERSON)) is not None and cells.max() >= _PERSON_ON_MAP:
        for middle, box in blobs(cells, _PERSON_ON_MAP)[: None if are_several else 1]:
            is_crowd = are_several and box.right - box.left > _SPREAD_OUT
            sides |= {side_at(each) for each in ((box.left + 0.1, middle, box.right - 0.1) if is_crowd else (middle,))}
    who = PEOPLE if are_several else PERSON
    return messages.people(who if probability >= PERSON_FROM else messages.maybe(who), sides)


def _colour(view: "View") -> str | None:
    if refusal := safety.colour_refusal(view.detections.probabilities, view.detections.lexicon.by_phrase):
        return refusal.value
    colour = colour_of(view.pixels, view)
    is_sure = colour.is_sure and view.quality.flaw != "bright"  # glare turns any colour white
    return messages.colour(colour.names, is_sure) if colour.names else None
