"""Pixels in, lines of text out. As a program, it is the child process that reads for `edgecap run`."""

from collections.abc import Sequence
from contextlib import nullcontext
from importlib.resources import files
from typing import NamedTuple

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import default_threads
from edgecap_runtime.system.child import serve

_CORE = 0.5  # of a box's height. The detector's boxes are padded, so those of neighbouring lines overlap
_GUTTER, _PARAGRAPH_GAP = 0.5, 1.5  # in heights of a line
_COLUMN_WORDS = 3  # in a line. Shorter cells are a table or a price list, which is read row by row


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


# Named, so that RapidOCR never downloads one.
_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}
_LONGEST_SIDE, _NARROWEST = 1600, 0.25
_LEAST_SCORE = 0.6
_MOST_BOXES = 500
_VOTERS, _SIDEWAYS, _CLEAR_LEAD = 3, 1.5, 0.1


class TextReader:
    def __init__(self, threads: int | None = None) -> None:
        try:
            from rapidocr import RapidOCR
        except ImportError as error:
            raise EdgecapError(f"Reading needs RapidOCR ({error}).", "Install edgecap again.") from None
        paths = {f"{part}.model_path": files("rapidocr") / "models" / name for part, name in _MODELS.items()}
        if missing := [path.name for path in paths.values() if not path.is_file()]:
            raise EdgecapError(f"RapidOCR has no {missing[0]}.", "Install it again: pip install 'rapidocr==3.10.*'")
        self._engine = RapidOCR(
            params={
                **{key: str(path) for key, path in paths.items()},
                "Global.log_level": "critical",
                "Global.text_score": _LEAST_SCORE,
                "Det.max_candidates": _MOST_BOXES,
                "Det.limit_side_len": 320,  # it would enlarge smaller photos to 736
                "EngineConfig.onnxruntime.intra_op_num_threads": threads or default_threads(),
            }
        )

    def read(self, frame: Pixels) -> list[str]:
        pixels = _fitted(frame)
        found = self._engine(pixels, use_det=True, use_cls=True, use_rec=True)
        texts = [_printable(text) for text in getattr(found, "txts", None) or ()]
        kept = [index for index, text in enumerate(texts) if any(map(str.isalnum, text))]
        if not kept:
            return []
        kept.sort(key=lambda index: -len(texts[index]))
        return in_reading_order([texts[index] for index in kept], self._upright(found.boxes[kept], pixels))

    def _upright(self, corners: Floats, pixels: Pixels) -> Floats:
        """Each box's corners from the text's own top left: a wearer cannot tell which way up a packet is.

        The longest boxes come first, and decide.
        """
        across, down = (np.linalg.norm(corners[:_VOTERS, side] - corners[:_VOTERS, 0], axis=1).sum() for side in (1, 3))
        corners = np.roll(corners, -int(down > _SIDEWAYS * across), axis=1)
        lead = 0.0
        for box in corners[:_VOTERS]:
            width = min(max(round(48 * np.linalg.norm(box[1] - box[0]) / np.linalg.norm(box[3] - box[0])), 48), 960)
            straight = np.array([(0, 0), (width, 0), (width, 48), (0, 48)], np.float32)
            line = cv2.warpPerspective(
                pixels, cv2.getPerspectiveTransform(box.astype(np.float32), straight), (width, 48)
            )
            as_is, turned = (self._legibility(each) for each in (line, cv2.rotate(line, cv2.ROTATE_180)))
            lead += turned - as_is
        return np.roll(corners, 2 * int(lead > _CLEAR_LEAD), axis=1)

    def _legibility(self, line: np.ndarray) -> float:
        found = self._engine(line, use_det=False, use_cls=False, use_rec=True)
        return float(found.scores[0]) if getattr(found, "txts", None) else 0.0


def _printable(text: str) -> str:
    """A control character would be a command to a terminal, or to espeak."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _fitted(frame: Pixels) -> Pixels:
    """The detector enlarges a photo until its shorter side will do, so a thin strip is padded first."""
    if (shrink := _LONGEST_SIDE / max(frame.shape[:2])) < 1:
        size = [max(1, round(side * shrink)) for side in frame.shape[1::-1]]
        frame = np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_AREA), np.uint8)
    below, beside = (max(0, round(max(frame.shape[:2]) * _NARROWEST) - side) for side in frame.shape[:2])
    colour = cv2.mean(frame)
    return np.asarray(cv2.copyMakeBorder(frame, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=colour), np.uint8)


if __name__ == "__main__":
    serve(lambda threads: nullcontext(TextReader(threads).read))
