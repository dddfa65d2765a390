"""Draws region descriptions on their photo."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.scene.observation import Region

_SIDE = 800
_COLOURS = ("#ffd23f", "#3bceac", "#ff7b9c", "#8ecae6", "#f4a261")


def draw_regions(frame: Pixels, regions: Sequence[Region]) -> Image.Image:
    photo = Image.fromarray(frame[..., ::-1])
    photo = ImageOps.contain(photo, (_SIDE, _SIDE)) if max(photo.size) < _SIDE * min(photo.size) else photo
    draw = ImageDraw.Draw(photo)
    font = ImageFont.load_default(18)
    for index, (region, colour) in enumerate(zip(regions, _COLOURS, strict=False)):
        left, top, right, bottom = (edge * side for edge, side in zip(region.box, photo.size * 2, strict=True))
        draw.rectangle((left, top, right, bottom), outline=colour, width=3)
        place = max(0, min(left + 4, photo.width - font.getlength(region.text) - 4)), top + 3 + 22 * (index % 3)
        draw.rectangle(draw.textbbox(place, region.text, font), fill=colour, outline=colour)
        draw.text(place, region.text, "black", font)
    return photo
