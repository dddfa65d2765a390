"""How many of the words in photos of text are read."""

from collections import Counter
from pathlib import Path

import msgspec

from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.narration import Figures
from edgecap.progress import track
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en.print_messages import UNREADABLE
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.reading.ocr import TextReader


class _Label(msgspec.Struct):
    image: str
    words: list[str]


def reading_report(file: Path, images: Path | None, threads: int | None) -> Figures:
    """Whole words, in any order, without case and punctuation."""
    labels = read_json_lines(file, _Label)
    wanted = [Counter(tokenise(" ".join(label.words))) for label in labels]
    if not (total := sum(words.total() for words in wanted)):
        raise EdgecapError(f"{file} lists no words.", "Give each photo the words that it shows.")
    reader = TextReader(threads)
    right = 0
    said = 0
    for label, words in zip(track(labels, "Reading"), wanted, strict=True):
        text = " ".join(reader.read(read_photo((images or file.parent) / label.image)))
        found = Counter(tokenise(text.replace(UNREADABLE, " ")))
        right += (found & words).total()
        said += found.total()
    precision = 100 * right / said if said else None
    return {"photos": len(labels), "words": total, "words_read": 100 * right / total, "read_words_listed": precision}
