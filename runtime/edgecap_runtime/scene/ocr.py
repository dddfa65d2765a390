"""Pixels in, lines of text out. As a program, it is the child process that reads for `edgecap run`."""

import ctypes
import functools
import importlib.util
import itertools
import math
import re
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime

from edgecap_runtime.camera.preprocess import Pixels, in_colour
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.messages import UNREADABLE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import default_threads
from edgecap_runtime.system.child import serve

_MODELS = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"
# Detection. The thresholds are PP-OCR's own.
_LEAST_SIDE, _LONGEST_SIDE, _STRIDE, _THINNEST = 320, 1600, 32, 3  # in pixels
_NARROWEST = 0.25
_TEXT_FROM, _BOX_FROM, _UNCLIP = 0.3, 0.5, 1.6
_MOST_BOXES = 500
# Recognition.
_LINE_HEIGHT, _LINE_PADDING, _WIDEST_LINE = 48, 16, 4800  # in pixels
_LEGIBLE, _SURE, _CERTAIN, _CLEAR_LEAD = 0.8, 0.95, 0.98, 0.05  # mean probabilities of a line's characters
_VOTERS = 3  # the longest boxes decide which way up the page is
_LINE_ASPECT = 1.5  # a stubbier box may hold one upright letter
# Smudges.
_SMUDGE_LINE = 16  # pixels to a line's height
_SMUDGE_INK, _PLAIN_PAPER = 0.5, 0.25  # of the mean ink in the lines
# Reading order.
_CORE = 0.5  # of a box's height. The detector's boxes are padded, so those of neighbouring lines overlap
_GUTTER, _PARAGRAPH_GAP = 0.5, 1.5  # in heights of a line
_COLUMN_WORDS = 3  # in a line. Shorter cells are a table or a price list, which is read row by row


