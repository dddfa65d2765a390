"""Word vectors and sentence distances against people's ratings."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast, get_args

import numpy as np
import torch

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.evaluation.correlation import Numbers, pearson, ranks, spearman
from edgecap.progress import in_chunks
from edgecap.research.model_folder import read_model
from edgecap.research.text import word_vectors
from edgecap.research.text.bert import MINILM, Bert
from edgecap.research.text.data import Group, Kind, Pair, read_sentence_pairs, read_word_pairs
from edgecap.research.text.sentence_pairs import PairModel, PairSettings, WordTable
from edgecap.research.text.similarity import Similarity
from edgecap.research.text.word_vectors import WordVectors
from edgecap.weights import BEST_OF_RUN, find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import tokenise

Row = dict[str, str | float | None]
_BATCH = 256


def word_report(folder: Path, file: Path) -> list[Row]:
    """Spearman's correlation, over all pairs and over those in which both words have photos."""
    pairs, vectors = read_word_pairs(file), WordVectors(folder)
    rows = {word: row for row, word in enumerate(dict.fromkeys(word for pair in pairs for word in pair[:2]))}
    first, second = [rows[pair.first] for pair in pairs], [rows[pair.second] for pair in pairs]
    text, labels = vectors.text(list(rows)), np.array([pair.label for pair in pairs])
    pictured = np.array([{pair.first, pair.second} <= vectors.with_photos.keys() for pair in pairs])
    tables = {kind: vectors.join(list(rows), text, kind) for kind in get_args(word_vectors.Kind)}
    cosines = {kind: (table[first] * table[second]).sum(dim=1).numpy() for kind, table in tables.items()}

    def row(name: str, chosen: np.ndarray) -> Row:
        found = {
            kind: spearman(each[chosen], labels[chosen]) if chosen.sum() > 2 else None for kind, each in cosines.items()
        }
        return {"over": name, "pairs": int(chosen.sum()), **found}

    return [row("all", np.ones_like(pictured)), row("with photos", pictured)]


def flattened(groups: Sequence[Group]) -> list[Pair]:
    return [pair for group in groups for pair in group]


def metrics(kind: Kind, groups: Sequence[Group], scores: Numbers) -> dict[str, float]:
    """The first is the one that models are chosen by. A paraphrase is a pair whose score is above 0."""
    labels, values = np.array([pair.label for pair in flattened(groups)]), np.asarray(scores)
    if kind == "quora":
        return {"accuracy": float(((values > 0) == labels).mean())}
    if kind != "wikiqa":
        return {"pearson": pearson(values, labels), "spearman": spearman(values, labels)}
    precisions, reciprocals, ends = [], [], np.cumsum([len(group) for group in groups])[:-1]
    for right, scored in zip(np.split(labels, ends), np.split(values, ends), strict=True):
        # Wrong answers win ties: the right one is often listed first.
        places = 1 + np.flatnonzero(right[np.lexsort((right, -scored))])
        precisions.append(np.mean(np.arange(1, len(places) + 1) / places))
        reciprocals.append(1 / places[0])
    return {"map": float(np.mean(precisions)), "mrr": float(np.mean(reciprocals))}


def score_pairs(model: PairModel, table: WordTable, pairs: Sequence[Pair]) -> torch.Tensor:
    return model(table([pair.first for pair in pairs]), table([pair.second for pair in pairs]))


@torch.inference_mode()
def judge(model: PairModel, table: WordTable, kind: Kind, groups: Sequence[Group]) -> dict[str, float]:
    pairs = flattened(groups)
    batches = (score_pairs(model.eval(), table, batch) for batch in in_chunks(pairs, _BATCH))
    return metrics(kind, groups, torch.cat(list(batches)).cpu().numpy())


def sentence_report(run: Path, data: Path) -> list[Row]:
    """Each model of a run on the test split, then MiniLM's own cosine, and for difficulty the sentences' lengths."""
    folders = sorted(run.glob(f"*/{BEST_OF_RUN}")) or [find_checkpoint(str(run))]
    stored = [read_model(folder, PairSettings) for folder in folders]
    kind, vectors = cast(Kind, stored[0][0].kind), WordVectors(Path(stored[0][0].word_vectors))
    test = read_sentence_pairs(kind, data, "test")
    table = WordTable(vectors, (text for pair in flattened(test) for text in pair[:2]), torch.device("cpu"))
    rows: list[Row] = []
    for settings, _, tensors in stored:
        model = PairModel(table.vectors.shape[1], settings.encoder, settings.distance)
        model.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
        name = f"{settings.encoder}, {settings.distance}"
        rows.append({"model": name, "validation": settings.validation, **judge(model, table, kind, test)})
    scores = _cosines(vectors.text_model, flattened(test))
    if kind == "quora":
        dev = read_sentence_pairs(kind, data, "dev")
        on_dev = _cosines(vectors.text_model, flattened(dev))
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


def _cosines(model: Bert, pairs: Sequence[Pair]) -> np.ndarray:
    rows = {text: row for row, text in enumerate(dict.fromkeys(text for pair in pairs for text in pair[:2]))}
    vectors = model.encode(list(rows))
    return np.array([float(vectors[rows[pair.first]] @ vectors[rows[pair.second]]) for pair in pairs])


def caption_pairs(photos: Sequence[CaptionedPhoto]) -> list[Pair]:
    """Each caption with the next of its own photo, labelled 1, and with one of another photo, labelled 0."""
    usable, random = [photo.captions for photo in photos if len(photo.captions) > 1], np.random.default_rng(0)
    if len(usable) < 2:
        raise EdgecapError("This needs at least 2 photos with 2 captions each.", "Name a larger set.")
    pairs = []
    for index, captions in enumerate(usable):
        for number, caption in enumerate(captions):
            others = usable[(index + random.integers(1, len(usable))) % len(usable)]
            pairs += [Pair(caption, captions[number - 1], 1), Pair(caption, others[number % len(others)], 0)]
    return pairs


def area_under_curve(scores: Numbers, labels: Numbers) -> float:
    """The chance that a true pair outscores a false one."""
    is_true = np.asarray(labels) > 0
    return float((ranks(scores)[is_true].mean() - (is_true.sum() + 1) / 2) / (~is_true).sum())


def similarity_report(folder: Path, pairs: Sequence[Pair], is_rated: bool) -> list[Row]:
    """A pair that the model refuses, for want of a known word, scores 0."""
    model, labels = Similarity(folder), [pair.label for pair in pairs]
    ours = [model.score(*pair[:2]) if all(map(model.knows_any, pair[:2])) else 0.0 for pair in pairs]
    rows: list[Row] = []
    for name, scores in (("ours", np.array(ours)), ("MiniLM", _cosines(Bert(MINILM), pairs))):
        found = metrics("sts", [tuple(pairs)], scores) if is_rated else {"auc": area_under_curve(scores, labels)}
        rows.append({"model": name, "pairs": len(pairs), **found})
    return rows
