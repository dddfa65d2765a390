"""What the wearer would hear for a caption: the sentence, a hedge, only its sure part, a hint, or nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from edgecap_runtime import phrases
from edgecap_runtime.judgement.evidence import Evidence, Side
from edgecap_runtime.judgement.things import PEOPLE, PERSON
from edgecap_runtime.judgement.wording import without_gender, without_safety_claims

if TYPE_CHECKING:
    from edgecap_runtime.captioner import Caption

PLAIN_FROM, HEDGED_FROM = 0.75, 0.5  # in confidence
SURE, LIKELY = 0.85, 0.6  # in a thing's chance. A person must be sure even to be hedged
_MOST_SURE_THINGS = 2


@dataclass(frozen=True)
class Description:
    kind: Literal["plain", "hedged", "hint", "silent"]
    sentence: str | None = None  # without its side and its full stop
    things: tuple[str, ...] = ()  # that it names, the main one first
    side: Side | None = None  # of the main thing

    @property
    def spoken(self) -> str | None:
        if self.sentence is None:
            return None
        return phrases.as_sentence(f"{self.sentence}, {phrases.SIDES[self.side]}" if self.side else self.sentence)


def describe(caption: "Caption", gendered: bool = False) -> Description:
    """`gendered` keeps the model's own "man" and "woman"."""
    if flaw := caption.quality.flaw:
        return Description("hint", phrases.HINTS[flaw])
    evidence, text = caption.evidence, without_safety_claims(caption.text)
    named = evidence.lexicon.named_in(text.split())
    people = evidence.lexicon.with_implied(set(named)) & {PERSON}
    supported = all(evidence.chances[name] >= (SURE if name == PERSON else LIKELY) for name in {*named, *people})
    if not text or not supported or caption.confidence < HEDGED_FROM:
        return sure_part(evidence, named)
    text = text if gendered else without_gender(text)
    if caption.confidence >= PLAIN_FROM and evidence.chances:  # with no presence head, nothing has been checked
        return _placed("plain", text, named, evidence)
    return _placed("hedged", f"maybe {text}", named, evidence)


def sure_part(evidence: Evidence, preferred: list[str]) -> Description:
    """People first, then what the caption named, then whatever else is surest."""
    lexicon, chances = evidence.lexicon, evidence.chances
    sure = {name for name, chance in chances.items() if chance >= SURE and not lexicon.things[name].vague}
    if PERSON not in sure:
        sure.discard(PEOPLE)
    particular = [name for name in sure if sure.isdisjoint(lexicon.things[name].shown_by)]  # a kitchen, not a room
    particular.sort(key=lambda name: (name not in (PERSON, PEOPLE), name not in preferred, -chances[name], name))
    place = [name for name in particular if lexicon.things[name].place][:1]
    objects = [name for name in particular if not lexicon.things[name].place][:_MOST_SURE_THINGS]
    if not place and not objects:
        return Description("silent")
    sentence = "looks like " + ", with ".join(filter(None, [*place, " and ".join(objects)]))
    described = _placed("hedged", sentence, [*objects, *place], evidence)
    # After two things, a side would be heard as the second one's.
    return described if len(objects) == 1 else Description("hedged", sentence, described.things)


def _placed(kind: Literal["plain", "hedged"], sentence: str, named: list[str], evidence: Evidence) -> Description:
    return Description(kind, sentence, tuple(named), evidence.side_of(named[0]) if named else None)
