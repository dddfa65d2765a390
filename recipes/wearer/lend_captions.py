"""Lend the captions that `edgecap label` drafted to the photos that SigLIP 2 finds they fit, and drop the misfits.

    python recipes/wearer/lend_captions.py PHOTOS/labels.csv PHOTOS/drafts.csv PHOTOS/captions.csv

A photo with a class label borrows only from photos with the same label, and one without only within its set.
"""

import csv
import re
import sys
from pathlib import Path

from embeddings import embed_photos, embed_texts

from edgecap.data.caption_sets import CaptionSet
from edgecap.data.things import mentioned
from edgecap.names import standard_lexicon
from edgecap_runtime.model.lexicon import OWN_BODY, PERSON

CAPTIONS_A_PHOTO = 2
# Cosines. A draft is a misfit when it is among the worst of its set, and a loan must fit nearly as well as most drafts do.
DROPPED_SHARE, LOAN_QUANTILE = 0.2, 0.3
NOBODY_ELSE = ("egothink", "egopoint", "grocery_store", "clothing")
DEFINITION = re.compile(r"\b(?:is|are) (?:a|an|shown|seen)\b|\b(?:shot|image|photo|view)\b")


def main(labels_file: Path, drafts_file: Path, output: Path) -> None:
    folder, lexicon = labels_file.parent, standard_lexicon()
    label_of = {str(photo.id): photo.captions[0] for photo in CaptionSet(labels_file).photos("train")}
    drafts = {str(photo.id): photo.captions[0] for photo in CaptionSet(drafts_file, folder).photos("train")}
    named = {image: mentioned(lexicon, [text]) for image, text in drafts.items()}
    drafts = {
        image: text
        for image, text in drafts.items()
        if not DEFINITION.search(text) and not (image.startswith(NOBODY_ELSE) and PERSON in named[image])
    }
    images = list(dict.fromkeys([*drafts, *label_of]))
    photos = embed_photos([(folder / image).resolve() for image in images])
    cosines = photos @ embed_texts(list(drafts.values())).T  # [photos, drafts]
    own, sets = cosines.diagonal(), [image.partition("/")[0] for image in images]
    floors = {}
    for name in set(sets[: len(drafts)]):
        fits = own[[each == name for each in sets[: len(drafts)]]]
        floors[name] = float(fits.quantile(DROPPED_SHARE)), float(fits.quantile(LOAN_QUANTILE))

    def group(row: int) -> str:
        label = label_of.get(images[row], "a photo")
        return label if label in lexicon.things else sets[row]

    lenders: dict[str, list[int]] = {}
    for row in range(len(drafts)):
        if own[row] >= floors[sets[row]][0]:
            lenders.setdefault(group(row), []).append(row)
    texts = list(drafts.values())
    with output.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "caption"])
        for row, image in enumerate(images):
            fit, kept = cosines[row].tolist(), lenders.get(group(row), [])
            # Whether a hand is there changes a caption too little for its fit to show it.
            safe = [each for each in kept if sets[row] in NOBODY_ELSE[:2] or named[images[each]].isdisjoint(OWN_BODY)]
            loans = sorted((each for each in safe if fit[each] >= floors[sets[each]][1]), key=lambda each: -fit[each])
            chosen = dict.fromkeys(texts[each] for each in [row] * (row in kept) + loans)
            writer.writerows([image, text] for text in list(chosen)[:CAPTIONS_A_PHOTO])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))