class TextReader:
    """Runs PP-OCR's two models, a DB text detector (Liao et al. 2020) and a CTC recogniser, from RapidOCR's wheel.

    RapidOCR's own pipeline is not used: it drops doubtful lines in silence, and its classifier turns upright ones over.
    """

    def __init__(self, threads: int | None = None) -> None:
        self._detector, self._recogniser = (_open_model(name, threads) for name in _MODELS)
        characters = self._recogniser.get_modelmeta().custom_metadata_map["character"].splitlines()
        self._characters = ["", *characters, " "]  # the first is CTC's blank

    def read(self, frame: Pixels) -> list[str]:
        """The lines of text, in reading order. `UNREADABLE` stands for each stretch that could not be read."""
        pixels = _fitted(in_colour(frame))
        boxes = self._detect(pixels)
        texts, corners = self._read_boxes(pixels, boxes) if boxes else ([], [])
        # The C library would keep the freed activations, which come to more than the models themselves.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        smudges = _smudges(pixels, corners) if len(corners) > 1 else []
        lines = in_reading_order(texts + [UNREADABLE] * len(smudges), np.array(corners + smudges)) if texts else []
        return [re.sub(f"{UNREADABLE}( +{UNREADABLE})*", UNREADABLE, line).strip() for line in lines]

    def _detect(self, pixels: Pixels) -> list[Floats]:
        """Each box's corners, [4, 2], clockwise with a long side first. The longest box comes first."""
        scale = max(1, _LEAST_SIDE / min(pixels.shape[:2]))
        size = [max(1, round(side * scale / _STRIDE)) * _STRIDE for side in pixels.shape[1::-1]]
        probability = _run(self._detector, cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))[0]  # [height, width]
        mask = cv2.dilate((probability > _TEXT_FROM).astype(np.uint8), np.ones((2, 2), np.uint8))
        boxes, scales = [], np.divide(pixels.shape[1::-1], size)
        for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            centre, (width, height), angle = cv2.minAreaRect(contour)
            if min(width, height) >= _THINNEST and _mean_within(probability, contour) >= _BOX_FROM:
                margin = _UNCLIP * width * height / (width + height)  # the detector marks only a line's core
                corners = (cv2.boxPoints((centre, (width + margin, height + margin), angle)) * scales).astype(
                    np.float32
                )
                boxes.append(np.roll(corners, int(_aspect(corners) < 1), axis=0))
        return sorted(boxes, key=lambda box: -np.linalg.norm(box[1] - box[0]))[:_MOST_BOXES]

    def _read_boxes(self, pixels: Pixels, boxes: list[Floats]) -> tuple[list[str], list[Floats]]:
        """The texts, and their corners from the page's own top left: a wearer cannot tell which way up a packet is."""

        @functools.cache
        def recognise(index: int, turns: int) -> tuple[str, float]:
            return self._recognise(pixels, np.roll(boxes[index], turns, axis=0))

        def turns_to(index: int, direction: Floats) -> int:
            sides = np.roll(boxes[index], -1, axis=0) - boxes[index]
            return -int((sides @ direction / np.linalg.norm(sides, axis=1)).argmax()) % 4

        def legibility(direction: Floats) -> float:
            voters = range(min(len(boxes), _VOTERS))
            return float(np.mean([recognise(index, turns_to(index, direction))[1] for index in voters]))

        across = boxes[0][1] - boxes[0][0] if _aspect(boxes[0]) > _LINE_ASPECT else np.array([1, 0], np.float32)
        across = across * np.copysign(1, across[0])
        if legibility(across) < _CERTAIN and legibility(-across) > legibility(across) + _CLEAR_LEAD:
            across = -across
        texts, corners = [], []
        for index, box in enumerate(boxes):
            turns, is_line = turns_to(index, across), _aspect(box) > _LINE_ASPECT
            text, score = recognise(index, turns)
            if is_line and (score < _SURE or turns % 2):  # it may run another way than the rest, as on a packet's side
                other, other_score = max(recognise(index, 0), recognise(index, 2), key=lambda each: each[1])
                text, score = (other, other_score) if other_score > score + _CLEAR_LEAD else (text, score)
            if score < _LEGIBLE:
                text = UNREADABLE if is_line else ""  # a doubtful blob is more often a bolt or a logo than a letter
            if text:
                texts.append(text)
                corners.append(np.roll(box, turns, axis=0))
        return (texts, corners) if any(each.isalnum() or each == UNREADABLE for each in "".join(texts)) else ([], [])

    def _recognise(self, pixels: Pixels, box: Floats) -> tuple[str, float]:
        """Greedy CTC decoding: the text, and the mean probability of its characters."""
        width, height = (max(1, round(float(np.linalg.norm(box[side] - box[0])))) for side in (1, 3))
        straighten = cv2.getAffineTransform(box[:3], np.array([(0, 0), (width, 0), (width, height)], np.float32))
        line = cv2.warpAffine(pixels, straighten, (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        line = cv2.resize(line, (int(np.clip(_LINE_HEIGHT * width / height, 16, _WIDEST_LINE)), _LINE_HEIGHT))
        line = cv2.copyMakeBorder(line, 0, 0, 0, _LINE_PADDING, cv2.BORDER_CONSTANT, value=(128, 128, 128))
        probabilities = _run(self._recogniser, line)  # [steps, characters]
        best = probabilities.argmax(axis=1)
        (steps,) = np.nonzero((best != 0) & (np.diff(best, prepend=0) != 0))
        text = "".join(
            self._characters[best[step]] + f" {UNREADABLE} " * is_skipped
            for step, is_skipped in zip(steps, _skips_ink(line, steps / len(best)), strict=True)
        )
        # A control character would be a command to a terminal, or to espeak.
        text = " ".join("".join(each if each.isprintable() else " " for each in text).split())
        return text, float(probabilities[steps, best[steps]].mean()) if text else 0.0


def _smudges(pixels: Pixels, boxes: list[Floats]) -> list[Floats]:
    """Boxes around ink among the lines that the detector passed over, as it does a blurred word or line."""
    across = (boxes[0][1] - boxes[0][0]) / np.linalg.norm(boxes[0][1] - boxes[0][0])
    height = float(np.median([np.linalg.norm(box[3] - box[0]) for box in boxes]))
    # The block of text is drawn upright, with a margin, and so small that print looks as a smudge does.
    to_page = np.array([across, (-across[1], across[0])]) * _SMUDGE_LINE / height
    lines = np.array(boxes) @ to_page.T
    origin = lines.min(axis=(0, 1)) - 2 * _SMUDGE_LINE
    size = np.ceil(lines.max(axis=(0, 1)) - origin + 2 * _SMUDGE_LINE).astype(int)
    grey = cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), (math.ceil(3 * height / _SMUDGE_LINE),) * 2)
    grey = cv2.warpAffine(grey, np.column_stack([to_page, -origin]), size.tolist(), borderMode=cv2.BORDER_REPLICATE)
    in_lines = np.zeros_like(grey)
    for line in lines:
        cv2.fillConvexPoly(in_lines, (line - origin).round().astype(np.int32), (1,))
    is_dark = grey[in_lines > 0].mean() < np.median(grey[in_lines == 0])
    window = np.ones((2 * _SMUDGE_LINE + 1,) * 2, np.uint8)
    ink = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT if is_dark else cv2.MORPH_TOPHAT, window).astype(np.float32)
    ink /= ink[in_lines > 0].mean() or 1
    if np.percentile(ink[in_lines == 0], 75) > _PLAIN_PAPER:  # among pictures, anything might be a smudge
        return []
    mask = ((ink > _SMUDGE_INK) & (in_lines == 0)).astype(np.uint8)
    found = []
    for contour in cv2.findContours(
        cv2.erode(mask, np.ones((3, 3), np.uint8)), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )[0]:
        left, top, wide, high = cv2.boundingRect(contour)
        is_inside = top > 0 and top + high < size[1] and wide < size[0] - 2 * _SMUDGE_LINE
        is_word_shaped = _SMUDGE_LINE / 3 < high < _SMUDGE_LINE * 1.25 and wide > max(high, _SMUDGE_LINE / 2)
        if is_inside and is_word_shaped:  # not a rule, a border or a logo
            corners = np.array([(0, 0), (wide, 0), (wide, high), (0, high)]) + origin + (left, top)
            found.append((corners @ np.linalg.inv(to_page).T).astype(np.float32))
    return found[:_MOST_BOXES]


