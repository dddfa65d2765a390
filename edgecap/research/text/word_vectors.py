"""Multimodal word vectors (Yang 2018): a word's text vector, with what photos of it show added by attention."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from edgecap.data.caption_sets import CaptionedPhoto, spread
from edgecap.evaluation.correlation import spearman
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.directions import main_directions
from edgecap.progress import in_chunks, note, track
from edgecap.research.model_folder import Row, read_model, write_model
from edgecap.research.text.data import read_word_pairs
from edgecap.research.text_model import MINILM, TextModel
from edgecap.research.training import PhotoTask, contrastive_loss
from edgecap.training.context import TrainContext
from edgecap.training.loop import Loop, claim
from edgecap.training.objective import Photos
from edgecap.weights import find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en.words import DANGLING_WORDS
from edgecap_runtime.model.vocabulary import tokenise

Fusion = Literal["text", "concatenated", "fused"]
_LAYERS = 2
_TEMPERATURE = 0.04
_VISUAL_WEIGHT = 0.8  # the length of what is added to a text vector of length 1
_PHOTOS_A_STEP = 16  # of each word
_DIRECTION_PHOTOS = 1000


class WordVectorTask(PhotoTask, frozen=True, kw_only=True, tag="word-vectors"):
    captioner: str = "se-resnet50"  # whose encoder sees the photos
    text_model: str = MINILM
    fewest_photos: Annotated[int, Meta(ge=2)] = 5
    most_photos: Annotated[int, Meta(ge=2)] = 32


class AttentionFusion(nn.Module):
    """u_0 = t;  alpha_p = softmax_i((Q_k u_k-1 + c_p) . r_pi);  u_k = u_k-1 + sum_p sum_i alpha_pi r_pi

    The word attends over the regions i of each of its photos p. c_p is what the layer before found in its other
    photos. The thesis has no such term, but a few thousand words are too few to teach Q alone what each looks like.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.queries = nn.ModuleList(nn.Linear(width, width) for _ in range(_LAYERS))
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, text: Tensor, regions: Tensor) -> Tensor:
        """`text` is [words, width], and `regions` is [words, photos, regions, width], with zeros for no photo."""
        fused = text
        found = regions.mean(dim=2)
        for query in self.queries:
            elsewhere = nn.functional.normalize(found.sum(dim=1, keepdim=True) - found, dim=2)
            scores = regions @ (query(fused)[:, None] + elsewhere)[..., None]
            found = ((scores / _TEMPERATURE).softmax(dim=2).mT @ regions).squeeze(2)
            fused = fused + nn.functional.normalize(found.sum(dim=1), dim=1) * _VISUAL_WEIGHT / _LAYERS
        return fused


class WordVectorSettings(msgspec.Struct, tag_field="task", tag="word-vectors"):
    text_model: str


class WordVectors:
    """A folder holds only the visual part of the words that have photos. Text vectors come from the text model."""

    def __init__(self, folder: Path) -> None:
        settings, words, tensors = read_model(folder, WordVectorSettings)
        self.text_model = TextModel(settings.text_model)
        self.with_photos = {word: row for row, word in enumerate(words)}
        self._tensors = {name: torch.from_numpy(tensor).float() for name, tensor in tensors.items()}

    def of(self, words: Sequence[str], kind: Fusion = "fused") -> Tensor:
        return self.join(words, self.text(words), kind)

    def text(self, words: Sequence[str]) -> Tensor:
        """Centred, since all single words share a large part of their vectors."""
        return nn.functional.normalize(self.text_model.encode(words) - self._tensors["text_centre"], dim=1)

    def join(self, words: Sequence[str], text: Tensor, kind: Fusion) -> Tensor:
        """Unit vectors. A word with no photos keeps its text vector."""
        if kind == "text":
            return text
        rows = torch.tensor([self.with_photos.get(word, -1) for word in words])
        visual = self._tensors["attended" if kind == "fused" else "averaged"][rows] * (rows >= 0)[:, None]
        return nn.functional.normalize(text + visual if kind == "fused" else torch.cat([text, visual], dim=1), dim=1)


