"""What the wearer would hear for a caption: the sentence, a hedge, only its sure part, a hint, or nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from edgecap_runtime import phrases
from edgecap_runtime.judgement.evidence import Evidence, Side
from edgecap_runtime.judgement.quality import CRISP_FROM
from edgecap_runtime.judgement.things import PEOPLE, PERSON, Lexicon
from edgecap_runtime.judgement.wording import without_gender, without_safety_claims
from edgecap_runtime.vocabulary import DANGLING_WORDS

if TYPE_CHECKING:
    from edgecap_runtime.captioner import Caption

PLAIN_FROM, HEDGED_FROM = 0.83, 0.5  # in confidence
SURE, LIKELY, PERSON_FROM = 0.85, 0.6, 0.75  # in a thing's chance. A doubtful person is not even hedged
_UNPROMPTED = 0.97  # for a thing that the caption did not name too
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
    evidence, words = caption.evidence, without_safety_claims(caption.text).split()

    def said(kind: Literal["plain", "hedged"], words: list[str]) -> Description:
        text = " ".join(words) if gendered else without_gender(" ".join(words))
        return _placed(kind, text if kind == "plain" else f"maybe {text}", evidence.lexicon.named_in(words), evidence)

    def holds(words: list[str], confidence: float) -> bool:
        if words[-1] in words[:-1]:  # "a sign on the side of a sign"
            return False
        return is_supported(evidence.lexicon.named_in(words), evidence) and caption.confidence_of(words) >= confidence

    # With no presence head, nothing has been checked.
    if words and evidence.chances and caption.quality.sharpness >= CRISP_FROM:
        for opening in (words, *_openings(words, evidence.lexicon)):
            if holds(opening, PLAIN_FROM):
                return said("plain", opening)
    named = evidence.lexicon.named_in(words)
    if words and (named or not evidence.chances) and holds(words, HEDGED_FROM):
        return said("hedged", words)
    return sure_part(evidence, named)


def is_supported(named: list[str], evidence: Evidence) -> bool:
    names_a_person = PERSON in evidence.lexicon.with_implied(set(named))
    is_likely = all(evidence.chances[name] >= LIKELY for name in named)
    return is_likely and (not names_a_person or evidence.chances[PERSON] >= PERSON_FROM)


def _openings(words: list[str], lexicon: Lexicon) -> list[list[str]]:
    """Shorter sentences that still relate two things, longest first: "a dog on a bed", without "with a book"."""
    ends = [end for _, end, _ in lexicon.spans(words)][1:-1]
    return [words[:end] for end in reversed(ends) if words[end] in DANGLING_WORDS or words[end].endswith("ing")]


def sure_part(evidence: Evidence, preferred: list[str]) -> Description:
    """People first, then what the caption named, then whatever else is surest."""
    lexicon, chances = evidence.lexicon, evidence.chances
    needed = {**dict.fromkeys((*preferred, PEOPLE), SURE), PERSON: PERSON_FROM}
    sure = {
        name
        for name, chance in chances.items()
        if chance >= needed.get(name, SURE if lexicon.things[name].place else _UNPROMPTED)
    }
    sure -= {name for name in sure if lexicon.things[name].vague}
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
