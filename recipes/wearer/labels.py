"""Choose the wearer photos to train on, and write each one's class label as a name of the table.

    python recipes/wearer/labels.py WEARER/train.tsv PHOTOS/labels.csv

The photos are expected beside the output, as `<set>/<blob>.jpg`. A photo with no usable label gets "a photo".
"""

import csv
import random
import sys
from collections import Counter
from pathlib import Path

from edgecap.names import standard_lexicon
from edgecap_runtime.model.vocabulary import tokenise

# These sets repeat themselves, so only so many photos of each are used.
MOST_PHOTOS = {
    "houses": 450, "doordetect": 400, "crosswalks": 200, "edub": 200, "egoshots": 450, "pot_curtain_toaster": 150,
    "office_items": 550, "clothing": 700, "coco_train2014": 500, "grocery_store": 1100,
}  # fmt: skip
MOST_OF_AN_EVERYDAY_PLACE = 80
MOST_OF_ANOTHER_PLACE = 15
EVERYDAY_FROM = 41
# Labels that the table words differently, or that it would take for something else. "" drops one.
RENAMED = {
    "red grapefruit": "grapefruit", "red beet": "beetroot", "brown cap mushroom": "mushrooms",
    "yoghurt": "carton of yoghurt", "soyghurt": "carton of yoghurt", "oatghurt": "carton of yoghurt",
    "sour cream": "carton of cream", "subway station platform": "underground station", "market outdoor": "market",
    "bakery shop": "bakery", "kindergarden classroom": "classroom", "church outdoor": "church",
    "museum indoor": "museum",
    "swimming pool outdoor": "swimming pool", "head cabbage": "cabbage", "domestic cat": "cat", "pot": "flower pot",
    "notebook": "", "file": "filing cabinet", "jersey": "t shirt", "carton": "cardboard box", "pitcher": "jug",
    "hand blower": "hair dryer", "cab": "taxi", "tub": "", "crane": "", "cardigan": "", "screen": "", "nail": "",
    "handle": "", "cart": "", "oboe": "", "person": "",
}  # fmt: skip


def name_of(row: dict[str, str]) -> str:
    label = row["label"]
    if row["set"] not in ("office_items", "pot_curtain_toaster"):
        label = RENAMED.get(label, label)
    return standard_lexicon().by_phrase.get(tuple(tokenise(label)), "a photo")


def main(listing: Path, output: Path) -> None:
    with listing.open() as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    random.Random(0).shuffle(rows)
    places = Counter(row["label"] for row in rows if row["set"] == "miniplaces")
    taken = Counter[str]()
    with output.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "caption"])
        for row in rows:
            group = row["set"]
            most = MOST_PHOTOS.get(row["set"], len(rows))
            if group == "miniplaces":
                group = row["label"]
                most = MOST_OF_AN_EVERYDAY_PLACE if places[group] >= EVERYDAY_FROM else MOST_OF_ANOTHER_PLACE
            taken[group] += 1
            if taken[group] <= most:
                writer.writerow([f"{row['set']}/{row['blob']}.jpg", name_of(row)])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
