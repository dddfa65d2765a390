"""Memory must not follow the number of photos."""

import csv
import random
import re
import sys

import cv2

from edgecap.models.checkpoint import read_words
from edgecap.weights import SHIPPED
from tests.helpers import call, toy_photo

# A child's ru_maxrss starts at its parent's, which in a test run may be the larger.
REPORTING = """import atexit, edgecap.cli
atexit.register(lambda: print(open("/proc/self/status").read()))
edgecap.cli.main()"""


def peak_of_fine_tuning(folder, photos):
    """Captions of many lengths give every batch other shapes, as people's do."""
    folder.mkdir()
    draw, words, rows = random.Random(0), read_words(SHIPPED["se-resnet50"])[3:200], [("image", "caption")]
    for number in range(photos):
        cv2.imwrite(str(folder / f"{number}.png"), toy_photo("red", number))
        rows += [(f"{number}.png", " ".join(draw.choices(words, k=draw.randint(5, 14)))) for _ in range(3)]
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    options = ["--data", folder / "captions.csv", "--epochs", "1", "-o", folder / "run"]
    status = call(sys.executable, "-c", REPORTING, "train", "--from", "se-resnet50", *options)
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1])


def test_ten_times_the_photos_take_a_tenth_more_memory_at_most(tmp_path):
    few, many = (peak_of_fine_tuning(tmp_path / str(photos), photos) for photos in (18, 180))
    assert many / few < 1.1
