"""Draws where the model looked for each word of a caption."""

import math

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.captioner import Caption
from edgecap_runtime.model.vocabulary import tokenise

_TILE = 200
_LABEL_HEIGHT = 30
_GAP = 4
_MAX_COLUMNS = 6
_DIMMEST = 0.15


def draw_attention(frame: Pixels, caption: Caption) -> Image.Image:
    """The photo, then a copy for each word, brightest where that word's attention fell."""
    shrink = _TILE / max(frame.shape[:2])
    height, width = (max(1, round(side * shrink)) for side in frame.shape[:2])
    photo = np.asarray(cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)[..., ::-1], np.uint8)
    words = zip(tokenise(caption.text), caption.attention, strict=True)
    tiles = [("", photo), *((word, _light(photo, weights)) for word, weights in words)]
    rows = math.ceil(len(tiles) / _MAX_COLUMNS)
    columns = math.ceil(len(tiles) / rows)
    sheet = Image.new("RGB", (columns * (_TILE + _GAP) - _GAP, rows * (height + _LABEL_HEIGHT)), "white")
    font = ImageFont.load_default(20)
    for index, (word, tile) in enumerate(tiles):
        left = index % columns * (_TILE + _GAP)
        top = index // columns * (height + _LABEL_HEIGHT)
        sheet.paste(Image.fromarray(tile), (left + (_TILE - width) // 2, top))
        ImageDraw.Draw(sheet).text((left + _TILE / 2, top + height + _LABEL_HEIGHT / 2), word, "black", font, "mm")
    return sheet


def _light(photo: Pixels, weights: Floats) -> Pixels:
    grid = (weights / weights.max()).reshape(math.isqrt(len(weights)), -1)
    light = cv2.resize(grid, photo.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    return (photo * (_DIMMEST + (1 - _DIMMEST) * light[..., np.newaxis])).astype(np.uint8)
