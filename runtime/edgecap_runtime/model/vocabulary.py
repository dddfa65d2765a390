"""Words and their ids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

START, END, UNKNOWN = 0, 1, 2
SPECIAL_TOKENS = ("<start>", "<end>", "<unk>")
MAX_WORDS = 15

# A caption that stops after one of these has stopped in mid-phrase.
DANGLING_WORDS = frozenset(
    """a an the and or but of on in at to with by for from into onto near next beside between under over
    above behind through across along against atop towards toward among during underneath is are was were
    be being has have had that which who while as its his her their some several very each another
    holding wearing carrying containing""".split()  # noqa: SIM905
)
# Words that nearly always lead to a noun.
QUALIFIERS = frozenset(
    """red green blue yellow white black brown grey gray pink purple silver colorful large small big little tall long
    young old wooden metal plastic grassy snowy sandy busy open empty two three four few many""".split()  # noqa: SIM905
)


def tokenise(caption: str) -> list[str]:
    """Lower-case runs of letters and digits. "Man's" stays one word, so that no lone "s" is spoken."""
    text = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", caption).lower())
    return re.findall(r"[^\W_]+", text)


def indefinite_article(next_word: str) -> str:
    """By its sound, as far as spelling shows that."""
    return "an" if re.match(r"[aei]|o(?!ne)|u(?!ni|s[eu]|t[ei]|r[ia]|k)|hour|honest", next_word) else "a"


def is_plural(noun: str) -> bool:
    return noun.endswith("s") and not noun.endswith(("ss", "us"))


class Vocabulary:
    def __init__(self, words: Sequence[str] = SPECIAL_TOKENS) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def extended(self, captions: Iterable[str], min_count: int) -> "Vocabulary":
        """Append the new words seen at least `min_count` times. Known words keep their ids."""
        counts = Counter(word for caption in captions for word in tokenise(caption))
        new = [word for word, count in counts.items() if count >= min_count and word not in self._ids]
        return Vocabulary(self.words + sorted(new, key=lambda word: (-counts[word], word)))

    def ids(self, text: str) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in tokenise(text)]

    def encode(self, caption: str) -> list[int]:
        """The ids to learn. A caption that had to be cut gets no END, which would teach stopping short."""
        ids = self.ids(caption)
        return [*ids, END] if len(ids) <= MAX_WORDS else ids[:MAX_WORDS]

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self.words[index] for index in ids)

    def can_end_after(self, word_id: int) -> bool:
        return word_id >= len(SPECIAL_TOKENS) and self.words[word_id] not in DANGLING_WORDS
