"""Reads the words on a taught thing."""

import re
import threading
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from edgecap_runtime.reading.boxes import thickness_of
from edgecap_runtime.reading.page import Line, Page
from edgecap_runtime.scene.held import Label
from edgecap_runtime.scene.own_things import Sample, ThingRecogniser, teach
from edgecap_runtime.scene.resemblance import evenly_spaced
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.scene.thing_words import Words

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import Captioner, View
    from edgecap_runtime.model.heads.windows import Window
    from edgecap_runtime.reading.ocr import TextReader

_MOST_READ = 5  # of a lesson's views
_LEAST_SIDE = 544  # in pixels. The detector misses small print in a smaller crop
_LONGEST_SIDE = 1280
_FIRM = 0.95  # the mean probability of a line's characters
_LARGE = 0.35  # of the height of the largest line. Smaller print holds dates and batches, which differ between packs
_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")
_WORDED = re.compile(r"[^\W\d_]{2}|\d ?[^\W\d_]|%")  # a bare figure may be a price, and a lone letter a speck


class OwnThings(ThingRecogniser):
    """It reads labels in its own process. The reader is loaded when one is first needed."""

    def __init__(self, captioner: "Captioner", store: ThingStore | None = None, threads: int | None = None) -> None:
        super().__init__(captioner, store)
        self._threads = threads
        self._reader: TextReader | None = None
        self._reading = threading.Lock()

    def teach(self, name: str, views: Sequence["View"]) -> str:
        told = teach(self.store, name, self.with_words([self.sample(view) for view in views]))
        self.refresh()
        return told

    def with_words(self, samples: Sequence[Sample]) -> list[Sample]:
        read = {index: self.words_on(label) for index, label in labels_to_read(samples).items()}
        return [each._replace(words=read.get(index, each.words)) for index, each in enumerate(samples)]

    def words_on(self, label: Label) -> Words:
        from edgecap_runtime.reading.ocr import TextReader

        with self._reading:
            self._reader = self._reader or TextReader(self._threads)
            return read_words(label, self._reader)


def labels_to_read(samples: Sequence[Sample]) -> dict[int, Label]:
    """By the position of their sample."""
    labels = [(index, each.label) for index, each in enumerate(samples) if each.label]
    return dict(labels[position] for position in evenly_spaced(len(labels), _MOST_READ))


def read_words(label: Label, reader: "TextReader") -> Words:
    pixels = label.pixels
    shorter, longer = sorted(pixels.shape[:2])
    scale = min(_LEAST_SIDE / shorter, _LONGEST_SIDE / longer)
    if scale > 1:
        pixels = np.asarray(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC), np.uint8)
    return words_in(reader.page(pixels), label.thing)


def words_in(page: Page, thing: "Window") -> Words:
    def is_on_thing(line: Line) -> bool:
        across, down = line.box.mean(axis=0) / page.size
        return bool(thing.left <= across <= thing.right and thing.top <= down <= thing.bottom)

    lines = [line for line in page.parts if line.score and _WORDED.search(line.text) and is_on_thing(line)]
    largest = max((thickness_of(line.box) for line in lines), default=0.0)
    main = [line for line in lines if line.score >= _FIRM and thickness_of(line.box) >= _LARGE * largest]
    return Words(_tokens(lines), _tokens(main))


def _tokens(lines: list[Line]) -> frozenset[str]:
    text = unicodedata.normalize("NFKD", " ".join(line.text for line in lines)).casefold().replace(",", ".")
    return frozenset(_TOKEN.findall("".join(each for each in text if not unicodedata.combining(each))))
