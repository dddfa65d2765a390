"""Write edgecap/names/vectors.safetensors. Run it again whenever names.toml gains, loses or renames an entry.

    python recipes/wearer/name_vectors.py PHOTOS/labels.csv COCO/train.json

Each name starts as SigLIP 2's vector of its prompts. The vectors then move towards the photos that people labelled,
while on all other photos they keep their first answers, so that a name with no photos is not crowded out.
"""

import sys
from pathlib import Path

import torch
from embeddings import embed_photos, embed_texts
from safetensors.torch import save_file
from torch import Tensor, nn

from edgecap.data.caption_sets import CaptionSet
from edgecap.models.heads.open_vocabulary import MEAN_SHARE, TEMPERATURE
from edgecap.names import TABLE, VECTORS, keys_checksum, standard_lexicon
from edgecap.progress import track
from edgecap_runtime.model.text_encoder import prompt
from edgecap_runtime.system.files import read_toml

STEPS = 400
BATCH = 384
LEARNING_RATE = 1.5e-4
DECAY = 0.02
GENERAL_PHOTOS = 3000


def text_vectors() -> Tensor:
    prompts = [entry.get("looks", name).split(", ") for name, entry in read_toml(TABLE).items()]
    vectors = embed_texts([prompt(each) for own in prompts for each in own]).split(list(map(len, prompts)))
    return nn.functional.normalize(torch.stack([each.mean(dim=0) for each in vectors]), dim=1)


def adapt(vectors: Tensor, embeddings: Tensor, labels: Tensor) -> Tensor:
    """`labels` holds each photo's column, or -1. A narrower name than the label is right too."""
    lexicon = standard_lexicon()
    paths = list(map(lexicon.lineage, lexicon.things))
    is_kind = torch.tensor([[name in path for path in paths] for name in lexicon.things])  # [label, name]
    inputs = (embeddings - (1 - MEAN_SHARE) * embeddings.mean(dim=0)) / TEMPERATURE
    change = torch.zeros_like(vectors, requires_grad=True)
    optimiser = torch.optim.Adam([change], LEARNING_RATE)
    for step in track(range(STEPS), "Adapting"):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / STEPS)
        batch = torch.randint(len(inputs), (BATCH,))
        log_shares = (inputs[batch] @ (vectors + change).T).log_softmax(dim=1)
        has_label = labels[batch] >= 0
        right = (log_shares[has_label].exp() * is_kind[labels[batch][has_label]]).sum(dim=1)
        kept = (inputs[batch][~has_label] @ vectors.T).softmax(dim=1) * log_shares[~has_label]
        loss = -((right + 0.01).log().sum() + kept.sum()) / BATCH + DECAY * change.square().sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return vectors + change.detach()


def main(labels_file: Path, general_file: Path) -> None:
    torch.manual_seed(0)
    columns = {name: column for column, name in enumerate(standard_lexicon().things)}
    labelled = CaptionSet(labels_file).photos("train")
    general = CaptionSet(general_file).photos("train")[:GENERAL_PHOTOS]
    labels = torch.tensor([columns.get(photo.captions[0], -1) for photo in labelled] + [-1] * len(general))
    vectors = adapt(text_vectors(), embed_photos([photo.path.resolve() for photo in labelled + general]), labels)
    save_file({"vectors": vectors.half()}, VECTORS, {"keys": keys_checksum()})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