def photos_by_word(photos: Photos, task: WordVectorTask) -> dict[str, list[CaptionedPhoto]]:
    """Those whose captions agree on the word come first."""
    votes: dict[str, list[tuple[int, CaptionedPhoto]]] = {}
    for photo in photos:
        captions = [set(tokenise(text)) - DANGLING_WORDS for text in photo.captions]
        for word in set().union(*captions):
            count = sum(word in words for words in captions)
            votes.setdefault(word, []).append((2 * count - len(captions) // 2, photo))
    return {
        word: [photo for _, photo in sorted(found, key=lambda each: -each[0])[: task.most_photos]]
        for word, found in sorted(votes.items())
        if len(found) >= task.fewest_photos
    }


def train_word_vectors(task: WordVectorTask, context: TrainContext, output: Path) -> Path:
    chosen = photos_by_word(context.corpus.train, task)
    device = context.group.device
    if len(chosen) < 2:
        raise EdgecapError(f"Too few words have {task.fewest_photos} photos.", "Add photos, or lower fewest_photos.")
    words = list(chosen)
    text_model = TextModel(task.text_model)
    text = text_model.encode(words)
    centre = text.mean(dim=0)
    text = nn.functional.normalize(text - centre, dim=1).to(device)
    regions = _regions(
        list(dict.fromkeys(photo for each in chosen.values() for photo in each)), task, context, text.cpu()
    )
    note(f"{len(words)} words have photos, {len(regions)} in all.")
    fusion = AttentionFusion(len(centre)).to(device)

    def padded_regions(photos: Sequence[Photos]) -> Tensor:
        return (
            pad_sequence([torch.stack([regions[photo] for photo in each]) for each in photos], True).to(device).float()
        )

    def attend(rows: Sequence[int], photos: Sequence[Photos]) -> Tensor:
        with torch.autocast(device.type, enabled=False):  # the attention is too sharp for bfloat16
            return fusion(text[list(rows)], padded_regions(photos)) - text[list(rows)]

    def loss(own: Sequence[int], batch: Sequence[int]) -> Tensor:
        draw = random.Random(int(torch.randint(1 << 30, ())))
        mixed = [draw.sample(each, min(len(each), _PHOTOS_A_STEP)) for each in (chosen[words[row]] for row in own)]
        with torch.no_grad():
            target = attend(own, [each[1::2] for each in mixed])
        return contrastive_loss(attend(own, [each[::2] for each in mixed]), target) / len(batch)

    with claim(context.group, output) as folder:
        Loop(fusion, folder, context.group, [task, context.corpus.fingerprint()], task.seed, 0.1).run_stage(
            "fusion", task.stage, range(len(words)), loss
        )
        with torch.no_grad():
            attended = torch.cat(
                [attend(rows, [chosen[words[row]] for row in rows]) for rows in in_chunks(range(len(words)), 16)]
            )
        averaged = torch.stack(
            [torch.cat([regions[photo] for photo in chosen[word]]).float().mean(dim=0) for word in words]
        )
        tensors = {
            "text_centre": centre,
            "attended": attended.cpu(),
            "averaged": nn.functional.normalize(averaged, dim=1) * _VISUAL_WEIGHT,
        }
        if context.group.is_leader:
            write_model(
                folder.best, WordVectorSettings(task.text_model), words, {k: v.numpy() for k, v in tensors.items()}
            )
    return folder.best


def _regions(photos: Photos, task: WordVectorTask, context: TrainContext, text: Tensor) -> dict[CaptionedPhoto, Tensor]:
    """Unit vectors [regions, width], along the features' main directions. These are evened out halfway, since the
    strongest tell of the scene and not of the thing."""
    captioner = load_checkpoint(find_checkpoint(task.captioner))
    cache = context.cache(captioner, photos)
    encoder = captioner.encoder
    own_width = encoder.feature_width - encoder.whole_width

    def features(chunk: Photos) -> Tensor:
        return cache.load([photo.path for photo in chunk], torch.device("cpu"))[:, :, :own_width]

    sample = features(spread(photos, _DIRECTION_PHOTOS)).flatten(0, 1)
    centre = sample.mean(dim=0)
    directions = main_directions(sample, text.shape[1])
    spreads = ((sample - centre) @ directions).std(dim=0)
    directions /= spreads.clamp(min=spreads.max() / 100).sqrt()
    # The strongest visual directions go where text vectors vary least, so that in their sum neither blurs the other.
    directions = directions @ main_directions(text, text.shape[1]).flip(1).T
    regions: dict[CaptionedPhoto, Tensor] = {}
    for chunk in track(in_chunks(photos), "Reading regions"):
        regions |= zip(
            chunk, nn.functional.normalize((features(chunk) - centre) @ directions, dim=2).bfloat16(), strict=True
        )
    return regions


def word_report(folder: Path, file: Path) -> list[Row]:
    """Spearman's correlation, over all pairs and over those in which both words have photos."""
    pairs = read_word_pairs(file)
    vectors = WordVectors(folder)
    rows = {word: row for row, word in enumerate(dict.fromkeys(word for pair in pairs for word in pair[:2]))}
    first = [rows[pair.first] for pair in pairs]
    second = [rows[pair.second] for pair in pairs]
    text = vectors.text(list(rows))
    labels = np.array([pair.label for pair in pairs])
    pictured = np.array([{pair.first, pair.second} <= vectors.with_photos.keys() for pair in pairs])
    tables = {kind: vectors.join(list(rows), text, kind) for kind in get_args(Fusion)}
    cosines = {kind: (table[first] * table[second]).sum(dim=1).numpy() for kind, table in tables.items()}

    def row(name: str, chosen: np.ndarray) -> Row:
        found = {
            kind: spearman(each[chosen], labels[chosen]) if chosen.sum() > 2 else None for kind, each in cosines.items()
        }
        return {"over": name, "pairs": int(chosen.sum()), **found}

    return [row("all", np.ones_like(pictured)), row("with photos", pictured)]
