"""What the wearer would hear of a view: a sentence, the name of its subject, a hedge, a hint, or nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from edgecap_runtime import messages
from edgecap_runtime.camera.frame_filter import CRISP_FROM, Flaw
from edgecap_runtime.model.constraints import spell
from edgecap_runtime.model.heads.presence import PERSON_FROM, SURE, Detections, Side
from edgecap_runtime.model.lexicon import OWN_BODY, PEOPLE, PERSON

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View

PLAIN_FROM, HEDGED_FROM = 0.83, 0.5  # a sentence's confidence
# The probability of being the view's subject, from which a name is said plainly, or is offered as a guess.
_SUBJECT_SURE, _SUBJECT_LIKELY = 0.85, 0.3
_UNPROMPTED = 0.97  # for a thing that the sentence did not name too, without an open vocabulary


@dataclass(frozen=True)
class Description:
    kind: Literal["plain", "hedged", "hint", "silent"]
    sentence: str | None = None  # without its side and its full stop
    things: tuple[str, ...] = ()  # that it names, the main one first
    side: Side | None = None  # of the main thing
    flaw: Flaw | None = None  # that a hint is about
    listing: str | None = None  # what follows "looks like", in a sentence that only lists things

    @property
    def spoken(self) -> str | None:
        if self.sentence is None:
            return None
        return messages.as_sentence(messages.placed(self.sentence, self.side))


def describe(view: "View", gendered: bool = False) -> Description:
    """Takes what `Captioner.caption` or `Captioner.look` gave. `gendered` keeps the model's "man" and "woman"."""
    if flaw := view.quality.flaw:
        return Description("hint", messages.HINTS[flaw], flaw=flaw)
    detections, (words, confidence, _) = view.detections, view.sentence()
    lexicon, shares = detections.lexicon, detections.as_subject
    named = [name for name in lexicon.named_in(words) if name not in OWN_BODY]
    subject, is_crisp = _subject(detections, named), view.quality.sharpness >= CRISP_FROM
    if not lexicon.things:  # with no presence head, nothing has been checked
        is_offered = words and confidence >= HEDGED_FROM
        return Description("hedged", messages.maybe(spell(words, gendered))) if is_offered else Description("silent")

    is_about_people = lexicon.names_a_person(named[:1])
    covers_subject = not shares or not subject or any(subject in lexicon.lineage(name) for name in named[:1])
    if named and confidence >= HEDGED_FROM and (is_about_people or covers_subject):
        is_checked = all(name is not None for _, _, name in lexicon.parse(words))
        is_subject = not shares or is_about_people or sum(shares[name] for name in named) >= _SUBJECT_SURE
        is_plain = confidence >= PLAIN_FROM and is_crisp and is_checked and is_subject
        text = spell(words, gendered)
        return _with_people(
            "plain" if is_plain else "hedged", text if is_plain else messages.maybe(text), named, detections
        )
    if not subject:
        return describe_people(detections) or Description("silent")
    if is_crisp and shares.get(subject, 0) >= _SUBJECT_SURE:
        return _with_people("plain", subject, [subject], detections)
    return _with_people("hedged", messages.looks_like(subject), [subject], detections, listing=subject)


def describe_people(detections: Detections) -> Description | None:
    """None unless someone is surely in view."""
    if detections.probabilities.get(PERSON, 0) < PERSON_FROM:
        return None
    name = PEOPLE if detections.probabilities.get(PEOPLE, 0) >= SURE else PERSON
    return Description("hedged", messages.looks_like(name), (name,), detections.side_of(name), listing=name)


def _subject(detections: Detections, named: list[str]) -> str | None:
    """The most specific name that is likely to be the subject."""
    lexicon, things = detections.lexicon, list(detections.lexicon.things.values())
    if len(detections.subject):
        likely = [things[column].name for column in np.flatnonzero(detections.subject >= _SUBJECT_LIKELY)]
        scores = detections.as_subject
    else:
        scores = detections.probabilities
        likely = [
            each.name
            for each in things
            if scores[each.name] >= (SURE if each.place or each.name in named else _UNPROMPTED)
        ]
    worth_saying = [name for name in likely if not lexicon.things[name].vague and not lexicon.names_a_person([name])]
    broader = {other for name in worth_saying for other in lexicon.with_implied([name]) - {name}}
    return max((name for name in worth_saying if name not in broader), key=scores.__getitem__, default=None)


def _with_people(
    kind: Literal["plain", "hedged"], text: str, named: list[str], detections: Detections, listing: str | None = None
) -> Description:
    """Someone in view is never left out."""
    people = None if detections.lexicon.names_a_person(named) else describe_people(detections)
    if not people:
        return Description(kind, text, tuple(named), detections.side_of(named[0]), listing=listing)
    (who,) = people.things  # with no side, which would be heard as theirs
    return Description(
        kind, messages.and_also(text, who), (*named, who), listing=listing and messages.and_also(listing, who)
    )
