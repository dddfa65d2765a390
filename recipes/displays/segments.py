"""What displays show, and the shapes of their segments. Lengths are in heights of a digit, from its top left."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

random = np.random.default_rng(0)

# The segments have their usual letters: a is the top, b to f follow clockwise, and g is the middle.
LIT = {
    "0": "abcdef",
    "1": "bc",
    "2": "abdeg",
    "3": "abcdg",
    "4": "bcfg",
    "5": "acdfg",
    "6": "acdefg",
    "7": "abc",
    "8": "abcdefg",
    "9": "abcdfg",
    "-": "g",
    "°": "abfg",
    "C": "adef",
    "F": "aefg",
    "A": "abcefg",
    "E": "adefg",
    "H": "bcefg",
    "L": "def",
    "P": "abefg",
    "U": "bcdef",
    "d": "bcdeg",
    "h": "cefg",
    "n": "ceg",
    "o": "cdeg",
    "r": "eg",
    "t": "defg",
    " ": "",
}
WORDS = (
    "Err",
    "Lo",
    "H1",
    "0FF",
    "End",
    "0n",
    "H0t",
    "d00r",
    "E#",
    "E-##",
    "F#",
    "P#",
    "P-##",
    "#h##",
    "L#",
    "A#",
    "U##",
)
# Each # is a digit. The numbers are weights.
FORMS = {
    "#": 2,
    "##": 7,
    "###": 10,
    "1##": 4,
    "####": 5,
    "#####": 1,
    "######": 1,
    "#.#": 5,
    "##.#": 14,
    "###.#": 5,
    "1##.#": 2,
    "####.#": 1,
    "#.##": 4,
    "##.##": 8,
    "###.##": 4,
    "1##.##": 3,
    "#.###": 3,
    "##.###": 1,
    "#:##": 6,
    "##:##": 8,
    "1#:##": 4,
    "#:##:##": 1,
    "##:##:##": 1,
}


def chance(probability: float) -> bool:
    return random.random() < probability


def pick(choices):
    return choices[random.integers(len(choices))]


def random_text() -> str:
    weights = np.array(list(FORMS.values()))
    form = list(FORMS)[random.choice(len(FORMS), p=weights / weights.sum())]
    if chance(0.04):
        form = pick(WORDS)
    elif ":" not in form and len(form) < 6:
        if chance(0.16):
            form = pick(("-", "-", "- ")) + form
        if chance(0.1):
            form += pick(("°C", "°F", "C", "F", "°"))
    return "".join(pick("001123456789") if each == "#" else each for each in form)


@dataclass
class Face:
    """One maker's digits."""

    width: float
    stroke: float
    spacing: float
    point: np.ndarray  # a polygon about the origin
    colon_room: float
    segments: dict[str, np.ndarray]
    lit: dict[str, str]


def random_face() -> Face:
    width = random.uniform(0.36, 0.66)
    stroke = min(random.uniform(0.04, 0.19), width / 3)
    gap = random.uniform(0, 0.03)
    outline = _bars(width, stroke, gap) if chance(0.2) else _mitres(width, stroke, gap)
    top, upper, middle = (np.array(each) for each in outline)
    segments = {
        "a": top,
        "b": upper * (-1, 1) + (width, 0),
        "c": (width, 1) - upper,
        "d": top * (1, -1) + (0, 1),
        "e": upper * (1, -1) + (0, 1),
        "f": upper,
        "g": middle,
    }
    lit = dict(LIT)
    for digit, other, probability in (("7", "abcf", 0.3), ("9", "abcfg", 0.15), ("6", "cdefg", 0.08)):
        if chance(probability):
            lit[digit] = other
    size = max(stroke * random.uniform(0.8, 1.4), 0.07)
    angles = np.linspace(0, 2 * np.pi, pick((4, 8)), endpoint=False) + np.pi / 4
    point = 0.62 * size * np.column_stack([np.cos(angles), np.sin(angles)])
    colon_room = random.uniform(0.1, 0.4) if chance(0.8) else size
    return Face(width, stroke, random.uniform(0.09, 0.42), point, colon_room, segments, lit)


