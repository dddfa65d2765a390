"""Lend drafted captions to the other photos that SigLIP 2 finds they fit.

    python recipes/wearer/lend_captions.py PHOTOS/labels.csv recipes/wearer/drafts.csv PHOTOS/captions.csv

The drafts may also come from `edgecap label`. A photo with a class label borrows only from photos with the same
label, and one without only within its set.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

from embeddings import embed_photos, embed_texts

from edgecap.data.caption_sets import CaptionSet
from edgecap.data.things import mentioned
from edgecap.names import standard_lexicon
from edgecap_runtime.model.lexicon import OWN_BODY, PERSON

CAPTIONS_A_PHOTO = 2
NEIGHBOURS = 10
LOAN_QUANTILE = 0.25  # a loan must fit better than this share of its set's drafts fit their own photos


def main(labels_file: Path, drafts_file: Path, output: Path) -> None:
    folder = labels_file.parent
    lexicon = standard_lexicon()
    label_of = {str(photo.id): photo.captions[0] for photo in CaptionSet(labels_file).photos("train")}
    drafts = {str(photo.id): photo.captions for photo in CaptionSet(drafts_file, folder).photos("train")}
    images = list(dict.fromkeys([*drafts, *label_of]))
    texts = [captions[0] for captions in drafts.values()]
    photos = embed_photos([(folder / each).resolve() for each in images])
    sets = [Path(each).parent for each in images]
    fits = photos @ embed_texts(texts).T  # [photos, drafts]
    floors = {
        name: fits.diagonal()[[each == name for each in sets[: len(texts)]]].quantile(LOAN_QUANTILE)
        for name in set(sets[: len(texts)])
    }
    groups = [label_of[each] if label_of.get(each) in lexicon.things else Path(each).parent for each in images]
    lenders = defaultdict(list)
    for row in range(len(texts)):
        lenders[groups[row]].append(row)
    # A hand or a person changes a caption too little for its fit to show it, so the most alike photo decides those.
    bodies = [mentioned(lexicon, [text]) & {PERSON, *OWN_BODY} for text in texts]

    def loans(row: int) -> list[str]:
        own = lenders[groups[row]]
        alike = [own[each] for each in (photos[own] @ photos[row]).argsort(descending=True)[:NEIGHBOURS]]
        fitting = [each for each in alike if bodies[each] == bodies[alike[0]] and fits[row, each] >= floors[sets[each]]]
        ranked = dict.fromkeys(texts[each] for each in sorted(fitting, key=lambda each: -fits[row, each]))
        return list(ranked)[:CAPTIONS_A_PHOTO]

    with output.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "caption"])
        for row, image in enumerate(images):
            writer.writerows([image, text] for text in drafts.get(image) or loans(row))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))
