"""What the wearer is told in answer to a request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from edgecap_runtime.utterance import Utterance

ReplyKind = Literal[
    "answer",  # to what was asked
    "quotation",  # print, word for word
    "description",  # of the view as a whole
    "hint",  # how to get a view that can be used
    "declined",  # why there is no answer
]


@dataclass(frozen=True)
class Reply:
    kind: ReplyKind
    text: str  # as it would be written, with its figures in digits
    is_hedged: bool = False
    spoken: tuple[Utterance, ...] = ()  # where it is not simply `text`, said in one breath
    # Our own heads and print, what the wearer taught, or a vision-language model.
    source: Literal["own", "taught", "model", "server"] = "own"

    @property
    def answers(self) -> bool:
        return self.kind not in ("hint", "declined")

    @property
    def is_sure(self) -> bool:
        return self.answers and not self.is_hedged

    @classmethod
    def of(cls, *utterances: Utterance, kind: ReplyKind = "answer") -> "Reply":
        """From sentences of the catalogue, which keep their own tones and kinds."""
        return cls(kind, " ".join(each.text for each in utterances if each.text), spoken=utterances)


def joined(replies: Sequence[Reply]) -> Reply:
    """Answers and quotations, one after another. Each must have its `spoken`."""
    is_quotation = any(each.kind == "quotation" for each in replies)
    text = " ".join(each.text for each in replies)
    is_hedged = any(each.is_hedged for each in replies)
    spoken = tuple(utterance for each in replies for utterance in each.spoken)
    return Reply("quotation" if is_quotation else "answer", text, is_hedged, spoken)
