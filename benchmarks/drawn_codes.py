"""Barcodes and QR codes as a wearer's camera meets them: small, turned, wrapped round a tin, blurred and noisy."""

import random
from dataclasses import dataclass

import cv2
import numpy as np
import zxingcpp

from edgecap_runtime.camera.preprocess import Pixels

FRAME_SIZE = (1920, 1080)
_MODULE = 8  # pixels to the narrowest bar, before the label is shrunk into the frame
_MARGIN = 4 * _MODULE
_PAPER = 225
_INK = 35


@dataclass(frozen=True)
class Pose:
    module: float = 3.0  # pixels to the narrowest bar, in the frame
    turn: float = 0.0  # in degrees
    wrap: float = 0.0  # the radians of a tin that the label covers
    slant: float = 0.0  # how much shorter one end looks than the other, as a share
    blur: float = 0.0  # in modules
    gamma: float = 1.0  # above 1 the bars come out thinner, as in bright light, and below 1 thicker
    noise: float = 0.0  # in grey levels
    centre: tuple[float, float] = (0.5, 0.5)  # as shares of the frame


def random_pose(chance: random.Random) -> Pose:
    return Pose(
        module=chance.uniform(1.4, 4.5),
        turn=chance.uniform(0, 360),
        wrap=chance.choice([0, chance.uniform(0.4, 1.6)]),
        slant=chance.uniform(-0.2, 0.2),
        blur=chance.uniform(0.1, 0.9),
        gamma=2 ** chance.uniform(-1, 1.3),
        noise=chance.uniform(1, 8),
        centre=(chance.uniform(0.3, 0.7), chance.uniform(0.35, 0.65)),
    )


def label(text: str, format_name: str) -> Pixels:
    """In grey. A product's code may leave out its check digit."""
    code = zxingcpp.create_barcode(text, zxingcpp.barcode_format_from_str(format_name))
    ink = np.asarray(code.to_image(scale=_MODULE, add_hrt=True)) < 128
    return np.pad(np.where(ink, _INK, _PAPER).astype(np.uint8), _MARGIN, constant_values=_PAPER)


def photograph(printed: Pixels, pose: Pose, background: Pixels | None = None, seed: int = 0) -> Pixels:
    """A colour frame, which is plain and 1080p unless a background is given."""
    if background is None:
        background = np.full((*FRAME_SIZE[::-1], 3), 120, np.uint8)
    size = background.shape[1::-1]
    surface = _wrapped(printed, pose.wrap)
    # The lens blurs before the sensor samples, and a pixel averages over its own width.
    sigma = np.hypot(pose.blur, 0.3 / pose.module) * _MODULE
    light = cv2.GaussianBlur((surface / np.float32(255)) ** pose.gamma, (0, 0), float(sigma))
    surface = (255 * light ** (1 / pose.gamma)).astype(np.uint8)
    placing = _placing(surface.shape[1], surface.shape[0], pose, (size[0], size[1]))
    frame = background.copy()
    coloured = cv2.cvtColor(surface, cv2.COLOR_GRAY2BGR)
    cv2.warpPerspective(coloured, placing, size, frame, borderMode=cv2.BORDER_TRANSPARENT)
    grain = np.random.default_rng(seed).standard_normal((*frame.shape[:2], 1), np.float32) * pose.noise
    return np.clip(frame + grain, 0, 255).astype(np.uint8)


def _wrapped(printed: np.ndarray, radians: float) -> np.ndarray:
    """Round a cylinder whose axis runs along the bars, so its sides are narrower and darker."""
    if not radians:
        return printed
    height, width = printed.shape
    radius = width / radians
    reach = radius * np.sin(radians / 2)
    angles = np.arcsin(np.arange(-reach, reach) / radius)
    columns, rows = np.meshgrid(angles * radius + width / 2, np.arange(height))
    seen = cv2.remap(printed, columns.astype(np.float32), rows.astype(np.float32), cv2.INTER_LINEAR)
    return (seen * np.cos(angles)).astype(np.uint8)


def _placing(width: int, height: int, pose: Pose, size: tuple[int, int]) -> np.ndarray:
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    placed = (corners - corners.mean(0)) * pose.module / _MODULE
    placed[1:3, 1] *= 1 - pose.slant
    turning = cv2.getRotationMatrix2D((0, 0), pose.turn, 1)[:, :2]
    placed = placed @ turning.T + np.multiply(pose.centre, size)
    return cv2.getPerspectiveTransform(corners, placed.astype(np.float32))