def _mitres(width: float, stroke: float, gap: float) -> tuple[list, list, list]:
    """Segments a, f and g. Their tips meet anywhere from the digit's corner to the middle of the stroke."""
    tip = stroke * pick((0, 0.5, random.uniform(0.1, 0.5)))
    waist = stroke * random.uniform(0, 0.5)
    left = [(stroke + gap, stroke), (tip + gap, tip), (2 * tip + gap, 0)]
    top = left + [(width - x, y) for x, y in reversed(left)]
    upper = [(stroke, stroke + gap), (tip, tip + gap), (0, 2 * tip + gap)]
    upper += [(0, 0.5 - waist - gap), (waist, 0.5 - gap), (stroke, 0.5 - stroke / 2 - gap)]
    left = [(stroke + gap, 0.5 + stroke / 2), (waist + gap, 0.5), (stroke + gap, 0.5 - stroke / 2)]
    return top, upper, left + [(width - x, y) for x, y in reversed(left)]


def _bars(width: float, stroke: float, gap: float) -> tuple[list, list, list]:
    inset = stroke * random.uniform(0.3, 1) + gap
    top = rectangle(inset, 0, width - inset, stroke)
    upper = rectangle(0, stroke * random.uniform(0, 1) + gap, stroke, 0.5 - gap - stroke * random.uniform(0, 0.5))
    return top, upper, rectangle(inset, 0.5 - stroke / 2, width - inset, 0.5 + stroke / 2)


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


class Glyph(NamedTuple):
    character: str
    polygons: list[np.ndarray]


class Row(NamedTuple):
    glyphs: list[Glyph]
    unlit: list[np.ndarray]
    start: float  # of the unlit cells before the number. The number itself starts at 0
    end: float


def lay_out(text: str, face: Face) -> Row:
    pitch = face.width + face.spacing
    has_small_decimals = chance(0.2)
    has_raised_decimals = chance(0.25)
    has_short_minus = chance(0.4)
    point_room = max(0, np.ptp(face.point[:, 0]) + random.uniform(0.03, 0.12) - face.spacing)
    point_height = random.uniform(0.92, 1.02)
    colon_spread = random.uniform(0.14, 0.26)
    empty_cells = pick((0, 0, 1, 1, 2, 3))
    unlit = [shape - (pitch * (cell + 1), 0) for cell in range(empty_cells) for shape in face.segments.values()]
    glyphs = []
    x = 0.0
    scale = 1.0
    for character in text:
        if character == ".":
            x += point_room
            glyphs.append(Glyph(".", [face.point + np.array([x - (face.spacing + point_room) / 2, point_height])]))
            if has_small_decimals:
                scale = random.uniform(0.5, 0.8)
        elif character == ":":
            x += face.colon_room
            centres = [(x - (face.spacing + face.colon_room) / 2, 0.5 + y) for y in (-colon_spread, colon_spread)]
            glyphs.append(Glyph(":", [face.point + centre for centre in centres]))
        elif character == "-" and has_short_minus:
            length = random.uniform(0.22, 0.4)
            glyphs.append(Glyph("-", [rectangle(x, 0.5 - face.stroke / 2, x + length, 0.5 + face.stroke / 2)]))
            x += length + face.spacing * random.uniform(0.4, 1)
        else:
            top = 0 if has_raised_decimals else 1 - scale
            cell = {name: shape * scale + (x, top) for name, shape in face.segments.items()}
            unlit += [shape for name, shape in cell.items() if name not in face.lit[character]]
            if face.spacing > face.stroke:
                unlit.append(face.point + np.array([x + pitch * scale - face.spacing / 2, point_height]))
            if character != " ":
                glyphs.append(Glyph(character, [cell[name] for name in face.lit[character]]))
            x += pitch * scale
    return Row(glyphs, unlit, -pitch * empty_cells, x - face.spacing * scale)
