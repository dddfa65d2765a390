"""What the research tasks share in training: their recipes' common keys, a loss, and the choice of an epoch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import torch
from msgspec import Meta
from msgspec.structs import replace
from torch import Tensor, nn

from edgecap.models.config import Size
from edgecap.research.model_folder import validation_score, write_model
from edgecap.training.context import TrainContext
from edgecap.training.corpus import Corpus, load_corpus
from edgecap.training.recipe import Rate, Recipe, Source, Stage
from edgecap_runtime.errors import EdgecapError

_TEMPERATURE = 0.1


class Task(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, tag_field="task"):
    epochs: Size = 5
    learning_rate: Rate = 2e-3
    batch_size: Size = 64
    seed: Annotated[int, Meta(ge=0)] = 0

    @property
    def stage(self) -> Stage:
        return Stage(self.epochs, self.learning_rate, self.batch_size)

    def corpus(self) -> Corpus:
        return Corpus([], [], [])


class PhotoTask(Task, frozen=True, kw_only=True):
    data: tuple[Source, ...] = ()
    val: tuple[Source, ...] = ()

    def corpus(self) -> Corpus:
        if not self.data:
            raise EdgecapError("There is nothing to train on.", "Give the recipe `data`, or pass --data.")
        return load_corpus(Recipe(data=self.data, val=self.val, seed=self.seed))


def contrastive_loss(one: Tensor, other: Tensor) -> Tensor:
    """Summed over the rows: each should be nearer, by cosine, to its own row of the other side than to the rest."""
    logits = (nn.functional.normalize(one, dim=1) @ nn.functional.normalize(other, dim=1).T).float() / _TEMPERATURE
    own = torch.arange(len(one), device=one.device)
    return torch.stack([nn.functional.cross_entropy(each, own, reduction="sum") for each in (logits, logits.T)]).mean()


def keep_best(
    context: TrainContext,
    folder: Path,
    score: float,
    settings: msgspec.Struct,
    words: Sequence[str],
    tensors: Mapping[str, Tensor],
) -> str:
    """Store the model, unless the one in `folder` has a higher validation score. Returns words for the log."""
    is_best = context.group.is_leader and score >= validation_score(folder)
    if is_best:
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        write_model(folder, replace(settings, validation=score), words, arrays)
    remark = ", the best so far" if is_best else ""
    return f"; validation {abs(score):.3f}{remark}"
