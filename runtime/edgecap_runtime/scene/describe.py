"""What the wearer would hear of a view: a sentence, the name of its subject, a hedge, a hint, or nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from edgecap_runtime import safety
from edgecap_runtime.camera.frame_filter import CRISP_FROM, Flaw
from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en.contents import contents_of
from edgecap_runtime.language.en.thing_names import spoken_name
from edgecap_runtime.model.heads.presence import PERSON_FROM, SURE, Coverage, Detections, Side
from edgecap_runtime.model.lexicon import ANIMAL, MONEY, OWN_BODY, PEOPLE, PERSON

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.scene.resemblance import Recognition

# All of these were chosen on validation photos.
PLAIN_FROM = 0.81  # a sentence's confidence, from which it is said with no doubt
HEDGED_FROM = 0.5  # and from which it is said at all
# A name's probability of being the subject of the view, from which it is:
_SUBJECT_POSSIBLE = 0.3  # offered as a guess
_SUBJECT_PROBABLE = 0.5  # preferred to a sure broader name, or to a sentence
_SUBJECT_CLEAR = 0.6  # preferred to a sentence that is only vaguer
_SUBJECT_SURE = 0.85  # enough for a plain sentence that names it
_SUBJECT_PLAIN = 0.95  # said plainly by itself
# The share of the likeliest subject's probability that the things beside a person need, in a plain sentence.
_WITH_A_PERSON = 0.1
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


def describe(view: "View", gendered: bool = False, own: "Recognition | None" = None) -> Description:
    """Takes what `Captioner.caption` or `Captioner.look` gave, and what `OwnThings.recognise` made of it.

    `gendered` keeps the model's "man" and "woman".
    """
    if flaw := view.quality.flaw:
        return Description("hint", messages.HINTS[flaw], flaw=flaw)
    if own:
        return _with_people("plain" if own.is_sure else "hedged", with_doubt(own), [own.name], view.detections)
    detections = view.detections
    lexicon = detections.lexicon
    words, confidence, _ = view.sentence()
    text = safety.anonymous(words, gendered)
    is_checked = all(name is not None for _, _, name in lexicon.parse(words))
    is_offered = bool(words) and confidence >= HEDGED_FROM and (is_checked or not _may_name_someone(text, detections))
    if detections.coverage is Coverage.NONE:  # nothing has been checked
        return Description("hedged", messages.maybe(safety.unplaced(text))) if is_offered else Description("silent")

    named = [name for name in lexicon.named_in(text.split()) if name not in OWN_BODY]
    subject = subject_of(detections, named)
    text = safety.unplaced(text)
    is_crisp = view.quality.sharpness >= CRISP_FROM
    is_trusted = detections.coverage is Coverage.CLOSED  # there is no subject to hold the sentence against
    if is_offered and named and subject != MONEY and (is_trusted or _fits(named, subject, detections)):
        is_seen = is_checked and not any(map(contents_of, named))
        is_sure = confidence >= PLAIN_FROM and is_crisp and is_seen
        if is_sure and (is_trusted or _is_surely_about(named, detections)):
            return _with_people("plain", text, named, detections)
        return _with_people("hedged", messages.maybe(text), named, detections)
    if not subject:
        return describe_people(detections) or Description("silent")
    if is_crisp and is_plain_subject(subject, detections):
        return _with_people("plain", subject, [subject], detections)
    return _with_people("hedged", messages.looks_like(subject), [subject], detections, listing=subject)


def with_doubt(own: "Recognition") -> str:
    name = spoken_name(own.name)
    return name if own.is_sure else messages.maybe(name)


def is_plain_subject(subject: str, detections: Detections) -> bool:
    """The look of a carton cannot tell what it holds."""
    is_telling = subject not in detections.lexicon.broad and not contents_of(subject)
    return detections.share(subject) >= _SUBJECT_PLAIN and is_telling


def describe_people(detections: Detections) -> Description | None:
    """None unless someone is surely in view."""
    if detections.probability(PERSON) < PERSON_FROM:
        return None
    name = PEOPLE if detections.probabilities.get(PEOPLE, 0) >= SURE else PERSON
    return Description("hedged", messages.looks_like(name), (name,), detections.side_of(name), listing=name)


def _may_name_someone(text: str, detections: Detections) -> bool:
    """A word that the model cannot check may be the job of a person in view."""
    return detections.probability(PERSON) >= safety.PERSON_POSSIBLE and safety.may_be_someone(text.split())


def _fits(named: list[str], subject: str | None, detections: Detections) -> bool:
    """Whether a sentence that names these things tells the wearer more than the subject's name would."""
    lexicon = detections.lexicon
    shares = detections.as_subject
    if subject is None or subject in lexicon.lineage(named[0]):
        return True
    is_named = any(subject in lexicon.lineage(name) for name in named)
    is_clear = shares[subject] >= _SUBJECT_CLEAR
    is_vaguer = not {*lexicon.lineage(subject)}.isdisjoint(named)  # "a bus on a road", where it may be a trolleybus
    if _is_alive(named[0], detections):  # it matters more than the bed or the field that fills the view
        stands_out = shares[subject] >= _SUBJECT_SURE and not lexicon.things[subject].place
        is_other_animal = ANIMAL in lexicon.lineage(subject) and not lexicon.names_a_person(named[:1])
        return is_named or (not is_other_animal and (is_vaguer or (len(named) > 1 and not stands_out)))
    is_broad = subject in lexicon.broad
    return (is_named and is_broad) or ((is_named or is_vaguer) and not is_clear) or shares[subject] < _SUBJECT_PROBABLE


