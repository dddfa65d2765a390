"""Pictures of plain colours. Colours are given as RGB, and pictures are BGR."""

import numpy as np

SWATCHES = {
    "black": (38, 36, 40),
    "white": (245, 245, 245),
    "grey": (128, 128, 128),
    "red": (200, 30, 30),
    "dark red": (110, 15, 25),
    "orange": (240, 130, 20),
    "yellow": (240, 220, 40),
    "green": (30, 150, 50),
    "dark green": (20, 75, 35),
    "blue": (30, 70, 200),
    "dark blue": (20, 30, 90),
    "light blue": (150, 200, 240),
    "purple": (120, 50, 170),
    "pink": (245, 130, 180),
    "brown": (120, 75, 40),
    "beige": (220, 200, 165),
}


def flat(colour, size=224):
    return np.full((size, size, 3), colour[::-1], np.uint8)


def box(colour, background, side, size=224):
    """`side` is a fraction of the picture's."""
    picture, margin = flat(background, size), round(size * (1 - side) / 2)
    picture[margin:-margin, margin:-margin] = colour[::-1]
    return picture
