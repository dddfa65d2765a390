"""Answers the wearer's questions about one view, other than what is written."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgecap_runtime import safety
from edgecap_runtime.camera.frame_filter import CRISP_FROM, Flaw
from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en.contents import as_far_as_label_allows, contents_of, is_on_label
from edgecap_runtime.model.heads.presence import PERSON_FROM, SURE, Coverage, Detections, Side, side_at
from edgecap_runtime.model.lexicon import MONEY, PEOPLE, PERSON
from edgecap_runtime.reply import Reply, ReplyKind
from edgecap_runtime.scene.blobs import blobs
from edgecap_runtime.scene.colour import colour_of
from edgecap_runtime.scene.counting import count_people
from edgecap_runtime.scene.describe import Description, describe, is_plain_subject, subject_of, with_doubt
from edgecap_runtime.scene.held_name import held_name
from edgecap_runtime.scene.observation import Finding
from edgecap_runtime.scene.resemblance import Recognition

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View

_MONEY_POSSIBLE = 0.3
# The subject's probability that things, or places, must have between them before the likeliest is named.
_LEAST_SHARE = 0.2
_PERSON_ON_MAP = 0.5
_SPREAD_OUT = 0.6  # the share of the view's width from which a group is on more than one side


class Held(NamedTuple):
    reply: Reply
    wants_label: bool = False  # whether the largest words of the thing's label should follow
    is_money: bool = False
    pack: str = ""  # its name, if that tells of contents, which the label must then bear out

    def given(self, label: str) -> Reply:
        """The label overrules the look."""
        if not self.pack:
            return self.reply
        if is_on_label(self.pack, label):
            return Reply("answer", messages.as_sentence(self.pack))
        return _looks_like(as_far_as_label_allows(self.pack, label))


def hint(flaw: Flaw) -> Reply:
    return Reply("hint", messages.as_sentence(messages.HINTS[flaw]))


def as_reply(description: Description) -> Reply:
    if description.flaw:
        return hint(description.flaw)
    if not description.spoken:
        return Reply("declined", messages.CANNOT_TELL)
    return Reply("description", description.spoken, is_hedged=description.kind != "plain")


def held(view: "View", gendered: bool = False, closer: "View | None" = None) -> Held:
    """`closer` is of the thing in the hand. It may show a neighbour, so only the whole view makes a name plain."""
    if obstacle := _why_not(view):
        return Held(obstacle)
    closer = closer or view
    detections = view.detections
    if is_money(view) or is_money(closer):
        return Held(Reply("answer", messages.MONEY, is_hedged=True), is_money=True)
    if detections.coverage is not Coverage.OPEN:
        reply = as_reply(describe(view, gendered))
    elif not (subject := _thing_in(view, closer)):
        reply = Reply("declined", messages.CANNOT_TELL)
    elif contents_of(subject):
        return Held(_looks_like(subject), wants_label=True, pack=subject)
    elif view.quality.sharpness >= CRISP_FROM and is_plain_subject(subject, detections):
        reply = Reply("answer", messages.as_sentence(subject))
    else:
        reply = _looks_like(subject)
    return Held(reply, wants_label=True)


def _thing_in(view: "View", closer: "View") -> str | None:
    name = None if closer is view else held_name(view.detections, closer.detections)
    return name or subject_of(_among(closer.detections, places=False))


def held_own(own: Recognition) -> Held:
    reply = Reply("answer", messages.as_sentence(with_doubt(own)), is_hedged=not own.is_sure, source="taught")
    return Held(reply, wants_label=True)


def is_money(view: "View") -> bool:
    return bool(view.detections.lexicon.things) and view.detections.share(MONEY) >= _MONEY_POSSIBLE


def found(finding: Finding) -> Reply:
    """As the last word on a usable view, where no search goes on."""
    seen = finding.instead or finding
    if seen.found:
        return Reply("answer", messages.found(seen.name, seen.where, seen.is_sure).text, is_hedged=not seen.is_sure)
    kind: ReplyKind = "declined" if finding.is_hazard else "answer"
    return Reply(kind, messages.not_found(finding.name, finding.is_hazard), is_hedged=True)


def place(view: "View") -> Reply:
    if obstacle := _why_not(view):
        return obstacle
    detections = view.detections
    name = subject_of(_among(detections, places=True)) if detections.coverage is Coverage.OPEN else None
    if not name:
        places = [name for name, thing in detections.lexicon.things.items() if thing.place]
        name = max(places, key=detections.probabilities.__getitem__, default=None)
        if not name or detections.probabilities[name] < SURE:
            return Reply("declined", messages.CANNOT_TELL_PLACE)
    # Never plain: the wearer may act on it, and one corner of a room can pass for another room.
    return _looks_like(name)


def people(view: "View") -> Reply:
    if obstacle := _why_not(view):
        return obstacle
    detections = view.detections
    probability = detections.probabilities.get(PERSON)
    if probability is None:
        return Reply("declined", messages.CANNOT_ANSWER)
    if probability < safety.PERSON_POSSIBLE:
        return Reply("answer", messages.NOBODY, is_hedged=True)
    are_several = detections.probability(PEOPLE) >= SURE
    who = PEOPLE if are_several else PERSON
    is_hedged = probability < PERSON_FROM
    sides = _sides_of_people(detections, are_several)
    return Reply("answer", messages.people(messages.maybe(who) if is_hedged else who, sides), is_hedged)


def how_many_people(view: "View") -> Reply:
    count = count_people(view)
    if not count:
        return people(view)
    who = messages.NUMBERS_OF_PEOPLE[count.number] if count.number else PEOPLE
    sides = _sides_of_people(view.detections, are_several=count.number != 1)
    return Reply("answer", messages.people(who if count.is_sure else messages.maybe(who), sides), not count.is_sure)


def _sides_of_people(detections: Detections, are_several: bool) -> set[Side]:
    cells = detections.map_of(PERSON)
    if cells is None or cells.max() < _PERSON_ON_MAP:
        return set()
    groups = blobs(cells, _PERSON_ON_MAP)
    sides = set()
    for middle, box in groups if are_several else groups[:1]:
        sides.add(side_at(middle))
        if are_several and box.right - box.left > _SPREAD_OUT:
            sides |= {side_at(box.left + 0.1), side_at(box.right - 0.1)}
    return sides


def colour(view: "View", closer: "View | None" = None) -> Reply:
    """`closer` is of the thing in the hand."""
    if refusal := safety.colour_refusal(view.detections.probabilities, view.detections.lexicon.by_phrase):
        return Reply("declined", refusal.value)
    # Cloth at the lens has no edges, and navy is dark, so the colour judges the view by itself.
    closer = closer or view
    seen = colour_of(closer.pixels, closer)
    if not seen.names:
        return _why_not(view) or Reply("declined", messages.CANNOT_TELL_COLOUR)
    # Glare turns any colour white, and a small thing may be outweighed by the fingers around it.
    is_sure = seen.is_sure and view.quality.flaw != "bright" and closer is view
    return Reply("answer", messages.colour(seen.names, is_sure), is_hedged=not is_sure)


def _why_not(view: "View") -> Reply | None:
    if view.quality.flaw:
        return hint(view.quality.flaw)
    if view.detections.coverage is Coverage.NONE:
        return Reply("declined", messages.CANNOT_ANSWER)
    return None


def _looks_like(name: str) -> Reply:
    return Reply("answer", messages.as_sentence(messages.looks_like(name)), is_hedged=True)


def _among(detections: Detections, places: bool) -> Detections:
    """With the subject's probabilities, given that the subject is a place, or that it is not one."""
    things = detections.lexicon.things.values()
    is_wanted = np.array([each.place == places and not each.vague for each in things])
    shares = np.where(is_wanted, detections.subject, 0)
    total = shares[[each.broader is None for each in things]].sum()
    subject = (shares / max(total, _LEAST_SHARE)).clip(0, 1).astype(np.float32)
    return replace(detections, subject=subject)
