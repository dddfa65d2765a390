"""Barcodes and QR codes in a view, by zxing-cpp.

A product's barcode has one check digit, which passes one misreading in ten. So it is given only if separate bands of
its bars agree, and each fits its grey levels. The other kinds correct or detect their own errors.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, cast

import cv2
import numpy as np
import zxingcpp
from zxingcpp import Barcode, BarcodeFormat, BarcodeFormats, Binarizer, ContentType

from edgecap_runtime.camera.preprocess import Pixels, in_colour
from edgecap_runtime.reading import gtin
from edgecap_runtime.reading.bar_fit import fits, modules_of
from edgecap_runtime.reading.bars import Bars, cut_out, find_bars
from edgecap_runtime.reading.code import Code, Scan, Symbology

_LONGEST_SIDE = 4096  # pixels. A larger photo is halved
_LINEAR = BarcodeFormats([BarcodeFormat.EANUPC, BarcodeFormat.Code128])
# Micro QR is left out: it has so little to check that textures pass for it.
_SQUARE = BarcodeFormats([BarcodeFormat.QRCodeModel2, BarcodeFormat.QRCodeModel1])
_DATA_MATRIX = BarcodeFormats(BarcodeFormat.DataMatrix)
_LEAST_VOTES = 2
_LEAST_VOTES_IF_SHORT = 3  # eight digits have fewer bars to go wrong
_LEAD = 4  # how many times a rival's votes a reading needs
_ENLARGED_SIDE = 1600  # pixels, up to which a QR code is enlarged for another try
_MOST_RETRIES = 3
_GTIN_FIELD = re.compile(r"\(01\)(\d{14})")  # in a GS1 code, such as the Data Matrix on a medicine


class _Reading(NamedTuple):
    """What a code says, wherever it is."""

    symbology: Symbology
    text: str
    gtin: str = ""


def scan(frame: Pixels) -> Scan:
    """The codes that can be read, with the one nearest to the middle first."""
    grey = cv2.cvtColor(in_colour(frame), cv2.COLOR_BGR2GRAY)
    while max(grey.shape) > _LONGEST_SIDE and min(grey.shape) > 1:
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    barcodes, bar_boxes = _scan_bars(grey)
    squares, square_boxes = _scan_squares(grey, try_harder=not barcodes)
    found = sorted(barcodes + squares, key=lambda code: float(np.hypot(code.centre[0] - 0.5, code.centre[1] - 0.5)))
    distinct: dict[str, Code] = {}
    for code in found:
        distinct.setdefault(code.gtin or code.text, code)
    widths = [float(np.linalg.norm(box[1] - box[0])) for box in bar_boxes + square_boxes]
    extent = max(widths, default=0.0) / max(grey.shape)
    return Scan(tuple(distinct.values()), near=bool(widths) and not distinct, extent=extent)


def _scan_bars(grey: np.ndarray) -> tuple[list[Code], list[np.ndarray]]:
    """The barcodes that were read, and the corners of all that look like one."""
    # zxing's own search can second a reading, and finds codes that are too small for ours.
    sightings = zxingcpp.read_barcodes(grey, _LINEAR, try_invert=False)
    tallies = [(bars, _votes(bars)) for bars in find_bars(grey)]
    for sighting in sightings:
        if not (reading := _reading(sighting)):
            continue
        corners = _corners(sighting)
        here = [votes for bars, votes in tallies if _holds(bars, corners.mean(axis=0))]
        if not any(votes[reading] for votes in here):
            across = corners[1] - corners[0]
            bars = cut_out(grey, corners, float(np.arctan2(across[1], across[0])), padding=3)
            tallies.append((bars, _votes(bars)))
            here.append(tallies[-1][1])
        for votes in here:
            if votes[reading]:
                votes[reading] += 1
    codes = []
    for bars, votes in tallies:
        rivals = [other for patch, other in tallies if _holds(patch, bars.box.mean(axis=0))]
        if winner := _winner(votes, rivals):
            codes.append(_located(winner, bars.box, grey))
    boxes = [bars.box for bars, votes in tallies if votes or bars.look_like_a_barcode()]
    return codes, boxes + [_corners(sighting) for sighting in sightings]


def _votes(bars: Bars) -> Counter[_Reading]:
    """One from each band, however many of its renderings were read: they share their pixels, and so their mistakes."""
    votes: Counter[_Reading] = Counter()
    for lines, profile in zip(bars.scan_lines(), bars.profiles, strict=True):
        rows = np.repeat(lines, 2, axis=0)  # zxing wants two rows that agree, and scans every row of so low a picture
        results = zxingcpp.read_barcodes(
            rows, _LINEAR, try_rotate=False, try_downscale=False, try_invert=False, binarizer=Binarizer.BoolCast
        )
        readings = set()
        for result in results:
            reading = _reading(result)
            if reading and _is_borne_out(reading, result, rows, profile):
                readings.add(reading)
        votes.update(readings)
    return votes


def _is_borne_out(reading: _Reading, result: Barcode, rows: np.ndarray, profile: np.ndarray) -> bool:
    if reading.symbology == "Code 128":  # its check character passes only one misreading in 103
        return True
    start = result.position.top_left
    end = result.position.top_right
    return fits(modules_of(reading.text, reading.symbology), rows[start.y], profile, start.x, end.x)


def _winner(votes: Counter[_Reading], rivals: list[Counter[_Reading]]) -> _Reading | None:
    if not votes:
        return None
    reading, count = votes.most_common(1)[0]
    against = max((other for tally in [votes, *rivals] for each, other in tally.items() if each != reading), default=0)
    least = _LEAST_VOTES_IF_SHORT if len(reading.text) <= 8 else _LEAST_VOTES
    return reading if count >= max(least, _LEAD * against) else None


def _scan_squares(grey: np.ndarray, try_harder: bool) -> tuple[list[Code], list[np.ndarray]]:
    """The QR and Data Matrix codes that were read, and the corners of all that were seen."""
    results = zxingcpp.read_barcodes(grey, _SQUARE, return_errors=True)
    results += zxingcpp.read_barcodes(grey, _DATA_MATRIX, try_invert=False)
    codes = [_located(reading, _corners(result), grey) for result in results if (reading := _reading(result))]
    unread = [_corners(result) for result in results if not result.valid]
    boxes = [_corners(result) for result in results]
    regions = [_around(corners, grey) for corners in unread[:_MOST_RETRIES]]
    if try_harder and not codes:
        regions.append((0, 0, grey.shape[1], grey.shape[0]))
    for left, top, right, bottom in regions:
        for result, scale in _second_tries(grey[top:bottom, left:right]):
            if reading := _reading(result):
                boxes.append(_corners(result) / scale + (left, top))
                codes.append(_located(reading, boxes[-1], grey))
    return codes, boxes


def _second_tries(grey: np.ndarray) -> Iterator[tuple[Barcode, float]]:
    """Sharpened and enlarged, for a small or blurred code; then with one threshold, for one with a picture in it."""
    if not grey.size:
        return
    sharp = cv2.addWeighted(grey, 2.5, cv2.GaussianBlur(grey, (7, 7), 1.5), -1.5, 0)
    scale = 2 if 2 * max(grey.shape) <= _ENLARGED_SIDE else 1
    enlarged = cv2.resize(sharp, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    for result in zxingcpp.read_barcodes(enlarged, _SQUARE, try_invert=False):
        yield result, scale
    for result in zxingcpp.read_barcodes(grey, _SQUARE, try_invert=False, binarizer=Binarizer.GlobalHistogram):
        yield result, 1


def _reading(result: Barcode) -> _Reading | None:
    if not result.valid:
        return None
    text = result.text
    if result.format == BarcodeFormat.UPCE:
        printed = cast(dict[str, str], result.extra)["UPCE"]
        # Only those that start with 0 are issued. The others are what the left half of an EAN-13 looks like.
        return _Reading("UPC-E", printed, gtin.from_upc_e(printed)) if printed.startswith("0") else None
    if result.format == BarcodeFormat.EAN8:
        return _Reading("EAN-8", text, gtin.canonical(text))
    if result.symbology == BarcodeFormat.EANUPC:
        number = gtin.canonical(text)
        return _Reading("UPC-A", number[1:], number) if number.startswith("0") else _Reading("EAN-13", number, number)
    symbology: Symbology = "QR Code"
    if result.format == BarcodeFormat.DataMatrix:
        symbology = "Data Matrix"
    elif result.format == BarcodeFormat.Code128:
        symbology = "Code 128"
    if result.content_type == ContentType.Binary:
        return _Reading(symbology, "")
    field = _GTIN_FIELD.match(text) if result.content_type == ContentType.GS1 else None
    return _Reading(symbology, text, gtin.canonical(field[1]) if field else "")


def _corners(result: Barcode) -> np.ndarray:
    place = result.position
    corners = place.top_left, place.top_right, place.bottom_right, place.bottom_left
    return np.array([(corner.x, corner.y) for corner in corners], np.float64)


def _holds(bars: Bars, point: np.ndarray) -> bool:
    return cv2.pointPolygonTest(bars.box.astype(np.float32), point.tolist(), False) >= 0


def _around(corners: np.ndarray, grey: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, with room for the code's margin."""
    room = np.ptp(corners, axis=0).max() / 3
    left, top = np.clip(corners.min(axis=0) - room, 0, grey.shape[::-1]).astype(int)
    right, bottom = np.clip(corners.max(axis=0) + room, 0, grey.shape[::-1]).astype(int)
    return left, top, right, bottom


def _located(reading: _Reading, corners: np.ndarray, grey: np.ndarray) -> Code:
    across, down = np.clip(corners.mean(axis=0) / grey.shape[::-1], 0, 1).tolist()
    return Code(reading.symbology, reading.text, reading.gtin, (across, down))
