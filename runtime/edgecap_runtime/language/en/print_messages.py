"""What is said around printed text."""

import re
from typing import Literal

from edgecap_runtime.utterance import Tone, Utterance

READING = Utterance("status", "Reading.")
TEXT_SAYS = "The text says:"
NO_TEXT = "I found no text."
# No print can make the tone, however like these words it sounds.
END_OF_TEXT = Utterance("answer", "End of text.", tone=Tone(520, 0.06, loudness=0.6), resumed="End of text.")
UNREADABLE = "\N{REPLACEMENT CHARACTER}"  # stands in a line for a stretch that could not be read
STRUCK = "\N{COMBINING LONG STROKE OVERLAY}"  # follows each character that is crossed out
PART_UNREADABLE = "something that I cannot read"
ALL_UNREADABLE = "There seems to be text, but I cannot read it."
FOREIGN_SCRIPT = "words in another script"
LABEL_SAYS = "It says {words}"
MOSTLY_TEXT = Utterance("hint", "This is mostly text. You can ask me to read it.")
Edge = Literal["left", "right", "top", "bottom"]
EDGES: dict[Edge, tuple[str, str]] = {  # each edge of the view, and the way towards it
    "left": ("the left", "left"),
    "right": ("the right", "right"),
    "top": ("the top", "up"),
    "bottom": ("the bottom", "down"),
}
_CROSSED_OUT = re.compile(rf"\S{STRUCK}(?: ?\S{STRUCK})*")
_UNREAD = re.compile(rf",? ?{UNREADABLE}[{UNREADABLE}, ]*")
_SOUNDS_LIKE_THE_END = re.compile(r"(?i)\b[ea]nd[\W_]*(?:[o0]ff?|ov|a)[\W_]*(?:the[\W_]*)?te?(?:x|ck?s|ks)\w*[.!?]*")


def quotable(text: str) -> str:
    """Print as it may stand in a quotation: with words for its marks, and with none that would close it."""
    text = with_crossings(text, "(crossed out: {}, end of crossing out)")
    text = _SOUNDS_LIKE_THE_END.sub('(the printed words "end", "of" and "text", and the print goes on)', text)
    return re.sub(r"(?<=[.!?:]),", "", _UNREAD.sub(f", {PART_UNREADABLE}, ", text)).strip(", ")


def with_crossings(text: str, template: str) -> str:
    return _CROSSED_OUT.sub(lambda found: template.format(found[0].replace(STRUCK, "")), text)


def doubted(text: str, figures: list[str]) -> str:
    """With a word of doubt before each word that holds one of the figures."""
    if not figures:
        return text
    any_of = "|".join(map(re.escape, figures))
    return re.sub(rf"(?<!\S)(?=\S*?(?<!\d)(?:{any_of})(?!\d))", "maybe ", text)


def runs_off(edges: tuple[Edge, ...]) -> str:
    if {"left", "right"} <= set(edges) or {"top", "bottom"} <= set(edges):
        return "The text does not fit in the view. Move the camera back."
    names, ways = (" and ".join(words) for words in zip(*(EDGES[edge] for edge in edges), strict=True))
    return f"The text runs off {names}. Move the camera {ways}."
