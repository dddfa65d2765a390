"""What is said of a move within a reading."""

import re
from collections.abc import Sequence

from edgecap_runtime.language.en.grammar import plain
from edgecap_runtime.utterance import Utterance

NOTHING_READ = 'I have read nothing in the last two minutes. Say "read this" first.'
WORD_NEEDED = "That needs a word, as in: find the word total."
FROM_THE_PAGE = "From what I read before."
_ASKS_TO_SPELL = frozenset(
    """spell spelt spelled spelling letter letters by it its that this these those them the a last first word words name
    out again how do does you i is are was what of for me to one part bit line sentence give say tell read
    """.split()  # noqa: SIM905
)
_SIGNS = {".": "dot", "-": "dash", "'": "apostrophe", "@": "at", "/": "slash", "_": "underscore", ":": "colon"}


def not_found(phrase: str) -> str:
    """It may be on another side, misread or printed by another name, so this never says that it is absent."""
    return f'I did not find "{phrase}" in what I read. I can miss words, so I cannot tell whether it is there.'


def in_mid_sentence(passage: str) -> str:
    return f"Part way through a sentence, the text says: {passage}"


def words_in(text: str) -> list[str]:
    return re.findall(r"\w+(?:[.'@/:-]\w+)*", text)


def words_to_spell(request: str) -> list[str]:
    return [word for word in plain(request).split() if word not in _ASKS_TO_SPELL]


def spelled(words: Sequence[str]) -> list[Utterance]:
    """A word an utterance, so that a long passage starts at once. The commas make each letter a letter's name."""
    letters = (", ".join(_SIGNS.get(each, each.upper()) for each in word) for word in words)
    return [Utterance("answer", f"{word}: {each}.") for word, each in zip(words, letters, strict=True)]
