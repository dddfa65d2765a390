"""Times `TextReader.read`, in a fresh process for each kind of photo.

    python benchmarks/reading.py SIGNS [--threads 2] [--facts LABELS] [--against OTHER_CHECKOUT ...]

SIGNS is a folder of photos. The other kinds are drawn here. Each row gives the time from the start of Python to the
first photo's text, the mean time for a photo after that, and the peak memory. LABELS is a file for
`eval --report print`. This checkout answers its questions, and the others read the whole of each photo.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

WORDS = """take one tablet with water twice a day and keep the rest in a cool place out of the reach of children
your account shows that 25 pounds were paid on 14 March so please call our office if this letter is wrong"""
# The photo's size, the size of the print in pixels, and the numbers of lines and of words in each.
DRAWN = {
    "dense page": ((1240, 1754), 21, 45, 16),
    "1080p frame": ((1920, 1080), 44, 8, 7),
    "12 megapixels": ((4000, 3000), 90, 12, 8),
}
FACTS = "expiry", "total", "banknote"
WORKER = r"""
import importlib, json, re, sys, time
module, started, threads, question, *photos = sys.argv[1:]
TextReader = importlib.import_module(module).TextReader
import cv2
clock = time.process_time if threads == "1" else lambda: time.time() - float(started)
cv2.setNumThreads(int(threads))
reader = TextReader(int(threads))
read = reader.read
if question:
    from edgecap_runtime.reading.facts.answer import answer_fact
    read = lambda frame: answer_fact(reader, frame, question, looks_like_money="note" in question)
read(cv2.imread(photos[0]))
first, total = clock(), 0
for photo in photos:
    frame, before = cv2.imread(photo), clock()
    read(frame)
    total += clock() - before
peak = int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])
print(json.dumps([first * 1000, total * 1000 / len(photos), peak / 1024]))
"""


def draw(path: Path, size: tuple[int, int], print_size: int, lines: int, words: int) -> Path:
    chooser = random.Random(0)
    page = Image.new("RGB", size, "#dcdad2")
    text = "\n".join(" ".join(chooser.choices(WORDS.split(), k=words)) for _ in range(lines))
    middle = (size[0] / 2, size[1] / 2)
    font = ImageFont.load_default(print_size)
    ImageDraw.Draw(page).multiline_text(middle, text, "#202020", font, "mm", print_size / 2)
    page.rotate(2, Image.Resampling.BILINEAR, fillcolor="#dcdad2").save(path)
    return path


def measure(checkout: Path, threads: int, photos: list[Path], question: str) -> list[float]:
    """On one thread the times are CPU time, which other work on the machine hardly changes."""
    (source,) = checkout.glob("runtime/edgecap_runtime/*/ocr.py")
    module = f"edgecap_runtime.{source.parent.name}.ocr"
    command = [sys.executable, "-c", WORKER, module, str(time.time()), str(threads), question, *map(str, photos)]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve() / "runtime")}
    return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("signs", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--facts", type=Path)
    parser.add_argument("--against", type=Path, nargs="*", default=[])
    arguments = parser.parse_args()
    print("| Photos | Checkout | First photo, ms | Each photo, ms | Peak memory, MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        kinds = {"signs": sorted(arguments.signs.glob("*.jpg"))}
        kinds |= {name: [draw(Path(folder, f"{name}.jpg"), *layout)] for name, layout in DRAWN.items()}
        questions = {}
        for label in map(json.loads, arguments.facts.read_text().splitlines() if arguments.facts else []):
            if label["kind"] in FACTS:
                kinds.setdefault(label["kind"], []).append(arguments.facts.parent / label["image"])
                questions[label["kind"]] = label["question"]
        for name, photos in kinds.items():
            for checkout in (Path(__file__).parents[1], *arguments.against):
                question = "" if checkout in arguments.against else questions.get(name, "")
                figures = (f"{each:,.0f}" for each in measure(checkout, arguments.threads, photos, question))
                print("|", " | ".join([name, checkout.resolve().name, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
