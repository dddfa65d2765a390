"""How often "what colour is this?" is answered rightly, on model-labelled photos.

Only the first colour spoken counts, without "light" or "dark". A label has a second colour where the thing has two
about equally, or lies on their border: the strict figure takes only the first, and the lenient one either.
"""

import argparse
import csv
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.bench.table import markdown
from edgecap.evaluation.wearer import WearerPhoto
from edgecap.progress import track
from edgecap.weights import SHIPPED
from edgecap_runtime import Captioner, read_photo
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.model.heads.presence import NO_DETECTIONS
from edgecap_runtime.scene.colour import Colour, colour_of

LABELS = Path(__file__).with_name("colours")
WARM_LIGHT = (0.76, 0.9, 1)  # gains of blue, green and red: a lamp that the camera has only partly corrected


def labelled(listing: Path, clothes: bool = True) -> dict[Path, list[str]]:
    """The colours of the clothes in the wearer set's val.jsonl or test.jsonl, or else of its other things."""
    kinds = {photo.image: photo.kind for photo in read_json_lines(listing, WearerPhoto)}
    rows = csv.DictReader((LABELS / f"{listing.stem}.tsv").read_text().splitlines(), delimiter="\t")
    chosen = (row for row in rows if (kinds[row["image"]] == "clothes") == clothes)
    return {listing.parent / row["image"]: row["colours"].split() for row in chosen}


def figures(answers: Sequence[Colour], labels: Sequence[list[str]]) -> dict[str, float]:
    firsts = [answer.names[0].split()[-1] if answer.names else None for answer in answers]
    strict = np.array([first == label[0] for first, label in zip(firsts, labels, strict=True)])
    lenient = np.array([first in label for first, label in zip(firsts, labels, strict=True)])
    sure = np.array([answer.is_sure for answer in answers])
    return {
        "Strict %": 100 * strict.mean(),
        "Lenient %": 100 * lenient.mean(),
        "Sure %": 100 * sure.mean(),
        "Wrong, % of sure, strict": 100 * (sure & ~strict).sum() / max(sure.sum(), 1),
        "Wrong, % of sure, lenient": 100 * (sure & ~lenient).sum() / max(sure.sum(), 1),
    }


def measure(model: str | Path, photos: dict[Path, list[str]], warm: bool = False) -> dict[str, dict[str, float]]:
    """With the model's embedding, and from the pixels alone, as for a model that has no open vocabulary."""
    with Captioner.load(model, threads=1) as captioner:
        frames = [preprocess(read_photo(path), captioner.model.preprocessing.size) for path in photos]
        if warm:
            frames = [(frame * WARM_LIGHT).astype(np.uint8) for frame in frames]
        views = [captioner.look(frame) for frame in track(frames, str(model))]
    results = {}
    for evidence, own in {"both": views, "pixels": [replace(v, detections=NO_DETECTIONS) for v in views]}.items():
        started = time.process_time()
        answers = list(map(colour_of, frames, own))
        ms = (time.process_time() - started) * 1000 / len(frames)
        results[evidence] = {**figures(answers, list(photos.values())), "CPU ms": ms}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the wearer set's val.jsonl or test.jsonl")
    parser.add_argument("--models", nargs="+", default=list(SHIPPED))
    parser.add_argument("--things", action="store_true", help="in place of clothes. Only val.jsonl has them labelled")
    parser.add_argument("--warm", action="store_true", help="tint the photos as a warm lamp does")
    options = parser.parse_args()
    photos = labelled(options.data, clothes=not options.things)
    if not photos:
        parser.error(f"{options.data} has no such photos with a colour label")
    rows = [
        {"Model": model, "Evidence": evidence, **{key: f"{value:.1f}" for key, value in result.items()}}
        for model in options.models
        for evidence, result in measure(model, photos, options.warm).items()
    ]
    print(f"{len(photos)} photos\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
