"""Measures barcodes: how many drawn ones are read, the import of a table of products, and the cost of a watch.

python benchmarks/codes.py drawn --count 400
python benchmarks/codes.py products --count 3000000
python benchmarks/codes.py watch --model BUNDLE --photo shop.jpg
"""

import argparse
import gzip
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import psutil
import zxingcpp
from drawn_codes import FRAME_SIZE, label, photograph, random_pose

from edgecap_runtime import read_photo
from edgecap_runtime.reading import gtin
from edgecap_runtime.reading.codes import scan
from edgecap_runtime.reading.product_table import ProductTable

_EXPORT_COLUMNS = 210
_VIDEO_FPS = 15
_MEASURED_S = 15


def product_number(chance: random.Random) -> str:
    body = str(chance.randrange(10**11, 10**12))
    return next(body + digit for digit in "0123456789" if gtin.has_check_digit(body + digit))


def drawn(count: int, seed: int) -> None:
    """In 1080p frames, beside zxing-cpp alone."""
    cv2.setNumThreads(1)
    chance = random.Random(seed)
    tallies: dict[str, Counter[str]] = {"EAN13": Counter(), "QRCode": Counter()}
    seconds = 0.0
    for index in range(count):
        pose = random_pose(chance)
        kind = "EAN13" if index % 4 else "QRCode"
        text = product_number(chance)
        if kind == "QRCode":
            text = f"https://example.org/{text}"
            pose = replace(pose, module=1.6 * pose.module, blur=0.7 * pose.blur, wrap=0.6 * pose.wrap)
        frame = photograph(label(text, kind), pose, seed=index)
        started = time.process_time()
        ours = {code.text for code in scan(frame).codes}
        seconds += time.process_time() - started
        alone = {result.text for result in zxingcpp.read_barcodes(frame)}
        tallies[kind].update(drawn=1, right=int(text in ours), wrong=int(bool(ours - {text})))
        tallies[kind].update(zxing_right=int(text in alone), zxing_wrong=int(bool(alone - {text})))
    for kind, tally in tallies.items():
        print(kind, dict(tally))
    print(f"{1000 * seconds / count:.0f} ms of processor time a frame")


def products(count: int, seed: int) -> None:
    """From a file in the shape of Open Food Facts' export, in random order, with rows of about 1 kB."""
    chance = random.Random(seed)
    headings = ["code", "url", "creator", "product_name", "quantity", "brands", "ingredients_text"]
    others = range(_EXPORT_COLUMNS - len(headings))
    rest = "water, oats, rapeseed oil, salt, " * 24 + "\t" * len(others)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "export.csv.gz"
        with gzip.open(path, "wt", compresslevel=1) as file:
            print(*headings, *(f"column_{index}" for index in others), sep="\t", file=file)
            for index in range(count):
                file.write(f"{product_number(chance)}\tu\tc\tOat drink number {index}\t1 l\tAcme\t{rest}\n")
        command = ["env", f"XDG_DATA_HOME={folder}", sys.executable, "-m", "edgecap", "products", str(path)]
        subprocess.run(command, check=True)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        table = ProductTable(Path(folder) / "edgecap/products.sqlite")
        numbers = [product_number(chance) for _ in range(1000)]
        started = time.process_time()
        for number in numbers:
            table.look_up(number)
        look_up_ms = 1000 * (time.process_time() - started) / len(numbers)
        print(f"import: {usage.ru_utime + usage.ru_stime:.1f} s of processor time, {usage.ru_maxrss / 1024:.0f} MB")
        print(f"table: {table.path.stat().st_size / 1e6:.0f} MB, {look_up_ms:.2f} ms a look-up")


def watch(model: str, photo: str) -> None:
    """The processor's share for all of `edgecap run`, on a 1080p video with no code, before and during a watch."""
    picture = cv2.resize(read_photo(photo), FRAME_SIZE)
    with tempfile.TemporaryDirectory() as folder:
        video = f"{folder}/turning.mp4"
        writer = cv2.VideoWriter(video, cv2.VideoWriter.fourcc(*"mp4v"), _VIDEO_FPS, FRAME_SIZE)
        for index in range(_VIDEO_FPS * (2 * _MEASURED_S + 30)):
            writer.write(np.roll(picture, 4 * index, axis=1))
        writer.release()
        command = [sys.executable, "-m", "edgecap", "run", "--video", video, "--model", model, "--mute"]
        command += ["--talkativeness", "on-request"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as running:
            assert running.stdin and running.stdout
            for request in ("what time is it", "scan the barcode"):
                print(request, file=running.stdin, flush=True)
                heard = running.stdout.readline().strip()
                time.sleep(2)
                print(f'{_share_of_a_core(running.pid):.3f} of a core, after "{heard}"')
            running.terminate()


def _share_of_a_core(pid: int) -> float:
    def seconds() -> float:
        """With the children that have ended, such as the idle listener."""
        main = psutil.Process(pid)
        return float(sum(sum(each.cpu_times()[:4]) for each in (main, *main.children(recursive=True))))

    before = seconds()
    time.sleep(_MEASURED_S)
    return (seconds() - before) / _MEASURED_S


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["drawn", "products", "watch"])
    parser.add_argument("--model", help="A bundle, for the watch.")
    parser.add_argument("--photo", help="A scene with no code in it, for the watch.")
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.what == "watch":
        watch(arguments.model, arguments.photo)
    elif arguments.what == "drawn":
        drawn(arguments.count, arguments.seed)
    else:
        products(arguments.count, arguments.seed)
