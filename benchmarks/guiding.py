"""Finding and guiding on videos that pan and zoom over photos, and what a search costs.

python benchmarks/guiding.py small/test.jsonl [--live] [--model BUNDLE]

Each video is of a small thing that is alone of its class, that may be touched, and that the search of the photo finds.
The videos are played to the narrator on their own clock. With --live, the first is played by `edgecap run` instead.
"""

import argparse
import itertools
import json
import math
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import psutil
from commands import EDGECAP, share_over

from edgecap.bundles import find_bundle
from edgecap.data.boxes import Box
from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.finding import BoxedPhoto
from edgecap.evaluation.requested import play
from edgecap_runtime import Captioner, read_photo, safety
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.intent import Intent
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.scene.answers import Answers
from edgecap_runtime.scene.following import Bearing
from edgecap_runtime.scene.search import Search, find_closely

FPS = 15
SEARCH_S = 4
GUIDE_S = 16
LIVE_S = 60
TIMED_S = 10
SIZE = (1920, 1080)


def camera(box: Box, t: float) -> Window:
    """It sways over the whole photo during the search, and then turns to the thing and closes in, still swaying.

    The thing stays whole in the view.
    """
    progress = float(np.interp(t, (SEARCH_S + 6, SEARCH_S + GUIDE_S), (0, 1)))
    side = 0.95 - 0.55 * progress
    across = 0.5 + (box.x - 0.5) * progress + 0.025 * math.sin(1.5 * t)
    down = 0.5 + (box.y - 0.5) * progress + 0.02 * math.sin(1.1 * t)
    spare_across = max(side - box.width, 0) / 2
    spare_down = max(side - box.height, 0) / 2
    across = min(max(across, box.x - spare_across), box.x + spare_across)
    down = min(max(down, box.y - spare_down), box.y + spare_down)
    return Window.around((across, down), side, side)


def frames(photo: Pixels, box: Box, seconds: float) -> Iterator[Pixels]:
    large = np.asarray(cv2.resize(photo, SIZE, interpolation=cv2.INTER_CUBIC), np.uint8)
    for index in range(round(seconds * FPS)):
        yield np.asarray(cv2.resize(camera(box, index / FPS).crop(large), SIZE), np.uint8)


def true_bearing(box: Box, t: float) -> Bearing:
    window = camera(box, t)
    side = window.right - window.left
    across = (box.x - window.left) / side
    down = (box.y - window.top) / side
    return Bearing.of(Window(across, down, across, down))


def cases(answers: Answers, file: Path) -> Iterator[tuple[Pixels, Box]]:
    for photo in read_json_lines(file, BoxedPhoto):
        labels = [box.label for box in photo.boxes]
        boxes = [box for box in photo.boxes if 0.003 <= box.area <= 0.03 and labels.count(box.label) == 1]
        boxes = [box for box in boxes if not safety.guide_refusal(box.label.split(), is_taught=False)]
        if boxes:
            view = answers.captioner.look(read_photo(file.parent / photo.image))
            closer = cache(view.closer)
            for box in boxes:
                if Search(answers.finder, answers.finder.target(box.label)).photo(view, closer).found:
                    yield view.frame, box


def looks_per_search(answers: Answers, photo: Pixels, box: Box) -> float:
    """By processor time, for a 1080p frame."""
    frame = np.asarray(cv2.resize(photo, SIZE), np.uint8)
    started = time.process_time()
    view = answers.captioner.look(frame)
    looked = time.process_time()
    find_closely(answers.finder, answers.finder.target(box.label), view)
    return (time.process_time() - started) / (looked - started)


def time_live(bundle: Path, photo: Pixels, box: Box) -> None:
    """The camera sways, forwards and then backwards in time, so that the view never rests."""
    swaying = list(frames(photo, box, SEARCH_S))
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder) / "swaying.mp4"
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), FPS, SIZE)
        for frame in itertools.islice(itertools.cycle([*swaying, *swaying[::-1]]), LIVE_S * FPS):
            writer.write(frame)
        writer.release()
        command = [*EDGECAP, "run", "--model", bundle, "--video", video, "--audio-device", "null", "--json"]
        with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
            run.stdout.readline()
            seconds_until(run, "find a giraffe", "Looking for")
            print(f"Searching in vain: {share_over(run, TIMED_S):.0%} of a core")
            print(f"Told of {box.label} after {seconds_until(run, f'find the {box.label}', f'{box.label}, '):.1f} s")
            seconds_until(run, "guide me to it", "o'clock")
            print(f"Following: {share_over(run, TIMED_S):.0%} of a core")
            run.terminate()


def seconds_until(run: psutil.Popen, request: str, words: str) -> float:
    """From a request until the start of a sentence with those words."""
    started = time.monotonic()
    print(request, file=run.stdin, flush=True)
    for line in run.stdout:
        if words in json.loads(line).get("text", ""):
            return time.monotonic() - started
    raise RuntimeError(f'"{request}" never got "{words}".')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--live", action="store_true")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    bundle = find_bundle(arguments.model)
    captioner = Captioner.load(bundle, threads=1)
    found = cases(Answers(captioner, gendered=False), arguments.photos)
    if arguments.live:
        time_live(bundle.folder, *next(found))
        return
    delays = []
    ratios = []
    sides = []
    heights = []
    shares = []
    for photo, box in found:
        answers = Answers(captioner, gendered=False)
        ratios.append(looks_per_search(answers, photo, box))
        requests = {0: Intent("find it", "find", box.label), SEARCH_S * FPS: Intent("guide me to it", "guide")}
        moments = list(play(answers, frames(photo, box, SEARCH_S + GUIDE_S), FPS, requests))
        told = (each.t for each in moments[: SEARCH_S * FPS] if each.utterance and each.utterance.kind == "answer")
        delays.append(next(told, math.inf))
        first = next((index for index, each in enumerate(moments) if each.bearing), len(moments))
        for each in moments[first:]:  # a frame in which the thing is lost counts as wrong
            truth = true_bearing(box, each.t)
            sides.append(each.bearing is not None and each.bearing.side == truth.side)
            heights.append(each.bearing is not None and each.bearing.height == truth.height)
        heard = [each.utterance.text for each in moments if each.utterance and each.utterance.text]
        guided = len(moments) - first
        right = sum(sides[len(sides) - guided :])
        shares.append(right / max(guided, 1))
        print(f"{box.label}: {right} of {guided} frames.", *heard, flush=True)
    print(
        f"Told within {SEARCH_S} s: {sum(map(math.isfinite, delays))} of {len(delays)}; median {median(delays):.1f} s"
    )
    print(f"Guided frames with the right clock direction: {np.mean(sides):.1%}; height: {np.mean(heights):.1%}")
    print(f"The clock direction in the median video: {median(shares):.1%}")
    print(f"A search of a 1080p photo, in looks: median {median(ratios):.1f}, most {max(ratios):.1f}")


if __name__ == "__main__":
    main()