def _skips_ink(line: np.ndarray, places: np.ndarray) -> list[bool]:
    """Whether unread ink follows each character. `places` are shares of the line's width."""
    grey = cv2.cvtColor(line, cv2.COLOR_BGR2GRAY)[:, :-_LINE_PADDING]
    ink = np.abs(grey[_LINE_HEIGHT // 3 : -_LINE_HEIGHT // 3] - np.median(grey[[0, -1]])).mean(axis=0)  # [width]
    columns, half = (places * line.shape[1]).astype(int), _LINE_HEIGHT // 2
    gaps = [ink[left + half : max(0, right - half)] for left, right in itertools.pairwise([*columns, len(ink)])]
    return [bool((gap > _SMUDGE_INK * ink.mean()).sum() > half) for gap in gaps]


def _open_model(name: str, threads: int | None) -> onnxruntime.InferenceSession:
    package = importlib.util.find_spec("rapidocr")  # found, not imported
    if not package or not package.origin or not (path := Path(package.origin).parent / "models" / name).is_file():
        raise EdgecapError(f"Reading needs RapidOCR's {name}.", "Install it: pip install --no-deps 'rapidocr==3.10.*'")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or default_threads(), 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Inputs have all sizes. An arena would stay as large as the largest, and a plan would be kept for each.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _run(model: onnxruntime.InferenceSession, pixels: np.ndarray) -> Floats:
    batch = pixels.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 127.5 - 1
    return model.run(None, {model.get_inputs()[0].name: batch})[0][0]


def _aspect(box: Floats) -> float:
    return float(np.linalg.norm(box[1] - box[0]) / np.linalg.norm(box[3] - box[0]))


def _mean_within(values: Floats, contour: np.ndarray) -> float:
    left, top, width, height = cv2.boundingRect(contour)
    inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [contour], (1,), offset=(-left, -top))
    return cv2.mean(values[top : top + height, left : left + width], inside)[0]


def _fitted(frame: Pixels) -> Pixels:
    """The detector enlarges a photo until its shorter side will do, so a thin strip is padded first."""
    if (shrink := _LONGEST_SIDE / max(frame.shape[:2])) < 1:
        size = [max(1, round(side * shrink)) for side in frame.shape[1::-1]]
        frame = np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_AREA), np.uint8)
    below, beside = (max(0, round(max(frame.shape[:2]) * _NARROWEST) - side) for side in frame.shape[:2])
    colour = cv2.mean(frame)
    return np.asarray(cv2.copyMakeBorder(frame, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=colour), np.uint8)


class _Box(NamedTuple):
    text: str
    left: float
    right: float
    top: float
    bottom: float


def in_reading_order(texts: Sequence[str], corners: Floats) -> list[str]:
    """The lines of text. `corners` is [boxes, 4, 2]: x and y, clockwise from the top left."""
    across = (corners[:, 1] - corners[:, 0]).sum(axis=0)  # the slant of the page; long boxes count for more
    across = across / (np.linalg.norm(across) or 1)
    xs, ys = corners @ across, corners @ np.array([-across[1], across[0]])
    middles, cores = ys.mean(axis=1), _CORE * np.linalg.norm(corners[:, 3] - corners[:, 0], axis=1) / 2
    boxes = list(map(_Box, texts, xs.min(axis=1), xs.max(axis=1), middles - cores, middles + cores))
    return _lines(boxes, float(np.median(cores)) * 2 / _CORE)


def _lines(boxes: list[_Box], height: float) -> list[str]:
    rows = _split(boxes, "top", "bottom", 0)
    if len(rows) == 1:
        return [" ".join(box.text for box in sorted(boxes, key=lambda box: box.left))]
    columns = _split(boxes, "left", "right", _GUTTER * height)
    if len(columns) > 1 and all(map(_is_prose, columns)):
        parts = columns
    elif len(blocks := _split(boxes, "top", "bottom", _PARAGRAPH_GAP * height)) > 1:
        parts = blocks
    else:  # a heading over columns hides their gutter, so look again below it
        return _lines(rows[0], height) + _lines([box for row in rows[1:] for box in row], height)
    return [line for part in parts for line in _lines(part, height)]


def _is_prose(column: list[_Box]) -> bool:
    return len(column) > 1 and sum(len(box.text.split()) for box in column) >= _COLUMN_WORDS * len(column)


def _split(boxes: list[_Box], start: str, end: str, gap: float) -> list[list[_Box]]:
    groups: list[list[_Box]] = []
    reach = -np.inf
    for box in sorted(boxes, key=lambda box: getattr(box, start)):
        if getattr(box, start) > reach + gap:
            groups.append([])
        groups[-1].append(box)
        reach = max(reach, getattr(box, end))
    return groups


if __name__ == "__main__":
    serve(lambda threads: nullcontext(TextReader(threads).read))
