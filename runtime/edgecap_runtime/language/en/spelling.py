"""Articles, plurals and gender in a sentence that is put together from words."""

import re
import unicodedata
from collections.abc import Sequence

from edgecap_runtime.language.en.words import NEUTRAL, POSSESSIVES


def words_of(text: str) -> list[str]:
    """In lower case, with no accents or apostrophes, as the word lists have them."""
    letters = unicodedata.normalize("NFKD", text).lower()
    letters = re.sub("[\u0300-\u036f'\N{RIGHT SINGLE QUOTATION MARK}]", "", letters)
    return re.findall(r"[^\W_]+", letters)


def indefinite_article(next_word: str) -> str:
    """By its sound, as far as spelling shows that."""
    return "an" if re.match(r"[aei]|o(?!ne)|u(?!ni|s[beu]|t[ei]|r[ia]|k)|hour|honest", next_word) else "a"


def is_plural(noun: str) -> bool:
    return noun.endswith("s") and not noun.endswith(("ss", "us"))


def spell(words: Sequence[str], gendered: bool = False) -> str:
    """Word for word: "person" for a guessed gender, and "a" or "an" as the next word needs."""
    said = list(words) if gendered else [NEUTRAL.get(word, word) for word in words]
    return " ".join(
        indefinite_article(after) if word in ("a", "an") and after else word
        for word, after in zip(said, [*said[1:], ""], strict=False)
    )


def without_owner(words: Sequence[str]) -> list[str]:
    """With "a cup" for "my cup", and "keys" for "my keys"."""
    said = []
    for index, word in enumerate(words):
        rest = " ".join(words[index + 1 :])
        if word not in POSSESSIVES or not rest:
            said.append(word)
        elif not is_plural(re.split(" (?:of|with|on|in|and) ", rest)[0]):
            said.append(indefinite_article(rest))
    return said
