"""Strips from photos of fuel pumps, whose labels give only the whole litres and no box.

A network that has learned from drawings finds the digits, and picks the likeliest figure that fits the label.
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from drawing import SIZE, STEP_CENTRES, WIDTH, Sample, nothing_in
from segments import chance, random

from edgecap.progress import track
from edgecap_runtime.reading.boxes import height_of, width_of
from edgecap_runtime.reading.display_recognition import NEARBY, Crop, DisplayRecogniser, Look
from edgecap_runtime.reading.display_strips import CHARACTERS, STRIP_HEIGHT, box_at, cut_strip
from edgecap_runtime.reading.displays import level, settle
from edgecap_runtime.reading.text_detection import TextDetector

STRIPS_A_PHOTO = 30
LEAST_PROBABILITY = 3e-3
LEAST_SHARE = 0.6  # of all the figures that fit the label. With less, the decimals would be a guess


class Pump(NamedTuple):
    photo: np.ndarray
    digits: np.ndarray  # their box
    text: str
    words: list[np.ndarray]  # the boxes of the print under the display


def ctc_losses(steps: torch.Tensor, figures: list[str]) -> torch.Tensor:
    labels = torch.tensor([CHARACTERS.index(character) for figure in figures for character in figure])
    lengths = [len(figure) for figure in figures]
    copies = steps[:, None].expand(-1, len(figures), -1)
    return torch.nn.functional.ctc_loss(copies, labels, [len(steps)] * len(figures), lengths, reduction="none")


def likeliest(look: Look, about: int, photo_width: int) -> tuple[float, str, Look]:
    """The probability of the figure, and the figure."""
    figures = [f"{about + hundredths / 100:.2f}" for hundredths in range(-60, 100)]
    if look.box[1, 0] + height_of(look.box) / 2 > photo_width:  # the last decimal may be cut off
        figures += sorted({figure[:-1] for figure in figures})
    losses = ctc_losses(torch.from_numpy(look.log_probabilities), figures)
    best = int(losses.argmin())
    is_clear = (-losses).softmax(dim=0)[best] >= LEAST_SHARE
    return float((-losses[best]).exp()) if is_clear else 0.0, figures[best], look


def box_of(figure: str, look: Look) -> np.ndarray:
    """The look's box, lengthened to take in a faint digit that only the label gave away."""
    steps = torch.tensor(look.log_probabilities, requires_grad=True)
    ctc_losses(steps, [figure]).sum().backward()
    blanks = (steps.exp() - steps.grad)[:, 0].detach().numpy()  # each step's chance of a blank, given the figure
    marks = np.flatnonzero(blanks < 0.8)
    own_steps = len(blanks) - 2 * NEARBY
    start = min(0, (marks[0] - NEARBY - 0.5) / own_steps)
    end = max(1, (marks[-1] - NEARBY + 1.5) / own_steps)
    along = look.box[1] - look.box[0]
    return (look.box + np.outer([start, end - 1, end - 1, start], along)).astype(np.float32)


def strip_around(photo: np.ndarray, box: np.ndarray, text: str) -> Sample:
    """As the drawings are placed: roughly, or as a second look would be."""
    is_rough = chance(0.35)
    height = random.uniform(14, 38) if is_rough else random.uniform(22, 31)
    length = min(height * width_of(box) / height_of(box) * random.uniform(0.8, 1.2), WIDTH - 12)
    angle = random.normal(0, 0.06 if is_rough else 0.025)
    along = np.array([1, angle]) * length / 2
    below = np.array([random.normal(0, 0.06), 1]) * height / 2
    across = (WIDTH - length - 8) / 2 * random.uniform(-1, 1)
    centre = np.divide(SIZE, 2) + np.array([across, random.normal(0, 3 if is_rough else 1.3)])
    placed = box_at(centre, along, below)[:3]
    corners = np.array([[(0, 0), (WIDTH, 0), SIZE, (0, STRIP_HEIGHT)]], np.float32)
    strip = cut_strip(photo, cv2.transform(corners, cv2.getAffineTransform(placed, box[:3]))[0], WIDTH)
    if not text:
        return nothing_in(strip)
    is_within = np.abs(STEP_CENTRES - centre[0]) < length / 2
    middles = centre[1] + angle * (STEP_CENTRES - centre[0])
    edges = np.column_stack([middles - height / 2, middles + height / 2]) / STRIP_HEIGHT
    return Sample(strip, text, np.column_stack([is_within, edges]).astype(np.float32))


def label_pumps(table: Path, weights: Path) -> Iterator[Pump]:
    detector = TextDetector(threads=1)
    recogniser = DisplayRecogniser(weights)
    for row in track(list(csv.DictReader(table.read_text().splitlines(), delimiter="\t")), "Labelling"):
        photo = cv2.imread(str(table.parent / row["image"]), cv2.IMREAD_REDUCED_COLOR_2)
        small = cv2.resize(photo, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        boxes = [level(4 * box) for box in detector.large_lines(small)]
        # The detector misses the faintest digits, which have most to teach. They are about half way down.
        height, width = photo.shape[:2]
        bands = [(top * height, (top + 0.35) * height) for top in (0.1, 0.22, 0.34)]
        bands = [np.array([(0, top), (width, top), (width, end), (0, end)], np.float32) for top, end in bands]
        rough = [look for box in boxes + bands for look in recogniser.look(photo, box, Crop(0.6, 0.03))[:1]]
        looks = [look for each in rough if (look := settle(recogniser, photo, each.box))]
        fits = [likeliest(look, int(row["about"]), width) for look in looks]
        probability, text, look = max(fits, key=lambda fit: fit[0], default=(0, "", None))
        if probability >= LEAST_PROBABILITY:
            digits = box_of(text, look)
            words = [box for box in boxes if box[:, 1].min() > digits[:, 1].max()]
            yield Pump(photo, digits, text, words)


def strips_of(pump: Pump) -> list[Sample]:
    digits = [strip_around(pump.photo, pump.digits, pump.text) for _ in range(STRIPS_A_PHOTO)]
    return digits + [strip_around(pump.photo, box, "") for box in pump.words]
