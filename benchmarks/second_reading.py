"""How often a second reading shares the first one's mistake, on drawn figures that are small, blurred and noisy.

python benchmarks/second_reading.py [--lines 400]
"""

import argparse
import random
import re
from collections import Counter

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgecap_runtime import TextReader
from edgecap_runtime.camera.preprocess import Pixels

FIGURE = re.compile(r"\d+(?:\.\d+)*")


def draw(chooser: random.Random) -> tuple[str, Pixels]:
    amount = f"{chooser.randint(1, 299)}.{chooser.randint(0, 99):02}"
    day = f"{chooser.randint(1, 28):02}.{chooser.randint(1, 12):02}.{chooser.randint(2024, 2031)}"
    dose = chooser.choice(["0.5", "2.5", "1", "3", "5", "8", "15", "60", "125"])
    text = chooser.choice([f"Total {amount}", f"Use by {day}", f"Take {dose} ml daily"])
    page = Image.new("L", (320, 320), 215)
    ImageDraw.Draw(page).text((160, 160), text, 50, ImageFont.load_default(chooser.randint(11, 18)), "mm")
    page = page.rotate(chooser.uniform(-8, 8), Image.Resampling.BILINEAR, fillcolor=215)
    noise = np.random.default_rng(chooser.getrandbits(32)).normal(0, 5, page.size)
    grey = cv2.GaussianBlur(np.array(page), (0, 0), chooser.uniform(0.8, 2.0)) + noise
    return text, np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lines", type=int, default=400)
    chooser = random.Random(0)
    reader = TextReader(1)
    counts: Counter[tuple[bool, bool]] = Counter()
    for _ in range(parser.parse_args().lines):
        text, frame = draw(chooser)
        page = reader.checked(frame, reader.page(frame))
        if figures := FIGURE.findall(re.sub(r" ?[.,] ?", ".", " ".join(page.lines))):
            counts[figures == FIGURE.findall(text), page.lines_with_doubts == page.lines] += 1
    print("| First reading | Firm | Doubted |\n|---|---|---|")
    for name, is_right in (("Right", True), ("Wrong", False)):
        print(f"| {name} | {counts[is_right, True]} | {counts[is_right, False]} |")


if __name__ == "__main__":
    main()
