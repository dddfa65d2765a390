"""Three sentence encoders and three distances (Yang 2018), on word vectors that stay fixed."""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec
import numpy as np
import torch
from msgspec import Meta
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from edgecap.evaluation.correlation import Numbers, pearson, spearman
from edgecap.models.decoder import SoftAttention
from edgecap.progress import in_chunks, note
from edgecap.research.model_folder import Row, read_model, validation_score
from edgecap.research.text.data import Group, Kind, Pair, flattened, read_sentence_pairs
from edgecap.research.text.word_vectors import WordVectors
from edgecap.research.text_model import TextModel
from edgecap.research.training import Task, keep_best
from edgecap.training.context import TrainContext
from edgecap.training.loop import Loop, claim
from edgecap.training.recipe import Share
from edgecap.weights import BEST_OF_RUN, find_checkpoint
from edgecap_runtime.model.vocabulary import tokenise

Encoder = Literal["bag", "birnn", "gru"]
Distance = Literal["cosine", "perceptron", "attention"]
_WIDTH = 128
_LONGEST = 40
_EVALUATION_BATCH = 256
_MATCH_LEVELS = (1.0, 0.8, 0.6, 0.4, 0.2)  # cosines of a word with its nearest in the other sentence
_SIMILARITIES = 2 + 2 * (len(_MATCH_LEVELS) + 3) + 2


class PairTask(Task, frozen=True, kw_only=True, tag="sentence-pairs"):
    kind: Kind
    folder: str
    word_vectors: str
    encoders: Annotated[tuple[Encoder, ...], Meta(min_length=1)] = get_args(Encoder)
    distances: Annotated[tuple[Distance, ...], Meta(min_length=1)] = get_args(Distance)
    dropout: Share = 0.2


class PairSettings(msgspec.Struct, tag_field="task", tag="sentence-pairs"):
    kind: Kind
    encoder: Encoder
    distance: Distance
    word_vectors: str  # their folder
    validation: float = 0.0


class Sentences(NamedTuple):
    vectors: Tensor  # [sentences, longest, width]
    rarity: Tensor  # [sentences, longest]
    is_word: Tensor


class WordTable:
    """The vectors of the words in some texts."""

    def __init__(self, word_vectors: WordVectors, texts: Iterable[str], device: torch.device) -> None:
        self._rows: dict[str, int] = {}
        self._ids = {
            text: torch.tensor(
                [self._rows.setdefault(word, len(self._rows)) for word in tokenise(text)[:_LONGEST] or ["."]]
            )
            for text in texts
        }
        self.vectors = word_vectors.of(list(self._rows)).to(device)
        self._rarity = rarity(word_vectors.text_model.token_ids(list(self._rows))).to(device)

    def __call__(self, texts: Sequence[str]) -> Sentences:
        ids = pad_sequence([self._ids[text] for text in texts], batch_first=True, padding_value=-1).to(
            self._rarity.device
        )
        return Sentences(self.vectors[ids], self._rarity[ids], ids >= 0)


def rarity(pieces: Sequence[Sequence[int]]) -> Tensor:
    """From 0 for "the" to 1 and over. BERT numbers its words by frequency, from about 2,000, and splits rare ones."""
    return torch.tensor([math.log(max(max(ids) - 1995, 2)) / 10 + 0.1 * min(len(ids) - 1, 2) for ids in pieces])


class _Encoded(NamedTuple):
    steps: Tensor  # [sentences, longest, width]
    pooled: Tensor
    weights: Tensor  # of the words; they add up to 1


