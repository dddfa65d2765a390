"""Trains and scores the small model behind `edgecap similarity`: a bag of fused word vectors, compared by cosine.

Two captions of one photo are drawn together, and STS pairs towards their ratings.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.evaluation.correlation import area_under_curve, pearson
from edgecap.models.config import Size
from edgecap.models.directions import reduced
from edgecap.research.model_folder import Row
from edgecap.research.text.data import Pair, caption_pairs, flattened, read_sentence_pairs
from edgecap.research.text.sentence_pairs import metrics, rarity, text_cosines
from edgecap.research.text.similarity import Similarity, SimilaritySettings
from edgecap.research.text.word_vectors import WordVectors
from edgecap.research.text_model import MINILM, TextModel
from edgecap.research.training import PhotoTask, contrastive_loss, keep_best
from edgecap.training.context import TrainContext
from edgecap.training.loop import Loop, claim
from edgecap.weights import find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import tokenise

_RATED_WEIGHT = 20.0


class SimilarityTask(PhotoTask, frozen=True, kw_only=True, tag="similarity"):
    word_vectors: str
    folder: str | None = None  # of STS Benchmark
    words: Size = 22_000
    width: Size = 192


class _Bag(nn.Module):
    """A word moves on its own and, through `mix` and `weigh`, with all words like it: so unseen words gain too."""

    first: Tensor

    def __init__(self, words: list[str], vectors: Tensor, rarities: Tensor) -> None:
        super().__init__()
        width = vectors.shape[1]
        self._rows = {word: row for row, word in enumerate(words)}
        self.register_buffer(
            "first", torch.cat([nn.functional.normalize(vectors), rarities[:, None]], 1), persistent=False
        )
        self.own = nn.Parameter(torch.zeros(len(words), width))
        self.mix = nn.Parameter(torch.zeros(width, width))
        self.weigh = nn.Parameter(torch.tensor([0.0] * width + [1.5]))

    def vectors(self, rows: Tensor | slice) -> Tensor:
        first = self.first[rows]
        return (first[:, :-1] + first[:, :-1] @ self.mix / 10 + self.own[rows]) * (first @ self.weigh - 1.5).exp()[
            :, None
        ]

    def forward(self, texts: Sequence[str]) -> Tensor:
        found = [
            (index, self._rows[word])
            for index, text in enumerate(texts)
            for word in tokenise(text)
            if word in self._rows
        ]
        owners, rows = torch.tensor(found, dtype=torch.long, device=self.own.device).view(-1, 2).T
        return self.own.new_zeros(len(texts), self.own.shape[1]).index_add(0, owners, self.vectors(rows))

    def cosines(self, pairs: Sequence[Pair]) -> Tensor:
        return torch.cosine_similarity(self([pair.first for pair in pairs]), self([pair.second for pair in pairs]))


def train_similarity(task: SimilarityTask, context: TrainContext, output: Path) -> Path:
    corpus = context.corpus
    group = context.group
    rated, rated_dev = (
        flattened(read_sentence_pairs("sts", Path(task.folder), split)) if task.folder else []
        for split in ("train", "dev")
    )
    alike = [pair for photo in corpus.train for pair in itertools.pairwise(photo.captions)]
    if not alike:
        raise EdgecapError("No photo has two captions, so there is nothing to learn from.", "Add captions.")
    val = caption_pairs(corpus.val)
    word_vectors = WordVectors(find_checkpoint(task.word_vectors))
    texts = [
        *(text for photo in corpus.train for text in photo.captions),
        *(text for pair in rated for text in pair[:2]),
    ]
    used = [
        word for word, count in Counter(word for text in texts for word in tokenise(text)).most_common() if count > 1
    ]
    words = list(dict.fromkeys([*used, *word_vectors.text_model.whole_words()]))[: task.words]
    rarities = rarity(word_vectors.text_model.token_ids(words))
    bag = _Bag(words, reduced(word_vectors.of(words), task.width), rarities).to(group.device)
    examples: list[tuple[str, str] | Pair] = [*alike, *rated, *rated]

    def loss(own: Sequence[tuple[str, str] | Pair], batch: Sequence[object]) -> Tensor:
        with torch.autocast(group.device.type, enabled=False):
            pairs = [each for each in own if isinstance(each, Pair)]
            same = [each for each in own if len(each) == 2]
            ratings = torch.tensor([pair.label / 5 for pair in pairs], device=group.device)
            together = contrastive_loss(bag([each[0] for each in same]), bag([each[1] for each in same]))
            return (together + _RATED_WEIGHT * (bag.cosines(pairs) - ratings).square().sum()) / len(batch)

    @torch.no_grad()
    def after_epoch() -> str:
        auc = area_under_curve(bag.cosines(val).tolist(), [pair.label for pair in val])
        correlation = pearson(bag.cosines(rated_dev).tolist(), [pair.label for pair in rated_dev]) if rated_dev else 0
        vectors = bag.vectors(slice(None)).cpu()
        settings = SimilaritySettings(round(float(vectors[rarities >= rarities.median()].norm(dim=1).median()), 3))
        kept = keep_best(context, folder.best, auc + correlation, settings, words, {"vectors": vectors})
        return f"; caption AUC {auc:.4f}, STS Pearson {correlation:.3f}{kept}"

    with claim(group, output) as folder:
        loop = Loop(bag, folder, group, [task, corpus.fingerprint()], task.seed, 0.1)
        loop.run_stage("similarity", task.stage, examples, loss, after_epoch)
    return folder.best


def similarity_report(folder: Path, pairs: Sequence[Pair], is_rated: bool) -> list[Row]:
    """A pair that the model refuses, for want of a known word, scores 0."""
    model = Similarity(folder)
    labels = [pair.label for pair in pairs]
    ours = [model.score(*pair[:2]) if all(map(model.knows_any, pair[:2])) else 0.0 for pair in pairs]
    rows: list[Row] = []
    for name, scores in (("ours", np.array(ours)), ("MiniLM", text_cosines(TextModel(MINILM), pairs))):
        found = metrics("sts", [tuple(pairs)], scores) if is_rated else {"auc": area_under_curve(scores, labels)}
        rows.append({"model": name, "pairs": len(pairs), **found})
    return rows
