"""What is said around printed text."""

from typing import Literal

from edgecap_runtime.utterance import Utterance

READING = Utterance("status", "Reading.")
TEXT_SAYS, NO_TEXT = "The text says:", "I found no text."
END_OF_TEXT = Utterance("answer", "End of text.", resumed="End of text.")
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


def runs_off(edges: tuple[Edge, ...]) -> str:
    if {"left", "right"} <= set(edges) or {"top", "bottom"} <= set(edges):
        return "The text does not fit in the view. Move the camera back."
    names, ways = (" and ".join(words) for words in zip(*(EDGES[edge] for edge in edges), strict=True))
    return f"The text runs off {names}. Move the camera {ways}."
