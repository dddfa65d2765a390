"""Draws strips for the recogniser: displays of every kind, and print and scenes that it must pass over."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from segments import Glyph, Row, chance, lay_out, pick, random, random_face, random_text, rectangle

from edgecap_runtime.reading.display_strips import CHARACTERS, ILLEGIBLE, OUTSIDE, STEP, STRIP_HEIGHT

WIDTH = 160
SIZE = (WIDTH, STRIP_HEIGHT)
FINENESS = 3  # shapes are drawn so many times larger, and averaged
STEP_CENTRES = (np.arange(WIDTH // STEP) + 0.5) * STEP
UNITS = (
    "°C",
    "°F",
    "°C",
    "°",
    "kg",
    "g",
    "lb",
    "oz",
    "%",
    "ml",
    "AM",
    "PM",
    "V",
    "W",
    "min",
    "mmHg",
    "mg/dL",
    "L",
    "st",
)
# In BGR: red, amber, green, blue, cyan and white.
LAMPS = ((30, 30, 255), (20, 150, 255), (60, 255, 80), (255, 110, 40), (235, 255, 90), (255, 250, 245))
UPSIDE_DOWN = {"6": "9", "9": "6", **{each: each for each in "01258:-"}}
Y, X = np.indices(SIZE[::-1], np.float32)


class Sample(NamedTuple):
    strip: np.ndarray
    text: str
    extent: np.ndarray  # [steps, 3]: whether the step is within the number, and its top and bottom as shares


def nothing_in(strip: np.ndarray) -> Sample:
    return Sample(strip, "", np.zeros((len(STEP_CENTRES), 3), np.float32))


def printed(text: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    left, top, right, bottom = font.getbbox(text)
    image = Image.new("L", (right - left + 2, bottom - top + 2))
    ImageDraw.Draw(image).text((1 - left, 1 - top), text, 255, font)
    return np.asarray(image)


def dotted(text: str, font: Path) -> np.ndarray:
    """As a till or an ink-jet prints, whose broken strokes are the nearest thing to segments."""
    dots = (printed(text, ImageFont.truetype(font, int(random.integers(9, 22)))) > random.uniform(50, 130)).astype(
        np.uint8
    )
    dot = np.zeros((5, 5), np.uint8)
    dot[: random.integers(3, 6), : random.integers(3, 6)] = 255
    return cv2.resize(np.kron(dots, dot), None, fx=random.uniform(0.55, 1), fy=1, interpolation=cv2.INTER_AREA)


def blocks() -> np.ndarray:
    """As in a QR code, or a wall of pictures."""
    cells = random.random((random.integers(3, 12), random.integers(6, 30))) < 0.5
    return np.kron(cells, np.full((6, 6), 255)).astype(np.uint8)


def random_words() -> str:
    letters = pick(
        ("ABCDEFGHIJKLMNOPRSTUVWYZ", "abcdefghijklmnopqrstuvwy ", "BCDEFGHILOSUZ", "0123456789/-., ", "1Ili10O")
    )
    return "".join(pick(letters) for _ in range(random.integers(2, 14))).strip(" .,-") or "E"


class Canvas:
    """Places shapes, which are given in heights of a digit, on the strip."""

    def __init__(self, length: float, is_upside_down: bool) -> None:
        is_rough = chance(0.35)  # as a text detector's box is. The others are as the second look will be
        height = random.uniform(11, 38) if is_rough else random.uniform(22, 31)
        stretch = random.uniform(0.8, 1.2)
        if not is_rough:
            stretch = max(0.65, min(stretch, (WIDTH - 16) / (length * height)))
        angle = random.normal(0, 0.08 if is_rough else 0.025) + (np.pi if is_upside_down else 0)
        slant = pick((0, random.uniform(0, 0.2))) + random.normal(0, 0.06)
        room = abs(WIDTH - length * height * stretch) / 2 + (20 if is_rough else -6)
        centre = (WIDTH / 2 + room * random.uniform(-1, 1), STRIP_HEIGHT / 2 + random.normal(0, 4 if is_rough else 1.3))
        cos = height * np.cos(angle)
        sin = height * np.sin(angle)
        centred = np.array([(1, 0, -length / 2), (0, 1, -0.5), (0, 0, 1)])
        leaning = np.array([(stretch, -slant, 0), (0, 1, 0), (random.normal(0, 0.07) / max(length, 3), 0, 1)])
        self.matrix = np.array([(cos, -sin, centre[0]), (sin, cos, centre[1]), (0, 0, 1)]) @ leaning @ centred

    def place(self, points: np.ndarray) -> np.ndarray:
        return cv2.perspectiveTransform(np.asarray(points, float)[None], self.matrix)[0]

    def shapes(self, polygons: list[np.ndarray], unevenness: float = 0) -> np.ndarray:
        """[height, width], from 0 to 1."""
        mask = np.zeros((FINENESS * STRIP_HEIGHT, FINENESS * WIDTH), np.uint8)
        for polygon in polygons:
            corners = ((self.place(polygon) * FINENESS - 0.5) * 16).astype(np.int32)
            cv2.fillConvexPoly(mask, corners, 255 * (1 - unevenness * random.random()), shift=4)
        return cv2.resize(mask, SIZE, interpolation=cv2.INTER_AREA) / np.float32(255)

    def words(self, mask: np.ndarray, left: float, top: float, height: float) -> np.ndarray:
        scale = height / len(mask)
        matrix = np.diag([2, 2, 1]) @ self.matrix @ np.array([(scale, 0, left), (0, scale, top), (0, 0, 1)])
        mask = cv2.warpPerspective(mask, matrix, (2 * WIDTH, 2 * STRIP_HEIGHT))
        return cv2.resize(mask, SIZE, interpolation=cv2.INTER_AREA) / np.float32(255)

    def extent(self, left: float, right: float, top: float = 0) -> np.ndarray:
        ends = self.place([(left, 0.5), (right, 0.5)])[:, 0]
        is_within = (ends.min() - STEP / 2 < STEP_CENTRES) & (ends.max() + STEP / 2 > STEP_CENTRES)
        edges = []
        for y in (top, 1):
            (x0, y0), (x1, y1) = self.place([(left, y), (right, y)])
            edges.append((y0 + (STEP_CENTRES - x0) * (y1 - y0) / (x1 - x0)) / STRIP_HEIGHT)
        return np.column_stack([is_within, np.minimum(*edges), np.maximum(*edges)]).astype(np.float32)


def paint(picture: np.ndarray, colour: np.ndarray, mask: np.ndarray) -> np.ndarray:
    if colour.ndim == 1:
        colour = plain(colour)
    return cv2.blendLinear(colour, picture, mask, 1 - mask)


def plain(colour: np.ndarray) -> np.ndarray:
    return np.tile(colour.astype(np.float32), (STRIP_HEIGHT, WIDTH, 1))


def smooth_noise(rows: int, columns: int) -> np.ndarray:
    return cv2.resize(random.standard_normal((rows, columns), np.float32), SIZE, interpolation=cv2.INTER_CUBIC)


class Painter:
    def __init__(self, fonts: list[Path], scenes: list[np.ndarray]) -> None:
        faces = [ImageFont.truetype(path, 64) for path in fonts]
        self.scenes = scenes
        self.units = [printed(pick(UNITS), pick(faces)) for _ in range(600)]
        self.phrases = [printed(random_words(), pick(faces)) for _ in range(2000)]
        self.numbers = [printed(random_text(), pick(faces)) for _ in range(4000)]
        self.lookalikes = [dotted(pick((random_text, random_words))(), pick(fonts)) for _ in range(3000)]
        self.lookalikes += [blocks() for _ in range(500)]

    def sample(self) -> Sample:
        kind = random.random()
        if kind < 0.04:
            return nothing_in(photograph(self.scene()))
        if kind < 0.24:
            return nothing_in(self.print())
        return self.display()

    def scene(self) -> np.ndarray:
        photo = pick(self.scenes)
        width = random.integers(40, photo.shape[1])
        height = random.integers(width // 6, width // 2)
        top, left = random.integers(np.subtract(photo.shape[:2], (height, width)))
        return cv2.resize(photo[top : top + height, left : left + width], SIZE).astype(np.float32)

    def print(self) -> np.ndarray:
        """On the same panels as the digits, so that only the shapes tell the two apart."""
        mask = pick(pick((self.numbers, self.numbers, self.phrases, self.lookalikes, self.lookalikes)))
        length = mask.shape[1] / mask.shape[0]
        canvas = Canvas(length, is_upside_down=chance(0.08))
        if chance(0.1):  # a barcode, a grille or a keypad
            edges = np.cumsum(random.uniform(0.02, pick((0.12, 0.5)), 30)).reshape(-1, 2)
            ink = canvas.shapes([rectangle(left, 0, right, 1) for left, right in edges])
        else:
            ink = canvas.words(mask, 0, 0, 1)
        for top in (-random.uniform(1.15, 1.6), random.uniform(1.15, 1.6)):
            if chance(0.3):
                ink = np.maximum(ink, canvas.words(pick(self.phrases), random.uniform(-2, 1), top, 1))
        return photograph(self.panel(canvas, ink, None, 0, length))

    def display(self) -> Sample:
        face = random_face()
        text = random_text()
        row = lay_out(text, face)
        is_upside_down = chance(0.04)
        canvas = Canvas(row.end, is_upside_down)
        lit = [polygon for glyph in row.glyphs for polygon in glyph.polygons]
        extent = canvas.extent(row.glyphs[0].polygons[0][:, 0].min() if text[0] == "1" else 0, row.end)

        for side in (-1, 1):  # other rows, as on a blood pressure monitor
            if chance(0.12):
                scale = random.uniform(0.5, 1.1)
                top = 1 + random.uniform(0.15, 0.5) if side > 0 else -scale - random.uniform(0.15, 0.5)
                lit += moved(lay_out(random_text(), face), scale, random.uniform(-1, 1), top)
        glyphs = row.glyphs
        end = row.end
        if text.count(":") == 1 and chance(0.2):  # a clock's seconds
            scale = random.uniform(0.35, 0.6)
            lit += moved(lay_out(f"{random.integers(60):02}", face), scale, end + 0.2, 1 - scale)
            end += 0.2 + 1.6 * scale
        elif not is_upside_down and chance(0.1):  # a second number, as humidity is shown beside a temperature
            other = lay_out(random_text(), face)
            scale = pick((1, random.uniform(0.7, 1)))
            left = end + random.uniform(1.1, 1.8)
            end = left + scale * other.end
            lit += moved(other, scale, left, 1 - scale)
            glyphs = glyphs + [Glyph(each.character, shifted(each, scale, left, 1 - scale)) for each in other.glyphs]
            extent = np.where(extent[:, :1] > 0, extent, canvas.extent(left, end, top=1 - scale))
        ink = canvas.shapes(lit, unevenness=pick((0, 0.1, 0.3)))
        legends, end = self.legends(canvas, row.start, end)
        picture = self.panel(canvas, np.maximum(ink, legends), canvas.shapes(row.unlit), row.start, end)
        picture, hidden = glare(picture)

        label = ""
        for glyph in glyphs:
            centres = canvas.place([polygon.mean(axis=0) for polygon in glyph.polygons])
            if not 0 < centres[:, 0].mean() < WIDTH:
                continue
            columns, rows = np.clip(centres, 0, np.subtract(SIZE, 1)).astype(int).T
            character = UPSIDE_DOWN.get(glyph.character) if is_upside_down else glyph.character
            is_hidden = (hidden[rows, columns] > 0.93).sum() >= min(2, len(rows))
            label += character if character in CHARACTERS and not is_hidden else ILLEGIBLE
        picture = beyond_the_photo(picture, extent)
        return Sample(photograph(picture), label[::-1] if is_upside_down else label, extent)

    def legends(self, canvas: Canvas, start: float, end: float) -> tuple[np.ndarray, float]:
        """Units, icons and small words around the digits, and where they end."""
        ink = np.zeros(SIZE[::-1], np.float32)
        if chance(0.4):
            unit = pick(self.units)
            height = random.uniform(0.2, 0.55)
            left = end + random.uniform(0.08, 0.4)
            ink += canvas.words(unit, left, pick((0, 1 - height)), height)
            end = left + height * unit.shape[1] / unit.shape[0]
        if chance(0.15):
            unit = pick(self.units)
            height = random.uniform(0.15, 0.3)
            left = start - height * unit.shape[1] / unit.shape[0] - random.uniform(0.1, 0.4)
            ink += canvas.words(unit, left, pick((0, 1 - height)), height)
        elif chance(0.1):  # a bell, a battery or an arrow
            angles = np.sort(random.uniform(0, 2 * np.pi, 7))
            icon = random.uniform(0.1, 0.2) * np.column_stack([np.cos(angles), np.sin(angles)])
            ink += canvas.shapes([icon + np.array([start - random.uniform(0.3, 0.6), pick((0.15, 0.85))])])
        for top in (-0.38, 1.1):
            if chance(0.2):
                ink += canvas.words(pick(self.phrases), random.uniform(start - 1, end), top, random.uniform(0.15, 0.28))
        return np.minimum(ink, 1), end

    def panel(self, canvas: Canvas, ink: np.ndarray, unlit: np.ndarray | None, start: float, end: float) -> np.ndarray:
        is_lit = chance(0.4)
        if is_lit:
            ground = random.uniform(0, 70) * random.uniform(0.6, 1.2, 3)
            colour = np.clip(np.array(pick(LAMPS)) + random.normal(0, 20, 3), 0, 255) * random.uniform(0.6, 1.1)
            colour = np.maximum(colour, ground)
        else:
            tint = np.array(pick(LAMPS)) / 400 + 0.36 if chance(0.2) else random.normal(1, 0.06, 3)
            ground = random.uniform(25, 235) * tint
            colour = ground * random.uniform(0.05, 0.72)
        picture = plain(ground)
        if unlit is not None and chance(0.45):
            ghost = colour if chance(0.6) else np.full(3, colour.mean())
            strength = random.uniform(0.02, 0.2)
            picture = paint(picture, ghost if is_lit else colour, unlit * np.float32(strength))
        if is_lit and chance(0.6):  # the glow, and a core that the camera sees as white
            glow = cv2.GaussianBlur(ink, (0, 0), random.uniform(0.8, 3))
            picture = paint(picture, colour, np.minimum(glow * np.float32(random.uniform(0.3, 1.5)), 1))
            colour = colour + random.uniform(0, 200)
        elif not is_lit and chance(0.25):  # liquid crystal throws a shadow on its reflector
            shadow = np.roll(cv2.blur(ink, (2, 2)), random.integers(-2, 3, 2), axis=(0, 1))
            picture = paint(picture, colour, shadow * np.float32(random.uniform(0.1, 0.35)))
        picture = paint(picture, colour, ink)
        if chance(0.55):  # a reflection in the glass
            reflection = cv2.GaussianBlur(self.scene(), (0, 0), pick((0.6, 1.5, 4)))
            picture += reflection * np.float32(
                np.abs(colour - ground).max() / 255 * random.uniform(0.1, 0.6 if is_lit else 2)
            )

        if chance(0.8):
            margins = 0.06 + random.exponential((0.5, 0.18, 0.4, 0.18))
            window = np.array([start, 0, end, 1]) + margins * (-1, -1, 1, 1)
            skew = random.normal(0, 0.025, (4, 2))
            for _ in range(random.integers(1, 4)):  # the rims of the window, and then the case
                case = self.scene() if chance(0.15) else random.uniform(0, 255) * random.normal(1, 0.08, 3)
                picture = paint(picture, case, 1 - canvas.shapes([rectangle(*window) + skew]))
                window += random.exponential(0.1, 4) * (-1, -1, 1, 1)
        return picture


def moved(row: Row, scale: float, left: float, top: float) -> list[np.ndarray]:
    return [polygon for glyph in row.glyphs for polygon in shifted(glyph, scale, left, top)]


def shifted(glyph: Glyph, scale: float, left: float, top: float) -> list[np.ndarray]:
    return [polygon * scale + (left, top) for polygon in glyph.polygons]


def glare(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The picture, perhaps with a bright patch, and how much of each pixel the patch hides."""
    if not chance(0.2):
        return picture, np.zeros_like(X)
    across = (X - random.uniform(0, WIDTH) + random.normal(0, 0.5) * Y) / random.uniform(5, 35)
    down = (Y - random.uniform(0, STRIP_HEIGHT)) / random.uniform(6, 60)
    depth = 1 - across**2 - down**2 + 0.2 * smooth_noise(4, 14)
    hidden = np.clip(depth * pick((1, 2, 8)), 0, pick((1, random.uniform(0.3, 0.85)))).astype(np.float32)
    return paint(picture, random.uniform(120, 255) * random.normal(1, 0.1, 3), hidden), hidden


