"""Scores each action for a clause, by kernel ridge regression on the example wordings.

Its kernel adds the likeness of two sentences' embeddings to the likeness of their spellings, which tells "louder" from
"slower" and survives a misheard word. Far from every example, all its scores fall to zero.
"""

import itertools
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from safetensors.numpy import load_file, save
from tokenizers import Tokenizer

from edgecap_runtime.intent import Action
from edgecap_runtime.language.en.examples import examples
from edgecap_runtime.language.en.grammar import core
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import open_graph

_GRAPH = "model.onnx"
_TOKENISER = "tokenizer.json"
_WEIGHTS = "classifier.safetensors"
_LABELS = "labels.json"  # the action of each column of the weights
_WORDS = "words.txt"  # those that a request is likely to hold
_BUCKETS = 4096  # of hashed n-grams
# Chosen on the development sets.
_SHARPNESS = 2.0
_SPELLING_WEIGHT = 0.5
_RIDGE = 0.1


class Classifier:
    def __init__(self, folder: Path) -> None:
        self._embed = _SentenceEncoder(folder / _GRAPH, folder / _TOKENISER)
        self._weights = load_file(folder / _WEIGHTS)
        self._labels = msgspec.json.decode((folder / _LABELS).read_bytes(), type=list[Action | None])
        self.likely_words = frozenset((folder / _WORDS).read_text(encoding="utf-8").split())

    def scores(self, words: str) -> dict[Action | None, float]:
        """For a clause's `core`. An example's own action scores about 1, and the others about 0."""
        scores = _kernel(self._embed([words]), self._weights["examples"]) @ self._weights["by_example"]
        scores += _ngrams([words]) @ self._weights["by_ngram"]
        return dict(zip(self._labels, scores[0].tolist(), strict=True))


def fit(graph: Path, tokeniser: Path, things: Iterable[str]) -> dict[str, bytes]:
    """The files of a Classifier's folder. `things` are names that the wearer may ask for."""
    actions = {core(wording): action for wording, action in examples().items()}
    wordings = list(actions)
    labels = list(dict.fromkeys(actions.values()))
    embeddings = _SentenceEncoder(graph, tokeniser)(wordings)
    ngrams = _ngrams(wordings)
    kernel = _kernel(embeddings, embeddings)  # [examples, examples]
    kernel += _SPELLING_WEIGHT * (ngrams @ ngrams.T)
    kernel[np.diag_indices_from(kernel)] += _RIDGE
    columns = [labels.index(action) for action in actions.values()]
    truth = np.eye(len(labels), dtype=np.float32)[columns]
    by_example = np.ascontiguousarray(np.linalg.solve(kernel, truth))  # [examples, labels]
    by_ngram = _SPELLING_WEIGHT * (ngrams.T @ by_example)  # [buckets, labels]: that part of the kernel is linear
    words = {word for phrase in (*examples(), *things) for word in phrase.split()}
    return {
        _GRAPH: graph.read_bytes(),
        _TOKENISER: tokeniser.read_bytes(),
        _WEIGHTS: save({"examples": embeddings, "by_example": by_example, "by_ngram": by_ngram}),
        _LABELS: msgspec.json.encode(labels),
        _WORDS: "\n".join(sorted(words)).encode(),
    }


class _SentenceEncoder:
    """all-MiniLM-L6-v2."""

    def __init__(self, graph: Path, tokeniser: Path) -> None:
        self._graph = open_graph(graph)
        self._tokeniser = Tokenizer.from_file(str(tokeniser))
        self._tokeniser.no_padding()

    def __call__(self, sentences: Sequence[str]) -> Floats:
        """Unit vectors, [sentences, 384]. One at a time, since a batch would share its INT8 scales."""
        return _unit(np.stack([self._mean_state(sentence) for sentence in sentences]))

    def _mean_state(self, sentence: str) -> Floats:
        ids = np.array([self._tokeniser.encode(sentence).ids])
        states = self._graph(ids, np.ones_like(ids), np.zeros_like(ids))[0]  # [1, tokens, 384]
        return states[0].mean(axis=0)


def _kernel(embeddings: Floats, others: Floats) -> Floats:
    return np.exp(_SHARPNESS * (embeddings @ others.T - 1))


def _ngrams(sentences: Sequence[str]) -> Floats:
    """Unit vectors of the words, pairs of words and runs of four letters that each has, [sentences, buckets]."""
    present = np.zeros((len(sentences), _BUCKETS), np.float32)
    for row, sentence in zip(present, sentences, strict=True):
        words = sentence.split()
        pairs = map("_".join, itertools.pairwise(["^", *words, "$"]))
        letters = f" {sentence} "
        runs = (letters[start : start + 4] for start in range(len(letters) - 3))
        row[[zlib.crc32(gram.encode()) % _BUCKETS for gram in (*words, *pairs, *runs)]] = 1
    return _unit(present)


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
