"""Words and their ids."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from edgecap_runtime.language.en.words import DANGLING_WORDS

START = 0
END = 1
UNKNOWN = 2
SPECIAL_TOKENS = ("<start>", "<end>", "<unk>")
MAX_WORDS = 15
MAX_CHARACTERS = 60  # the limit in its place for a model whose tokens are characters
# Scripts with no spaces between words, in which a token is a character with its marks: Thai, Lao, Tibetan, Myanmar,
# Khmer, the Tai scripts, Balinese, Javanese, kana, Bopomofo, Yi and Han.
_UNSPACED = (
    "[\u0e00-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df\u3005-\u3007\u3040-\u312f"
    "\u31f0-\u31ff\ua000-\ua48f\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
)
_SPACE_BESIDE_UNSPACED = re.compile(f"(?<={_UNSPACED}) | (?={_UNSPACED})")
_TSHEG = "\u0f0b"  # ends a Tibetan syllable


def tokenise(caption: str) -> list[str]:
    """Lower-case words, or characters in a script with no spaces. "Man's" is one word, so no lone "s" is spoken."""
    if caption.isascii():
        return re.findall("[a-z0-9]+", caption.lower().replace("'", ""))
    # NFKC would split Thai and Lao letters that are written as one.
    text = re.sub("[^\u0e00-\u0eff]+", lambda run: unicodedata.normalize("NFKC", run[0]), caption)
    text = text.lower().replace("i\u0307", "i").replace("\u2019", "'")  # the first is from a Turkish dotted capital
    text = re.sub("(?<![\u0400-\u05ff])'|'(?![\u0400-\u05ff])", "", text)  # in Ukrainian and Hebrew it is spelling
    return _token_pattern().findall(text)


def space_characters(text: str) -> str:
    """For tools that split on spaces. Text in a script that has them is left as it is."""
    return " ".join(tokenise(text)) if re.search(_UNSPACED, text) else text


@functools.cache
def _token_pattern() -> re.Pattern[str]:
    r"""Python's \w leaves out combining marks, which are most of the vowels of India and South-East Asia."""
    points = (chr(point) for point in range(0x300, 0x1F000) if not 0xFE00 <= point <= 0xFE0F)  # those select emoji
    marks = "".join(each for each in points if unicodedata.category(each) in ("Mn", "Mc")) + _TSHEG
    letter = rf"(?!{_UNSPACED})[^\W_][{marks}]*"
    joiner = "(?<=[\u0400-\u0dff])['\u200c\u200d]"  # inside a word: Persian and Sinhala have invisible ones
    return re.compile(rf"{letter}(?:(?:{joiner})?{letter})*|[^\W_][{marks}]*")


class Vocabulary:
    def __init__(self, words: Sequence[str] = SPECIAL_TOKENS) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(self.words)}
        has_characters = sum(not word.isascii() and bool(re.match(_UNSPACED, word)) for word in self.words) >= 10
        self.max_tokens = MAX_CHARACTERS if has_characters else MAX_WORDS  # of a caption. A stray sign is no script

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
        return [*ids, END] if len(ids) <= self.max_tokens else ids[: self.max_tokens]

    def decode(self, ids: Iterable[int]) -> str:
        return _SPACE_BESIDE_UNSPACED.sub("", " ".join(self.words[index] for index in ids))

    def can_end_after(self, word_id: int) -> bool:
        return word_id >= len(SPECIAL_TOKENS) and self.words[word_id] not in DANGLING_WORDS