def beyond_the_photo(picture: np.ndarray, extent: np.ndarray) -> np.ndarray:
    within = STEP_CENTRES[extent[:, 0] > 0]
    if len(within) and chance(0.12):
        picture[:, : max(0, int(within[0] - random.uniform(4, 30)))] = OUTSIDE
    if len(within) and chance(0.12):
        picture[:, int(within[-1] + random.uniform(4, 30)) :] = OUTSIDE
    return picture


def photograph(picture: np.ndarray) -> np.ndarray:
    """Uneven light, blur, shake, noise and compression."""
    light = np.exp(smooth_noise(2, random.integers(2, 7)) * np.float32(random.uniform(0, 0.25)))
    picture = np.minimum(picture * cv2.merge([light] * 3), 255)
    if chance(0.6):
        picture = cv2.GaussianBlur(picture, (0, 0), random.uniform(0.3, 1.2))
    if chance(0.12):
        shake = cv2.line(np.zeros((5, 5), np.float32), (2, 2), random.integers(0, 5, 2).tolist(), 1)
        picture = cv2.filter2D(picture, -1, shake / shake.sum())
    noise = random.standard_normal((*SIZE[::-1], 1), np.float32) * np.float32(min(random.exponential(1.2), 5))
    picture = np.clip(picture + noise, 0, 255).astype(np.uint8)
    if chance(0.3):
        picture = cv2.imdecode(
            cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(45, 95))))[1], 1
        )
    return picture
