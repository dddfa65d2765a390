"""Time and peak memory of `caption`, `eval` and `train`, on some photos and on ten times as many."""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from edgecap.bundles import find_bundle
from edgecap.data.caption_sets import CaptionSet, spread
from edgecap.evaluation.bench.table import markdown
from edgecap.weights import DEFAULT_MODEL

COMMANDS = ("caption", "eval", "train")


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the command's largest process."""
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "edgecap", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"edgecap {arguments[0]} failed.")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="captions, for at least ten times --photos")
    parser.add_argument("--photos", type=int, default=80)
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--from", dest="start", default=DEFAULT_MODEL, help='the model to fine-tune, or "" for none')
    options = parser.parse_args()
    everything = CaptionSet(options.data).photos("train")
    bundle = None if options.commands == ["train"] else find_bundle(DEFAULT_MODEL).folder
    start = ["--from", options.start] if options.start else []
    if len(everything) < 10 * options.photos:
        parser.error(f"{options.data} has only {len(everything)} photos")
    rows = {command: {"Command": f"`{command}`"} for command in options.commands}
    for count in (options.photos, 10 * options.photos):
        photos = spread(everything, count)
        with tempfile.TemporaryDirectory() as scratch:
            data, run, cache = (Path(scratch, name) for name in ("captions.csv", "run", "cache"))
            with data.open("w", newline="") as file:
                csv.writer(file).writerows([("image", "caption"), *((p.path, c) for p in photos for c in p.captions)])
            commands: dict[str, list[object]] = {
                "caption": ["--model", bundle, *(photo.path for photo in photos)],
                "eval": ["--model", bundle, "--data", data],
                "train": [*start, "--data", data, "--epochs", 1, "-o", run, "--cache", cache],
            }
            for command, row in rows.items():
                row[f"{count} photos"] = "{:.1f} s, {:.0f} MB".format(*measure(command, *commands[command]))
    print(markdown(list(rows.values())))


if __name__ == "__main__":
    main()
