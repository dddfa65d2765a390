"""Turns what someone asks for into what can honestly be looked for, or refuses it."""

import re

from edgecap_runtime.alignment.aligner import PhraseError, words_of
from edgecap_runtime.judgement.wording import without_safety_claims
from edgecap_runtime.vocabulary import DANGLING_WORDS

NEGATIONS = "no|not|without"
_REFUSED = {
    NEGATIONS: "I can only look for what is there. Leave out what should be absent.",
    "or": "I can look for only one thing at a time. Make each a target of its own.",
    "two|three|four|five|six|[0-9]+": "I cannot count things, or look for a number. Look for the thing alone.",
    "stopped|stopping|stationary|parked|moving|driving|approaching|oncoming|coming|turning": (
        "I cannot tell whether something moves. Look for the thing alone."
    ),
    "stairs?|staircase|steps?|kerbs?|curbs?|holes?|potholes?|obstacles?": (
        "I cannot look for stairs, kerbs or obstacles. Use a cane or a guide dog for those."
    ),
}
_ENDS_PHRASE = rf"(?= (?:{'|'.join(sorted(DANGLING_WORDS))}|\w+ing)\b|$)"
_PEOPLE = {
    "person": "man|woman|lady|guy|gentleman|boy|girl|wife|husband|mother|father|son|daughter|brother|sister|friend",
    "people": "men|women|ladies|guys|boys|girls|friends",
}


def askable(phrase: str, gendered: bool) -> str:
    text = re.sub(r"^(?:where is|where are|wheres|is there|are there|find) ", "", " ".join(words_of(phrase)))
    if without_safety_claims(text) != text:
        raise PhraseError("I cannot tell a signal's colour, or whether a way is clear. Look for the thing alone.")
    for words, reason in _REFUSED.items():
        if re.search(rf"\b(?:{words})\b", text):
            raise PhraseError(reason)
    for neutral, words in () if gendered else _PEOPLE.items():
        text = re.sub(rf"\b(?:{words})\b{_ENDS_PHRASE}", neutral, text)
    # Whose it is cannot be seen, and "my cup, on your left" would claim to know.
    return re.sub(r"\b(?:my|our|your) (\w+)", lambda found: _indefinite(found[1]), text)


def _indefinite(word: str) -> str:
    return word if word.endswith("s") and word != "bus" else f"{'an' if word[0] in 'aeiou' else 'a'} {word}"
