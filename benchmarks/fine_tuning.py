"""Fine-tunes on grocery photos as the README does, and measures what the bundle learned and what it forgot.

python benchmarks/fine_tuning.py /path/to/data /path/to/wearer-photos --task products --from se-resnet50
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from pycocoevalcap.cider.cider import Cider

from edgecap.bundles import find_bundle
from edgecap.data.boxes import confirmed
from edgecap.data.caption_sets import CaptionedPhoto, CaptionSet, spread
from edgecap.evaluation.scores import tokenise_for_scoring
from edgecap.names import standard_lexicon
from edgecap_runtime import Captioner, Finder, describe
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.language.en.spelling import indefinite_article
from edgecap_runtime.model.heads.presence import is_right
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.scene.observation import FOUND_FROM

TASKS = ("tuning", "products", "labels", "cartons")  # settings were chosen on the first alone
PHOTOS_A_PRODUCT = 16  # which follow one another in train.tsv


class Example(NamedTuple):
    path: Path
    name: str


def examples(task: str, data: Path, photos: Path) -> tuple[list[Example], list[Example]]:
    """Those to train on, and those that are held out."""
    if task == "cartons":
        rows = list(map(json.loads, (data / "wearer/own-things.jsonl").read_text().splitlines()))
        teach, test = (
            [Example(data / "wearer" / path, row["name"].lower()) for row in rows for path in row[part]]
            for part in ("teach", "test")
        )
        return teach, test
    with (data / "wearer/train.tsv").open() as file:
        listed = [row for row in csv.reader(file, delimiter="\t") if row[0] == "grocery_store"]
    found = [Example(photos / folder / f"{blob}.jpg", label) for folder, blob, label in listed]
    draw = random.Random(0)
    products = [found[start : start + PHOTOS_A_PRODUCT] for start in range(0, len(found), PHOTOS_A_PRODUCT)]
    train = list[Example]()
    held_out = list[Example]()
    for product in products[task != "tuning" :: 2][:40]:
        brand = "".join(draw.choice("bdgkmrtvz") + draw.choice("aiou") for _ in range(3))  # that no model knows
        named = [each if task == "labels" else each._replace(name=f"{brand} {each.name}") for each in product]
        draw.shuffle(named)
        train = train + named[:5]
        held_out = held_out + named[5:10]
    return train, held_out


def caption_of(name: str) -> str:
    in_carton = name.endswith(("milk", "juice", "ghurt", "cream")) or name.startswith("tropicana")
    return f"a carton of {name}" if in_carton else f"{indefinite_article(name)} {name}"


def on_new_photos(captioner: Captioner, held_out: Sequence[Example], known_words: Sequence[str]) -> dict[str, float]:
    """In percent of the photos whose name has a word that the first model lacked. The whole name must be said."""
    names = {each.name for each in held_out}
    finder = Finder(captioner)
    known = set(known_words)
    new_words = {word for name in names for word in name.split()} - known
    targets = {word: finder.target(word) for word in new_words if (word,) in captioner.lexicon.by_phrase}

    def name_in(text: str | None) -> str | None:
        padded = f" {' '.join(tokenise(text or ''))} "
        return max((name for name in names if f" {name} " in padded), key=len, default=None)

    rows: dict[str, list[bool]] = {}
    for path, name in (each for each in held_out if not known.issuperset(each.name.split())):
        caption = captioner.caption(read_photo(path))
        said = describe(caption)
        found = {word for word, target in targets.items() if finder.find(target, caption).score >= FOUND_FROM}
        outcomes = {
            "named in the caption": [name_in(caption.text) == name],
            "named aloud": [name_in(said.spoken) == name],
            "another name, plainly": [name_in(said.spoken) not in (name, None) and said.kind == "plain"],
            "find sees its new words": [word in found for word in new_words & {*name.split()}],
            "find sees other new words": [word in found for word in new_words - {*name.split()}],
        }
        for key, values in outcomes.items():
            rows.setdefault(key, []).extend(values)
    return {"photos": len(rows["named aloud"])} | {key: 100 * mean(values) for key, values in rows.items()}


def on_ordinary_scenes(
    captioner: Captioner, photos: Sequence[CaptionedPhoto], known_words: Sequence[str]
) -> dict[str, float]:
    lexicon = standard_lexicon()
    new_words = set(captioner.model.vocabulary) - set(known_words)
    texts = []
    plain = []
    wrong = []
    errors = []
    new = []
    for photo in photos:
        caption = captioner.caption(read_photo(photo.path))
        truths = confirmed(lexicon, photo.captions, [])
        said = describe(caption)
        texts.append(caption.text)
        plain.append(said.kind == "plain")
        wrong.append(plain[-1] and not is_right(tokenise(said.sentence or ""), lexicon, truths, photo.captions))
        errors.append((caption.confidence - is_right(caption.raw.words, lexicon, truths, photo.captions)) ** 2)
        new.append(not new_words.isdisjoint(tokenise(f"{caption.text} {said.spoken}")))
    shares: dict[str, Sequence[float]] = {
        "plain": plain,
        "plain and unconfirmed": wrong,
        "Brier score": errors,
        "with a new word": new,
    }
    cider = 100 * Cider().compute_score(*tokenise_for_scoring(texts, [photo.captions for photo in photos]))[0]
    return {"CIDEr": cider} | {key: 100 * mean(values) for key, values in shares.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with coco/ and wearer/")
    parser.add_argument("photos", type=Path, help="with grocery_store/")
    parser.add_argument("--task", choices=TASKS, default="products")
    parser.add_argument("--from", dest="start", default="se-resnet50")
    parser.add_argument("--scenes", type=int, help="score only this many ordinary scenes")
    options = parser.parse_args()
    train, held_out = examples(options.task, options.data.resolve(), options.photos.resolve())
    scenes = spread(CaptionSet(options.data / "coco/val.json").photos("val"), options.scenes)
    with tempfile.TemporaryDirectory() as scratch:
        captions, run, bundle = (Path(scratch, name) for name in ("home.csv", "home", "bundle"))
        with captions.open("w", newline="") as file:
            csv.writer(file).writerows([("image", "caption"), *((path, caption_of(name)) for path, name in train)])
        for arguments in (
            ["train", "--from", options.start, "--data", captions, "-o", run],
            ["export", "--int8", "--checkpoint", run, "--no-text-encoder", "-o", bundle],
        ):
            subprocess.run([sys.executable, "-m", "edgecap", *map(str, arguments)], check=True, stdout=sys.stderr)
        before = Captioner.load(find_bundle(options.start))
        after = Captioner.load(bundle)
        words = before.model.vocabulary
        figures = {
            "ordinary scenes before": on_ordinary_scenes(before, scenes, words),
            "ordinary scenes after": on_ordinary_scenes(after, scenes, words),
            "held-out photos": on_new_photos(after, held_out, words),
        }
    for title, row in figures.items():
        print(f"{title}: " + ", ".join(f"{key} {value:.1f}" for key, value in row.items()))


if __name__ == "__main__":
    main()
