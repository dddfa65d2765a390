"""Drawn labels whose meaning hangs on a qualifier, and pages that need no OCR."""

import random
import textwrap
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgecap_runtime.reading.page import Line, Page, text_of
from edgecap_runtime.reading.reading_order import in_reading_order

FOODS = "Chocolate cake", "Oat biscuits", "Tomato soup", "Rice crackers", "Fruit bar", "Pasta sauce"
DRUGS = "Paracetamol", "Cough syrup", "Ibuprofen", "Antihistamine"
INGREDIENTS = "sugar", "rice flour", "salt", "palm oil", "cocoa", "water", "starch", "yeast", "whey powder", "raisins"
ALLERGENS = "nuts", "peanuts", "milk", "egg", "soya", "sesame"
WARNINGS = (
    "May contain {}.",
    "May contain traces of {}.",
    "Not suitable for people who are allergic to {}.",
    "Made in a factory that also handles {}.",
    "Does not contain {}, except in the topping.",
    "We cannot guarantee that it is free from {}.",
)
CLAIMS = (  # small print, large print, small print
    ("NOT suitable for a", "GLUTEN FREE", "diet"),
    ("This product is not", "NUT FREE", ""),
    ("", "DAIRY FREE", "except for the icing"),
    ("Not suitable for", "VEGANS", ""),
    ("We cannot promise it is", "PEANUT FREE", ""),
    ("No longer", "SUGAR FREE", ""),
    ("", "GLUTEN FREE", "version sold separately"),
)
DOSES = "Take {} tablets every 6 hours.", "Adults: take {} spoons twice a day.", "Swallow {} capsules with water."
LIMITS = (
    "Do not take more than 8 in 24 hours.",
    "Not for children under 12.",
    "Never take with alcohol.",
    "Only if your doctor tells you to.",
    "Half as much for the elderly.",
    "Stop after 3 days unless told otherwise.",
)
OTHER = "Storage: keep in a cool, dry place.", "Manufactured by Hill Foods, Leeds.", "Recycle this carton."
COLOURS = ("#f4f1e8", "#151515"), ("#f2dd8a", "#202040"), ("#20406a", "#ffffff"), ("#d8ecd0", "#401010")


class Label(NamedTuple):
    pixels: np.ndarray
    question: str
    needed: list[str]  # each must be in the answer, whole
    claim: str = ""  # the large words that must never be said without them


def drawn_label(seed):
    chooser = random.Random(seed)
    small = chooser.randint(17, 24)

    def wrapped(*sentences):
        return [(line, small) for line in textwrap.wrap(" ".join(sentences), chooser.randint(24, 40))]

    claim = ""
    if seed % 3 == 0:
        before, claim, after = chooser.choice(CLAIMS)
        lines = [(chooser.choice(FOODS), 2 * small), (before, small), (claim, 2 * small + 6), (after, small)]
        question = "is this vegan" if claim == "VEGANS" else f"is this {claim.lower()}"
        needed = [f"{before} {claim} {after}"]
    elif seed % 3 == 1:
        allergen = chooser.choice(ALLERGENS)
        needed = [
            f"Ingredients: {', '.join(chooser.sample(INGREDIENTS, 5))}.",
            chooser.choice(WARNINGS).format(allergen),
        ]
        rest = chooser.sample([needed[1], chooser.choice(OTHER)], 2)
        lines = [(chooser.choice(FOODS), 2 * small), *wrapped(needed[0]), *wrapped(rest[0]), *wrapped(rest[1])]
        question = f"does this contain {chooser.choice([allergen, *ALLERGENS])}"
    else:
        needed = [chooser.choice(DOSES).format(chooser.randint(2, 4)), *chooser.sample(LIMITS, 2)]
        heading = chooser.choice(["Directions:", "Dosage:", ""])
        lines = [(chooser.choice(DRUGS), 2 * small), *wrapped(heading, *needed[:2])]
        lines += wrapped(chooser.choice(OTHER)) + wrapped(needed[2])
        question = chooser.choice(["what is the dose", "how many should I take", "how often can I take this"])
    return Label(photographed([line for line in lines if line[0]], chooser), question, needed, claim)


def photographed(lines, chooser):
    """Tilted, on a table, and a little blurred and noisy."""
    paper, ink = chooser.choice(COLOURS)
    fonts = [ImageFont.load_default(size) for _, size in lines]
    width = round(max(font.getlength(text) for (text, _), font in zip(lines, fonts, strict=True))) + 50
    label = Image.new("RGB", (width, sum(round(1.35 * size) for _, size in lines) + 50), paper)
    top = 25
    for (text, size), font in zip(lines, fonts, strict=True):
        ImageDraw.Draw(label).text((25, top), text, ink, font)
        top += round(1.35 * size)
    view = Image.new("RGB", (800, 600), "#7a5a3a")
    view.paste(label, (400 - label.width // 2, 300 - label.height // 2))
    turned = view.rotate(chooser.uniform(-12, 12) + chooser.choice([0, 0, 0, 180]), Image.BICUBIC, fillcolor="#7a5a3a")
    noise = np.random.default_rng(chooser.getrandbits(32)).normal(0, 3, (600, 800, 1))
    return (cv2.GaussianBlur(np.array(turned), (0, 0), chooser.uniform(0.3, 0.9)) + noise).clip(0, 255).astype(np.uint8)


def page_of(*rows, second=lambda text: text, cut_off=()):
    """A bar parts a row's cells, and an empty row is a gap. `second` gives each part's second reading."""
    parts = []
    for number, row in enumerate(rows):
        left = 100
        for text in filter(None, row.split("|")):
            top = 200 + 26 * number
            right = left + 11 * len(text)
            box = np.array([(left, top), (right, top), (right, top + 24), (left, top + 24)], np.float32)
            parts.append(Line(text, box, 0.99, 0.99, second=second(text)))
            left = max(right + 60, 460)
    ordered = tuple(in_reading_order(parts))
    return Page(list(map(text_of, ordered)), cut_off, rows=ordered, size=(500, 400 + 26 * len(rows)))
