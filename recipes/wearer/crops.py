"""Write tilted crops of the labelled photos, so that a distilled embedding learns from more views of each thing.

python recipes/wearer/crops.py PHOTOS/labels.csv CROPS/labels.csv
"""

import csv
import random
import sys
from pathlib import Path

import cv2

from edgecap.data.caption_sets import CaptionSet
from edgecap_runtime.camera.photos import read_photo

CROPS_A_PHOTO = 2
SIZE = 224
SMALLEST_SIDE = 150  # a crop of a smaller photo would be a blur


def main(labels: Path, output: Path) -> None:
    draw = random.Random(0)
    rows = [("image", "caption")]
    output.parent.mkdir(parents=True, exist_ok=True)
    for photo in CaptionSet(labels).photos("train"):
        pixels = read_photo(photo.path)
        for _ in range(CROPS_A_PHOTO * (max(pixels.shape) >= SMALLEST_SIDE)):
            centre = SIZE * draw.uniform(0.2, 0.8), SIZE * draw.uniform(0.2, 0.8)
            turn = cv2.getRotationMatrix2D(centre, draw.uniform(-15, 15), draw.uniform(1.1, 1.6))
            crop = cv2.warpAffine(cv2.resize(pixels, (SIZE, SIZE)), turn, (SIZE, SIZE), borderMode=cv2.BORDER_REFLECT)
            rows.append((f"{len(rows)}.jpg", photo.captions[0]))
            cv2.imwrite(str(output.parent / rows[-1][0]), cv2.convertScaleAbs(crop, alpha=draw.uniform(0.7, 1.15)))
    with output.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
