"""What the wearer would hear for a caption: the sentence, a hedge, only its sure part, a hint, or nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from edgecap_runtime import messages
from edgecap_runtime.camera.frame_filter import CRISP_FROM, Flaw
from edgecap_runtime.model.heads.presence import Detections, Side
from edgecap_runtime.model.lexicon import PEOPLE, PERSON, Lexicon
from edgecap_runtime.model.vocabulary import DANGLING_WORDS
from edgecap_runtime.scene.wording import without_gender, without_safety_claims

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import Caption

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
    flaw: Flaw | None = None  # that a hint is about
    listing: str | None = None  # what follows "looks like", in a sentence that only lists things

    @property
    def spoken(self) -> str | None:
        if self.sentence is None:
            return None
        return messages.as_sentence(messages.placed(self.sentence, self.side))


def describe(caption: "Caption", gendered: bool = False) -> Description:
    """`gendered` keeps the model's own "man" and "woman"."""
    if flaw := caption.quality.flaw:
        return Description("hint", messages.HINTS[flaw], flaw=flaw)
    detections, words = caption.detections, without_safety_claims(caption.text).split()

    def said(kind: Literal["plain", "hedged"], words: list[str]) -> Description:
        text = " ".join(words) if gendered else without_gender(" ".join(words))
        return _placed(
            kind, text if kind == "plain" else messages.maybe(text), detections.lexicon.named_in(words), detections
        )

    def holds(words: list[str], confidence: float) -> bool:
        if words[-1] in words[:-1]:  # "a sign on the side of a sign"
            return False
        return (
            is_supported(detections.lexicon.named_in(words), detections) and caption.confidence_of(words) >= confidence
        )

    # With no presence head, nothing has been checked.
    if words and detections.probabilities and caption.quality.sharpness >= CRISP_FROM:
        for opening in (words, *_openings(words, detections.lexicon)):
            if holds(opening, PLAIN_FROM):
                return said("plain", opening)
    named = detections.lexicon.named_in(words)
    if words and (named or not detections.probabilities) and holds(words, HEDGED_FROM):
        return said("hedged", words)
    return sure_part(detections, named)


def is_supported(named: list[str], detections: Detections) -> bool:
    names_a_person = PERSON in detections.lexicon.with_implied(set(named))
    is_likely = all(detections.probabilities[name] >= LIKELY for name in named)
    return is_likely and (not names_a_person or detections.probabilities[PERSON] >= PERSON_FROM)


def _openings(words: list[str], lexicon: Lexicon) -> list[list[str]]:
    """Shorter sentences that still relate two things, longest first: "a dog on a bed", without "with a book"."""
    ends = [end for _, end, _ in lexicon.spans(words)][1:-1]
    return [words[:end] for end in reversed(ends) if words[end] in DANGLING_WORDS or words[end].endswith("ing")]


def sure_part(detections: Detections, preferred: list[str]) -> Description:
    """People first, then what the caption named, then whatever else is surest."""
    lexicon, probabilities = detections.lexicon, detections.probabilities
    needed = {**dict.fromkeys((*preferred, PEOPLE), SURE), PERSON: PERSON_FROM}
    sure = {
        name
        for name, chance in probabilities.items()
        if chance >= needed.get(name, SURE if lexicon.things[name].place else _UNPROMPTED)
    }
    sure -= {name for name in sure if lexicon.things[name].vague}
    if PERSON not in sure:
        sure.discard(PEOPLE)
    particular = [name for name in sure if sure.isdisjoint(lexicon.things[name].shown_by)]  # a kitchen, not a room
    particular.sort(key=lambda name: (name not in (PERSON, PEOPLE), name not in preferred, -probabilities[name], name))
    place = [name for name in particular if lexicon.things[name].place][:1]
    objects = [name for name in particular if not lexicon.things[name].place][:_MOST_SURE_THINGS]
    if not place and not objects:
        return Description("silent")
    listing = ", with ".join(filter(None, [*place, " and ".join(objects)]))
    # After two things, a side would be heard as the second one's.
    side = detections.side_of(objects[0]) if len(objects) == 1 else None
    return Description("hedged", messages.looks_like(listing), (*objects, *place), side, listing=listing)


def _placed(kind: Literal["plain", "hedged"], sentence: str, named: list[str], detections: Detections) -> Description:
    return Description(kind, sentence, tuple(named), detections.side_of(named[0]) if named else None)
