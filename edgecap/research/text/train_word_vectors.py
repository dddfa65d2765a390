"""Trains the fusion's attention to pick, from some photos of a word, what its other photos show too."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from edgecap.data.caption_sets import CaptionedPhoto, spread
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.directions import main_directions
from edgecap.progress import in_chunks, note, track
from edgecap.research.model_folder import write_model
from edgecap.research.recipes import WordVectorTask
from edgecap.research.text.bert import Bert
from edgecap.research.text.contrast import in_both_directions
from edgecap.research.text.word_vectors import SIGHT_WEIGHT, AttentionFusion, WordVectorSettings
from edgecap.training.context import TrainContext
from edgecap.training.loop import Loop, claim
from edgecap.training.objective import Photos
from edgecap.weights import find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import DANGLING_WORDS, tokenise

_PHOTOS_A_STEP = 16  # of each word
_DIRECTION_PHOTOS = 1000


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
    chosen, device = photos_by_word(context.corpus.train, task), context.team.device
    if len(chosen) < 2:
        raise EdgecapError(f"Too few words have {task.fewest_photos} photos.", "Add photos, or lower fewest_photos.")
    words, text_model = list(chosen), Bert(task.text_model)
    text = text_model.encode(words)
    centre = text.mean(dim=0)
    text = nn.functional.normalize(text - centre, dim=1).to(device)
    regions = _regions(
        list(dict.fromkeys(photo for each in chosen.values() for photo in each)), task, context, text.cpu()
    )
    note(f"{len(words)} words have photos, {len(regions)} in all.")
    fusion = AttentionFusion(len(centre)).to(device)

    def shown(photos: Sequence[Photos]) -> Tensor:
        return (
            pad_sequence([torch.stack([regions[photo] for photo in each]) for each in photos], True).to(device).float()
        )

    def seen(rows: Sequence[int], photos: Sequence[Photos]) -> Tensor:
        with torch.autocast(device.type, enabled=False):  # the attention is too sharp for bfloat16
            return fusion(text[list(rows)], shown(photos)) - text[list(rows)]

    def loss(own: Sequence[int], batch: Sequence[int]) -> Tensor:
        draw = random.Random(int(torch.randint(1 << 30, ())))
        mixed = [draw.sample(each, min(len(each), _PHOTOS_A_STEP)) for each in (chosen[words[row]] for row in own)]
        with torch.no_grad():
            target = seen(own, [each[1::2] for each in mixed])
        return in_both_directions(seen(own, [each[::2] for each in mixed]), target) / len(batch)

    with claim(context.team, output) as folder:
        Loop(fusion, folder, context.team, [task, context.corpus.fingerprint()], task.seed, 0.1).run_stage(
            "fusion", task.stage, range(len(words)), loss
        )
        with torch.no_grad():
            attended = torch.cat(
                [seen(rows, [chosen[words[row]] for row in rows]) for rows in in_chunks(range(len(words)), 16)]
            )
        averaged = torch.stack(
            [torch.cat([regions[photo] for photo in chosen[word]]).float().mean(dim=0) for word in words]
        )
        tensors = {
            "text_centre": centre,
            "attended": attended.cpu(),
            "averaged": nn.functional.normalize(averaged, dim=1) * SIGHT_WEIGHT,
        }
        if context.team.is_leader:
            write_model(
                folder.best, WordVectorSettings(task.text_model), words, {k: v.numpy() for k, v in tensors.items()}
            )
    return folder.best


def _regions(photos: Photos, task: WordVectorTask, context: TrainContext, text: Tensor) -> dict[CaptionedPhoto, Tensor]:
    """Unit vectors [regions, width], along the features' main directions. These are evened out halfway, since the
    strongest tell of the scene and not of the thing."""
    captioner = load_checkpoint(find_checkpoint(task.captioner))
    cache, config = context.cache(captioner, photos), captioner.config
    own_width = config.trunk_width if config.encoder == "dinov2" else config.feature_width  # without the class token

    def features(some: Photos) -> Tensor:
        return cache.load([photo.path for photo in some], torch.device("cpu"))[:, :, :own_width]

    sample = features(spread(photos, _DIRECTION_PHOTOS)).flatten(0, 1)
    centre, directions = sample.mean(dim=0), main_directions(sample, text.shape[1])
    spreads = ((sample - centre) @ directions).std(dim=0)
    directions /= spreads.clamp(min=spreads.max() / 100).sqrt()
    # Sight's strongest directions go where the text vectors vary least, so that in their sum neither blurs the other.
    directions = directions @ main_directions(text, text.shape[1]).flip(1).T
    regions: dict[CaptionedPhoto, Tensor] = {}
    for chunk in track(in_chunks(photos), "Reading regions"):
        regions |= zip(
            chunk, nn.functional.normalize((features(chunk) - centre) @ directions, dim=2).bfloat16(), strict=True
        )
    return regions
