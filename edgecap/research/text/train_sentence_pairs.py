"""Trains each chosen encoder with each chosen distance on one set of sentence pairs."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from edgecap.progress import note
from edgecap.research.model_folder import write_model
from edgecap.research.recipes import PairTask
from edgecap.research.text.data import Group, Kind, read_sentence_pairs
from edgecap.research.text.evaluation import flattened, judge, score_pairs
from edgecap.research.text.sentence_pairs import PairModel, PairSettings, WordTable
from edgecap.research.text.word_vectors import WordVectors
from edgecap.training.distributed import ProcessGroup
from edgecap.training.loop import Loop, claim, stored
from edgecap.weights import BEST_OF_RUN, find_checkpoint


def pair_loss(kind: Kind, scores: Tensor, groups: Sequence[Group]) -> Tensor:
    """Summed over the groups. An answer has only to beat the other answers to its question."""
    labels = torch.tensor([float(pair.label) for pair in flattened(groups)], device=scores.device)
    if kind == "quora":
        return nn.functional.binary_cross_entropy_with_logits(scores, labels, reduction="sum")
    if kind != "wikiqa":
        return nn.functional.mse_loss(scores, labels - 2.5 * (kind == "sts"), reduction="sum")  # about its middle
    sizes = [len(group) for group in groups]
    questions = zip(scores.split(sizes), labels.split(sizes), strict=True)
    return torch.stack([nn.functional.cross_entropy(each, right / right.sum()) for each, right in questions]).sum()


def train_pair_models(task: PairTask, team: ProcessGroup, output: Path) -> Path:
    train, dev = (read_sentence_pairs(task.kind, Path(task.folder), split) for split in ("train", "dev"))
    vectors = find_checkpoint(task.word_vectors)
    table = WordTable(WordVectors(vectors), (text for pair in flattened(train + dev) for text in pair[:2]), team.device)

    def train_one(settings: PairSettings, path: Path) -> float:
        torch.manual_seed(task.seed)
        model = PairModel(table.vectors.shape[1], settings.encoder, settings.distance).to(team.device)
        model.dropout.p = task.dropout

        def loss(own: Sequence[Group], batch: Sequence[Group]) -> Tensor:
            with torch.autocast(team.device.type, enabled=False):  # too small a model to gain from it
                return pair_loss(task.kind, score_pairs(model.train(), table, flattened(own)), own) / len(batch)

        def after_epoch() -> str:
            score = next(iter(judge(model, table, task.kind, dev).values()))
            return loop.keep_best(
                score, lambda best: write_model(best, replace(settings, validation=score), [], stored(model))
            )

        with claim(team, path) as folder:
            loop = Loop(model, folder, team, [replace(task, encoders=(), distances=()), len(train)], task.seed, 0.05)
            loop.run_stage(path.name, task.stage, train, loss, after_epoch)
        return max(loop.progress.scores)

    scores = {}
    for encoder, distance in itertools.product(task.encoders, task.distances):
        path = output / f"{encoder}-{distance}"
        scores[path] = train_one(PairSettings(task.kind, encoder, distance, str(vectors)), path)
    best = max(scores, key=scores.__getitem__)
    note(f"The best on validation data is {best.name}, with {scores[best]:.3f}:")
    return best / BEST_OF_RUN
