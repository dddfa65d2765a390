"""Times each command, each kind of request and the Python API, on small and large inputs."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil

from edgecap.bundles import find_bundle
from edgecap.data.caption_sets import CaptionSet, spread
from edgecap.evaluation.bench.table import markdown
from edgecap.weights import DEFAULT_MODEL
from edgecap_runtime import Assistant, Captioner, OwnThings, PhotoSearch, TextReader, describe, read_photo
from edgecap_runtime.camera.photos import find_photos
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.vlm_folder import prepare_vlm
from edgecap_runtime.reading.gtin import has_check_digit
from edgecap_runtime.scene import questions
from edgecap_runtime.scene.answers import Answers
from edgecap_runtime.scene.observation import Job, Query
from edgecap_runtime.system.board import processor

EDGECAP = [sys.executable, "-m", "edgecap"]
_INDEXED = 10_000
_TIMED = 30
_REGIONS = Job(lambda answers, view: answers.regions.describe(view))
_COLOUR = Job(lambda _, view: questions.colour(view))
_PARTS = ("api", "requests", "run", "commands")
_ASKED = 9  # photos for each request
_FRAME_SIDES = {"640 px": 640, "1920 px": 1920}  # the longer one
_PRODUCTS = 100_000
_VIDEO = "videos/sidewalk_dog_handheld.mp4"
# Each one's words, and the kind of photo that it is asked of.
REQUESTS = {
    "Describe the scene": "first-person",
    "What is this?": "groceries",
    "What am I holding?": "first-person",
    "What colour is this?": "clothes",
    "Find a cup": "first-person",
    "How many people are there?": "street",
    "Is the light on?": "first-person",
    "Read this": "expiry",
    "When does this expire?": "expiry",
    "Scan the barcode": "code",
    "What does the display say?": "display",
    "What banknote is this?": "banknote",
    "What is this made of?": "things",
    "Tell me more": "first-person",
    "What time is it?": "first-person",
}


def write_photos(sources: Sequence[Path], folder: Path, count: int, tiles: int = 1) -> list[Path]:
    """JPEGs of 640x480, or with `tiles` of 6, mosaics of 4000x3000 with a sensor's noise, as from a phone."""
    folder.mkdir()
    photos = map(read_photo, itertools.cycle(sources))
    size = (640, 480) if tiles == 1 else (4000, 3000)
    for number in range(count):
        rows = [np.hstack([cv2.resize(next(photos), (640, 480)) for _ in range(tiles)]) for _ in range(tiles)]
        pixels = cv2.resize(np.vstack(rows), size, interpolation=cv2.INTER_CUBIC)
        if tiles > 1:
            pixels = cv2.add(pixels, np.random.default_rng(number).integers(0, 5, pixels.shape, np.uint8))
        cv2.imwrite(str(folder / f"{number:04}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return find_photos(folder)


def file_to_text(captioner: Captioner, photo: Path) -> str:
    return captioner.caption(read_photo(photo, captioner.model.preprocessing.size)).text


def medians_ms(
    jobs: dict[str, Callable[[int], object]], turns: int, clock: Callable[[], float] = time.perf_counter
) -> dict[str, float]:
    """The jobs take turns, and each is given the turn's number."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in range(turns):
        for name, job in jobs.items():
            started = clock()
            job(turn)
            times[name].append(1000 * (clock() - started))
    return {name: statistics.median(each) for name, each in times.items()}


def processor_seconds(process: psutil.Process) -> float:
    """Of a process and its children, which come and go: there is an aplay for each sentence."""
    seconds = 0.0
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:4])
    return seconds + sum(process.cpu_times()[:4])  # last, since a child's time goes to its parent when it ends


def share_of_a_core(bundle: Path, video: Path, seconds: float = 8) -> float:
    """Of `run` with all its processes, from its first sentence on."""
    command = [*EDGECAP, "run", "--model", bundle, "--video", video, "--audio-device", "null", "--json"]
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        share = share_over(process, seconds)
        process.communicate()
    return share


def share_over(process: psutil.Process, seconds: float) -> float:
    started = time.monotonic()
    before = processor_seconds(process)
    time.sleep(seconds)
    if process.poll() is not None:
        raise RuntimeError(f"`run` ended within the {seconds} s that it was timed for.")
    return (processor_seconds(process) - before) / (time.monotonic() - started)


def api_rows(bundle: Path, small: list[Path], large: list[Path], scratch: Path) -> dict[str, float]:
    captioner = Captioner.load(bundle, threads=1)
    reader = TextReader(1)
    frames = list(map(read_photo, small[:_TIMED]))
    own = OwnThings(captioner)
    answers = Answers(captioner, False, own=own)
    (library := scratch / "library").mkdir()
    for number in range(_INDEXED):  # a search reads the files' names and times, and no pixels
        (library / f"{number}.jpg").touch()
    index = PhotoSearch(captioner, library).index
    random = np.random.default_rng(0)
    index.add((name, random.integers(0, 256, (1, 768), np.uint8)) for name in index.missing)

    def frame_with(query: Query, turn: int) -> object:
        # Another frame for each job, or the sentence of the one before would be used again.
        return answers.to(query, captioner.look(frames[(turn + len(str(query))) % _TIMED]))

    megabytes = statistics.mean(each.stat().st_size for each in large) / 1e6
    return medians_ms(
        {
            "`caption`, of a 640x480 frame": lambda turn: captioner.caption(frames[turn]),
            "From a 640x480 JPEG to text": lambda turn: file_to_text(captioner, small[turn]),
            f"From a 12-megapixel JPEG of {megabytes:.1f} MB to text": lambda turn: file_to_text(
                captioner, large[turn % len(large)]
            ),
            "`look`": lambda turn: captioner.look(frames[turn]),
            "`look` and `describe`": lambda turn: describe(captioner.look(frames[turn])),
            "A frame of `run`, with its regions": partial(frame_with, Query(job=_REGIONS)),
            "A frame of `run`, with its colour": partial(frame_with, Query(job=_COLOUR)),
            "`TextReader.read`": lambda turn: reader.read(frames[turn]),
            f"`PhotoSearch` of {_INDEXED:,} indexed photos": lambda _: PhotoSearch(captioner, library).best("a dog"),
        },
        _TIMED,
    )


def photos_of(data: Path, kind: str, count: int) -> list[Path]:
    """Validation photos, evenly spread over those of that kind."""
    photos = []
    for folder in (data / "wearer", data / "print"):
        rows = map(json.loads, (folder / "val.jsonl").read_text().splitlines())
        photos += [folder / row["image"] for row in rows if row["kind"] == kind]
    return [photos[index * len(photos) // count] for index in range(count)]


def frame_of(photo: Path, side: int) -> Pixels:
    pixels = read_photo(photo)
    scale = side / max(pixels.shape[:2])
    return np.asarray(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC), np.uint8)


def request_rows(bundle: Path, data: Path) -> Iterator[dict[str, str]]:
    """Processor time on one thread, from the words and the pixels to the answer."""
    assistant = Assistant(Captioner.load(bundle, threads=1), threads=1)

    def ask(words: str, frames: list[Pixels], turn: int) -> object:
        return assistant.ask(words, frames[turn])

    for words, kind in REQUESTS.items():
        photos = photos_of(data, kind, _ASKED)
        row = {"Request, warm": words}
        for size, side in _FRAME_SIDES.items():
            job = partial(ask, words, [frame_of(photo, side) for photo in photos])
            ms = medians_ms({words: job}, _ASKED, time.process_time)[words]  # which leaves out an engine's loading
            row[f"{size}, ms"] = f"{ms:.1f}"
        yield row


def write_products(path: Path) -> Path:
    numbers = (f"40{number:011}" for number in range(10 * _PRODUCTS))  # one in ten ends in its check digit
    rows = (f"{number},Oat drink {number}\n" for number in numbers if has_check_digit(number))
    path.write_text("code,name\n" + "".join(rows))
    return path


def commands(
    model: str, bundle: Path, data: Path, small: list[Path], large: list[Path], scratch: Path
) -> Iterator[tuple[str, int, list[object]]]:
    """Each one's title, its number of photos, and its arguments. `make scaling` has `train`."""
    ours = ["--model", bundle]
    folder = small[0].parent
    signs = find_photos(data / "scenetext")
    for name, words in {"caption": [], "find --quick": ["a bench"], "ask": ["where am I"]}.items():
        yield f"`{name}`, one photo", 1, [*name.split(), *words, *ours, small[0]]
        yield f"`{name}`, {len(small)} photos", len(small), [*name.split(), *words, *ours, folder]
    yield "`find`, one photo", 1, ["find", "a bench", *ours, small[0]]
    yield "`ask` for a date in print", 1, ["ask", "when does this expire", *ours, *photos_of(data, "expiry", 1)]
    yield "`ask` an open question", 1, ["ask", "what is this made of", *ours, *photos_of(data, "things", 1)]
    yield f"`caption --spoken`, {len(small)} photos", len(small), ["caption", "--spoken", *ours, folder]
    yield f"`caption`, {len(large)} of 12 megapixels", len(large), ["caption", *ours, *large]
    for state in ("new", "indexed"):
        yield f"`search`, {len(small)} {state} photos", len(small), ["search", "a dog", *ours, folder]
    yield "`read`, one sign", 1, ["read", signs[0]]
    yield f"`read`, {len(signs)} signs", len(signs), ["read", *signs]
    yield "`teach`, five photos", 5, ["teach", "my sign", *ours, *signs[:5]]
    yield f"`products`, {_PRODUCTS:,} rows", 0, ["products", write_products(scratch / "products.csv")]
    yield "`eval`, 100 photos", 100, ["eval", *ours, "--data", data / "coco/rooms-test.json"]
    devices = ["--camera", (data / _VIDEO).resolve().as_uri(), "--audio-device", "null", "--microphone", "null"]
    yield "`doctor`, less the time that it speaks", 0, ["doctor", *ours, *devices]
    yield "`similarity`", 0, ["similarity", "a dog on a couch", "a puppy on a sofa"]
    yield "`story`, five photos", 0, ["story", *small[:5]]
    yield "`export`", 0, ["export", "--checkpoint", model, "--no-text-encoder", "-o", scratch / "bundle"]


def command_rows(timed: Iterable[tuple[str, int, list[object]]], unit_ms: float) -> Iterator[dict[str, str]]:
    for title, count, arguments in timed:
        started = time.perf_counter()
        subprocess.run([*EDGECAP, *map(str, arguments)], check=True, capture_output=True)
        seconds = time.perf_counter() - started
        ratio = f"{1000 * seconds / count / unit_ms:.2f}" if count > 5 else ""
        yield {"Command, from a cold start": title, "Seconds": f"{seconds:.2f}", "Ratio for each photo": ratio}


def caption_ms(bundle: Path, small: list[Path]) -> float:
    captioner = Captioner.load(bundle, threads=1)
    frames = list(map(read_photo, small[:_TIMED]))
    return medians_ms({"caption": lambda turn: captioner.caption(frames[turn])}, len(frames))["caption"]


def print_table(rows: Iterable[dict[str, str]]) -> None:
    print(markdown(list(rows)), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with coco/, print/, scenetext/, videos/ and wearer/")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--photos", type=int, default=500)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--only", default="", help="time only the commands whose title has this")
    options = parser.parse_args()
    bundle = find_bundle(options.model).folder
    if {"requests", "commands"} & set(options.parts):
        prepare_vlm()  # or its export would be timed, or the offer to download it
    sources = [each.path for each in spread(CaptionSet(options.data / "coco/test.json").photos("test"), options.photos)]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["XDG_DATA_HOME"] = name  # where `teach` and `products` write
        if {"api", "commands"} & set(options.parts):
            small = write_photos(sources, scratch / "small", options.photos)
            large = write_photos(sources, scratch / "large", 10, tiles=6)
        if "api" in options.parts:
            warm = api_rows(bundle, small, large, scratch)
            unit = next(iter(warm.values()))
            print_table(
                {"Python, warm": job, "ms": f"{ms:.1f}", "Ratio": f"{ms / unit:.2f}"} for job, ms in warm.items()
            )
        if "requests" in options.parts:
            print_table(request_rows(bundle, options.data))
        if "run" in options.parts:
            share = share_of_a_core(bundle, options.data / _VIDEO)
            print(f"`run` on the dog walk: {share:.0%} of a core.\n")
        if "commands" in options.parts:
            timed = commands(options.model, bundle, options.data, small, large, scratch)
            print_table(command_rows((each for each in timed if options.only in each[0]), caption_ms(bundle, small)))
    print(f"{options.model}, {processor()}")


if __name__ == "__main__":
    main()
