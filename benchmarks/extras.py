"""What the models beside the captioner cost, against a caption in the same run. Usage: extras.py PHOTOS [MODEL]"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from edgecap.bundles import find_bundle
from edgecap.evaluation.bench.table import markdown
from edgecap.research.text.similarity import Similarity
from edgecap_runtime.camera.photos import find_photos, read_photo
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.live.model_server import Answers
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.scene.observation import Query
from edgecap_runtime.scene.photo_index import PhotoSearch

_INDEXED, _TIMED = 10_000, 100
_CAPTIONS = ("A person riding a bicycle down a busy street", "Two people with a dog on a sidewalk in the city")


def main(folder: Path, model: str | None) -> None:
    bundle = find_bundle(model)
    captioner = Captioner.load(bundle)
    answers = Answers(captioner, gendered=False)
    similarity = Similarity()
    photos = find_photos(folder)[:_TIMED]
    frames = [np.asarray(cv2.resize(read_photo(path), (640, 480)), np.uint8) for path in photos]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"], library = scratch, Path(scratch, "photos")
        library.mkdir()
        for number in range(_INDEXED):  # a search reads the files' names and times, and no pixels
            (library / f"{number}.jpg").touch()
        index, random = PhotoSearch(captioner, library).index, np.random.default_rng(0)
        index.add((name, random.integers(0, 256, (1, 768), np.uint8)) for name in index.missing)

        def search(_: Pixels) -> object:
            return PhotoSearch(captioner, library).best("a dog")

        def frame_with(query: Query) -> Callable[[Pixels], object]:
            return lambda frame: answers.to(query, captioner.look(frame))

        jobs = {
            "a frame": frame_with(Query()),
            'a frame, finding "a bench"': frame_with(Query("a bench")),
            'a frame, finding "a red bus"': frame_with(Query("a red bus")),
            "a frame, with its regions": frame_with(Query(detail=True)),
            "the similarity of two captions": lambda _: similarity.score(*_CAPTIONS),
            f"a search of {_INDEXED:,} photos, with the check for changes": search,
        }
        times: dict[str, list[float]] = {name: [] for name in jobs}
        for frame in frames:
            for name, job in jobs.items():
                captioner.look(frame)  # so that no job pays for the cache that the one before it emptied
                started = time.perf_counter()
                job(frame)
                times[name].append(1000 * (time.perf_counter() - started))
    medians = {name: statistics.median(each) for name, each in times.items()}
    rows = [{"Job": name, "ms": f"{ms:.1f}", "Ratio": f"{ms / medians['a frame']:.2f}"} for name, ms in medians.items()]
    print(markdown(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else None)
