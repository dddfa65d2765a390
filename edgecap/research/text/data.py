"""Pairs of words and of sentences that people have rated."""

import math
import random
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec
import numpy as np

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.json_lines import read_json_lines
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import read_text

T = TypeVar("T")
_LINES_ABOVE = 3  # a title and a header
_HEADING = re.compile(r"score|label|rating|sim|mean|level|human|gold|value", re.IGNORECASE)


def read_table(path: Path, parse: Callable[[str], T], columns: str) -> list[T]:
    """`parse` raises ValueError or IndexError for a line that is no row."""

    def refusal(number: int) -> EdgecapError:
        return EdgecapError(f"Line {number} of {path} cannot be used.", f"Each must hold {columns}.")

    rows: list[T] = []
    above: dict[int, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip(" \t,;"):
            continue
        try:
            rows.append(parse(line.strip()))
        except (ValueError, IndexError):
            above[number] = line
            if rows or len(above) > _LINES_ABOVE:
                raise refusal(number) from None
        else:
            separator = next((each for each in "\t;," if each in line), " ")
            while above:  # a line with a row's shape and no heading is a broken row, not a title
                earlier, text = above.popitem()
                is_shaped_alike = text.count(separator) == line.count(separator) and text.strip(f" {separator}").count(
                    separator
                )
                if is_shaped_alike and not _HEADING.search(text):
                    raise refusal(earlier)
    if not rows:
        raise EdgecapError(f"{path} has no rows.", f"Each line must hold {columns}.")
    return rows


Kind = Literal["quora", "wikiqa", "cefr", "sts"]
Split = Literal["train", "dev", "test"]
_PAIRS_A_SENTENCE = 2


class Pair(NamedTuple):
    first: str
    second: str
    label: float


Group = tuple[Pair, ...]  # a question's candidate answers, or one pair


class _QuoraPair(msgspec.Struct):
    question1: str
    question2: str
    is_duplicate: Literal[0, 1]


def read_word_pairs(path: Path) -> list[Pair]:
    def parse(line: str) -> Pair:
        first, second, score = re.split(r"[\s,;]+", line.lower().replace('"', ""), maxsplit=2)
        return Pair(first, second, _number(score))

    return read_table(path, parse, "two words and a score")


def read_sentence_pairs(kind: Kind, folder: Path, split: Split) -> list[Group]:
    if not folder.is_dir():
        raise EdgecapError(f"{folder} is not a folder.", f"Name the one that holds the {kind} files.")
    if not (groups := _READERS[kind](folder, split)):
        raise EdgecapError(f"{folder} has too few {kind} pairs for a {split} split.", "Add more.")
    return groups


def flattened(groups: Sequence[Group]) -> list[Pair]:
    return [pair for group in groups for pair in group]


def caption_pairs(photos: Sequence[CaptionedPhoto]) -> list[Pair]:
    """Each caption with the next of its own photo, labelled 1, and with one of another photo, labelled 0."""
    usable = [photo.captions for photo in photos if len(photo.captions) > 1]
    draw = np.random.default_rng(0)
    if len(usable) < 2:
        raise EdgecapError("This needs at least 2 photos with 2 captions each.", "Name a larger set.")
    pairs = []
    for index, captions in enumerate(usable):
        for number, caption in enumerate(captions):
            others = usable[(index + draw.integers(1, len(usable))) % len(usable)]
            pairs += [Pair(caption, captions[number - 1], 1), Pair(caption, others[number % len(others)], 0)]
    return pairs


def _number(text: str) -> float:
    if not math.isfinite(value := float(text.strip('" ').replace(",", "."))):
        raise ValueError(text)
    return value


def _files(folder: Path, pattern: str) -> list[Path]:
    if not (files := sorted(folder.glob(pattern))):
        raise EdgecapError(f"{folder} has no file like {pattern}.", "Check `kind`, and the folder.")
    return files


def _quora(folder: Path, split: Split) -> list[Group]:
    """A fifth for the test and a tenth for choosing, by a hash of the pair, so that the file's order plays no part."""

    def split_of(row: _QuoraPair) -> Split:
        tenth = zlib.crc32("\n".join(sorted((row.question1, row.question2))).encode()) % 10
        return "test" if tenth < 2 else "dev" if tenth == 2 else "train"

    rows = [row for file in _files(folder, "*.jsonl") for row in read_json_lines(file, _QuoraPair)]
    return [(Pair(row.question1, row.question2, row.is_duplicate),) for row in rows if split_of(row) == split]


def _wikiqa(folder: Path, split: Split) -> list[Group]:
    """Only questions that have a right answer, as is usual."""

    def parse(line: str) -> tuple[str, Pair]:
        question_id, question, *_, sentence, label = line.split("\t")
        if not question or not sentence:
            raise ValueError(line)
        return question_id, Pair(question, sentence, _number(label))

    questions: dict[str, list[Pair]] = {}
    for file in _files(folder, f"*{split}*.tsv"):
        for question_id, pair in read_table(file, parse, "an id, a question, a sentence and a label, between tabs"):
            questions.setdefault(question_id, []).append(pair)
    return [tuple(pairs) for pairs in questions.values() if any(pair.label for pair in pairs)]


def _cefr(folder: Path, split: Split) -> list[Group]:
    """Sentences of one split, paired by a fixed draw. The label is the gap between their mean levels."""

    def parse(line: str) -> tuple[str, float]:
        sentence, one, other = line.split("\t")
        return sentence, (_number(one) + _number(other)) / 2

    files = _files(folder, f"*_{split}.txt")
    draw = random.Random(split)
    rows = sorted(row for file in files for row in read_table(file, parse, "a sentence and two levels, between tabs"))
    drawn = [(row, draw.choice(rows)) for row in rows * _PAIRS_A_SENTENCE]
    return [(Pair(one[0], other[0], abs(one[1] - other[1])),) for one, other in drawn if one != other]


def _sts(folder: Path, split: Split) -> list[Group]:
    def parse(line: str) -> Group:
        score, first, second = line.split("\t")[4:7]
        return (Pair(first, second, _number(score)),)

    columns = "four fields, a score and two sentences, between tabs"
    return [group for file in _files(folder, f"sts-{split}.csv") for group in read_table(file, parse, columns)]


_READERS: dict[Kind, Callable[[Path, Split], list[Group]]] = {
    "quora": _quora,
    "wikiqa": _wikiqa,
    "cefr": _cefr,
    "sts": _sts,
}