def _is_alive(name: str, detections: Detections) -> bool:
    lexicon = detections.lexicon
    is_sure_animal = ANIMAL in lexicon.lineage(name) and detections.probabilities[name] >= _UNPROMPTED
    return is_sure_animal or lexicon.names_a_person([name])


def _is_surely_about(named: list[str], detections: Detections) -> bool:
    """Whether the sentence tells what the view is of. The things that it names may all be there, and it may not."""
    lexicon = detections.lexicon
    shares = detections.as_subject
    if lexicon.names_a_person(named[:1]):
        likeliest = max(share for name, share in shares.items() if name not in lexicon.broad)
        return sum(shares[name] for name in named) > _WITH_A_PERSON * likeliest
    specific = sum(shares[name] for name in named if name not in lexicon.broad)
    return specific >= _SUBJECT_SURE or _is_alive(named[0], detections)


def subject_of(detections: Detections, named: Collection[str] = ()) -> str | None:
    """The most specific name that is likely to be the subject, or the sure one above it if it is only a guess."""
    lexicon = detections.lexicon
    things = list(lexicon.things.values())
    if detections.coverage is Coverage.OPEN:
        # People do not compete to be the subject, so beside them something else wins even if it is hardly there.
        has_person = detections.probability(PERSON) >= PERSON_FROM
        is_likely = detections.subject >= (_SUBJECT_PROBABLE if has_person else _SUBJECT_POSSIBLE)
        likely = [things[column].name for column in np.flatnonzero(is_likely)]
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
    best = max((name for name in worth_saying if name not in broader), key=scores.__getitem__, default=None)
    if best and MONEY in lexicon.lineage(best):
        return MONEY
    parent = lexicon.things[best].broader if best and scores[best] < _SUBJECT_PROBABLE else None
    return parent if parent in {*worth_saying} - lexicon.broad and scores[parent] >= _SUBJECT_SURE else best


def _with_people(
    kind: Literal["plain", "hedged"], text: str, named: list[str], detections: Detections, listing: str | None = None
) -> Description:
    """Someone in view is never left out."""
    people = None if detections.lexicon.names_a_person(named) else describe_people(detections)
    if not people:
        side = detections.side_of(named[0]) if named[0] in detections.lexicon.things else None
        return Description(kind, text, tuple(named), side, listing=listing)
    (who,) = people.things  # with no side, which would be heard as theirs
    return Description(
        kind, messages.and_also(text, who), (*named, who), listing=listing and messages.and_also(listing, who)
    )