class PairModel(nn.Module):
    def __init__(self, word_width: int, encoder: Encoder, distance: Distance) -> None:
        super().__init__()
        self.weigh = nn.Linear(word_width, 1, bias=False)
        self.rarity_gain = nn.Parameter(torch.tensor(2.0))
        nn.init.zeros_(self.weigh.weight)
        self.narrow = nn.Linear(word_width, _WIDTH)
        nn.init.orthogonal_(self.narrow.weight, gain=word_width**0.5 / 2)
        self.recurrent: nn.RNNBase | None = None
        if encoder == "birnn":
            self.recurrent = nn.RNN(_WIDTH, _WIDTH // 2, batch_first=True, bidirectional=True)
        elif encoder == "gru":
            self.recurrent = nn.GRU(_WIDTH, _WIDTH, batch_first=True)
        self.attention = SoftAttention(_WIDTH, _WIDTH, 64) if distance == "attention" else None
        self.from_cosine = nn.Linear(1, 1) if distance == "cosine" else None
        if self.from_cosine:
            nn.init.ones_(self.from_cosine.weight)
        else:
            self.from_vectors = nn.Linear(_WIDTH * (5 if self.attention else 3), 64)
            self.from_similarities = nn.Linear(_SIMILARITIES, 64, bias=False)
            self.output = nn.Linear(64, 1)
        self.dropout = nn.Dropout(0.0)  # the trainer sets the rate

    def forward(self, first: Sentences, second: Sentences) -> Tensor:
        """A number for each pair: a logit or an estimate, as the task has it."""
        a = self._encode(first)
        b = self._encode(second)
        cosine = torch.cosine_similarity(a.pooled, b.pooled)[:, None]
        if self.from_cosine:
            return self.from_cosine(5 * cosine - 2.5).squeeze(1)
        parts = [a.pooled + b.pooled, (a.pooled - b.pooled).abs(), a.pooled * b.pooled]
        if self.attention:  # each sentence's pooled vector attends over the other's steps
            of_a = self._attend(a, first, b.pooled)
            of_b = self._attend(b, second, a.pooled)
            parts += [(of_a - of_b).abs(), of_a * of_b]
        similarities = torch.cat([cosine, *_word_similarities(first, second, a.weights, b.weights)], dim=1)
        hidden = self.from_vectors(self.dropout(torch.cat(parts, dim=1))) / 4 + self.from_similarities(4 * similarities)
        return self.output(torch.relu(hidden)).squeeze(1)

    def _encode(self, sentences: Sentences) -> _Encoded:
        importance = self.weigh(sentences.vectors).squeeze(2) + self.rarity_gain * sentences.rarity
        weights = importance.masked_fill(~sentences.is_word, -torch.inf).softmax(dim=1)
        steps = self.dropout(self.narrow(sentences.vectors))
        if self.recurrent:
            packed = pack_padded_sequence(steps, sentences.is_word.sum(dim=1).cpu(), True, enforce_sorted=False)
            steps, _ = pad_packed_sequence(self.recurrent(packed)[0], batch_first=True)
        return _Encoded(steps, (weights[:, None] @ steps).squeeze(1), weights)

    def _attend(self, encoded: _Encoded, sentences: Sentences, query: Tensor) -> Tensor:
        assert self.attention
        return self.attention(encoded.steps, self.attention.key(encoded.steps), query, sentences.is_word)[0]


def _word_similarities(first: Sentences, second: Sentences, *weights: Tensor) -> list[Tensor]:
    """How much of each sentence has a match in the other, and how long and how rare each is.

    The thesis gives its perceptron one similarity. With a twentieth of its data, that does not teach it to match words.
    """
    cosines = first.vectors @ second.vectors.mT  # [pairs, first's words, second's words]
    levels = torch.tensor(_MATCH_LEVELS, device=cosines.device)
    sides = []
    for own, other, weight, table in ((first, second, weights[0], cosines), (second, first, weights[1], cosines.mT)):
        nearest = table.masked_fill(~other.is_word[:, None], -1).amax(dim=2, keepdim=True)
        matches = torch.cat([(-(((nearest - levels) / 0.15) ** 2)).exp(), nearest], dim=2)
        length = own.is_word.sum(dim=1, keepdim=True)
        mean_rarity = (own.rarity * own.is_word).sum(dim=1, keepdim=True) / length
        sides.append(
            torch.cat([(weight[:, None] @ matches).squeeze(1), length.log() / 2 - 1, 2 * mean_rarity - 1], dim=1)
        )
    bags = [(weight[:, None] @ each.vectors).squeeze(1) for weight, each in zip(weights, (first, second), strict=True)]
    return [torch.cosine_similarity(bags[0], bags[1])[:, None], *sides, (sides[0] - sides[1])[:, -2:].abs()]


def metrics(kind: Kind, groups: Sequence[Group], scores: Numbers) -> dict[str, float]:
    """The first is the one that models are chosen by. A paraphrase is a pair whose score is above 0."""
    labels = np.array([pair.label for pair in flattened(groups)])
    values = np.asarray(scores)
    if kind == "quora":
        return {"accuracy": float(((values > 0) == labels).mean())}
    if kind != "wikiqa":
        return {"pearson": pearson(values, labels), "spearman": spearman(values, labels)}
    precisions = []
    reciprocals = []
    ends = np.cumsum([len(group) for group in groups])[:-1]
    for right, scored in zip(np.split(labels, ends), np.split(values, ends), strict=True):
        # Wrong answers win ties: the right one is often listed first.
        places = 1 + np.flatnonzero(right[np.lexsort((right, -scored))])
        precisions.append(np.mean(np.arange(1, len(places) + 1) / places))
        reciprocals.append(1 / places[0])
    return {"map": float(np.mean(precisions)), "mrr": float(np.mean(reciprocals))}


def score_pairs(model: PairModel, table: WordTable, pairs: Sequence[Pair]) -> Tensor:
    return model(table([pair.first for pair in pairs]), table([pair.second for pair in pairs]))


@torch.inference_mode()
def evaluate(model: PairModel, table: WordTable, kind: Kind, groups: Sequence[Group]) -> dict[str, float]:
    pairs = flattened(groups)
    batches = (score_pairs(model.eval(), table, batch) for batch in in_chunks(pairs, _EVALUATION_BATCH))
    return metrics(kind, groups, torch.cat(list(batches)).cpu().numpy())


def pair_loss(kind: Kind, scores: Tensor, groups: Sequence[Group]) -> Tensor:
    """Summed over the groups. An answer has only to beat the other answers to its question."""
    labels = torch.tensor([float(pair.label) for pair in flattened(groups)], device=scores.device)
    if kind == "quora":
        return nn.functional.binary_cross_entropy_with_logits(scores, labels, reduction="sum")
    if kind != "wikiqa":
        middle = 2.5 if kind == "sts" else 0.0  # of its scale
        return nn.functional.mse_loss(scores, labels - middle, reduction="sum")
    sizes = [len(group) for group in groups]
    questions = zip(scores.split(sizes), labels.split(sizes), strict=True)
    return torch.stack([nn.functional.cross_entropy(each, right / right.sum()) for each, right in questions]).sum()


def train_pair_models(task: PairTask, context: TrainContext, output: Path) -> Path:
    train, dev = (read_sentence_pairs(task.kind, Path(task.folder), split) for split in ("train", "dev"))
    vectors = find_checkpoint(task.word_vectors)
    group = context.group
    table = WordTable(
        WordVectors(vectors), (text for pair in flattened(train + dev) for text in pair[:2]), group.device
    )

    def train_one(settings: PairSettings, path: Path) -> float:
        torch.manual_seed(task.seed)
        model = PairModel(table.vectors.shape[1], settings.encoder, settings.distance).to(group.device)
        model.dropout.p = task.dropout

        def loss(own: Sequence[Group], batch: Sequence[Group]) -> Tensor:
            with torch.autocast(group.device.type, enabled=False):  # too small a model to gain from it
                return pair_loss(task.kind, score_pairs(model.train(), table, flattened(own)), own) / len(batch)

        def after_epoch() -> str:
            score = next(iter(evaluate(model, table, task.kind, dev).values()))
            return keep_best(context, folder.best, score, settings, [], model.state_dict())

        with claim(group, path) as folder:
            loop = Loop(model, folder, group, [replace(task, encoders=(), distances=()), len(train)], task.seed, 0.05)
            loop.run_stage(path.name, task.stage, train, loss, after_epoch)
        return group.from_leader(lambda: validation_score(folder.best))

    scores = {}
    for encoder, distance in itertools.product(task.encoders, task.distances):
        path = output / f"{encoder}-{distance}"
        scores[path] = train_one(PairSettings(task.kind, encoder, distance, str(vectors)), path)
    best = max(scores, key=scores.__getitem__)
    note(f"The best on validation data is {best.name}, with {scores[best]:.3f}:")
    return best / BEST_OF_RUN


def sentence_report(run: Path, data: Path) -> list[Row]:
    """Each model of a run on the test split, then MiniLM's own cosine, and for difficulty the sentences' lengths."""
    folders = sorted(run.glob(f"*/{BEST_OF_RUN}")) or [find_checkpoint(str(run))]
    stored = [read_model(folder, PairSettings) for folder in folders]
    kind = stored[0][0].kind
    vectors = WordVectors(Path(stored[0][0].word_vectors))
    test = read_sentence_pairs(kind, data, "test")
    table = WordTable(vectors, (text for pair in flattened(test) for text in pair[:2]), torch.device("cpu"))
    rows: list[Row] = []
    for settings, _, tensors in stored:
        model = PairModel(table.vectors.shape[1], settings.encoder, settings.distance)
        model.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
        name = f"{settings.encoder}, {settings.distance}"
        rows.append({"model": name, "validation": settings.validation, **evaluate(model, table, kind, test)})
    scores = text_cosines(vectors.text_model, flattened(test))
    if kind == "quora":
        dev = read_sentence_pairs(kind, data, "dev")
        on_dev = text_cosines(vectors.text_model, flattened(dev))
        scores -= max(np.linspace(0, 1, 101), key=lambda cut: metrics(kind, dev, on_dev - cut)["accuracy"])
    rows.append(
        {
            "model": "the text model's cosine",
            "validation": None,
            **metrics(kind, test, -scores if kind == "cefr" else scores),
        }
    )
    if kind == "cefr":
        gaps = [abs(len(tokenise(pair.first)) - len(tokenise(pair.second))) for pair in flattened(test)]
        rows.append({"model": "difference in length", "validation": None, **metrics(kind, test, gaps)})
    return rows


def text_cosines(model: TextModel, pairs: Sequence[Pair]) -> np.ndarray:
    rows = {text: row for row, text in enumerate(dict.fromkeys(text for pair in pairs for text in pair[:2]))}
    vectors = model.encode(list(rows))
    return np.array([float(vectors[rows[pair.first]] @ vectors[rows[pair.second]]) for pair in pairs])
