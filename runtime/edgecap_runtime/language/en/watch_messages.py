"""How the wearer asks the device to keep looking for a barcode or a fact, and what they hear meanwhile."""

import re

from edgecap_runtime.utterance import Tone, Utterance

NEAR = Utterance("status", "", tone=Tone(1760, 0.05, loudness=0.6))
NO_LONGER_LOOKING = Utterance("status", "I have stopped looking.")
_SEARCH = re.compile(
    r"\b(?:find(?! out)|locate|where(?: is| are|\Ws) the|(?:look|search|hunt|scan|watch)(?:ing)?(?: out)? for)\b",
    re.IGNORECASE,
)


def asks_to_search(words: str) -> bool:
    """As in "find the date". A plain question asks for one look."""
    return bool(_SEARCH.search(words))


def looking_for(sought: str) -> Utterance:
    return Utterance("status", f"Looking for {sought}. Turn it slowly.")


def still_looking(sought: str, advice: str) -> Utterance:
    return Utterance("status", f"Still looking for {sought}. {advice}".strip())
