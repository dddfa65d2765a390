"""Compares a backend with recorded FP32 outputs. Export does it to graphs, and the device to its engines."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Backend, Floats, GraphBackend
from edgecap_runtime.model.beam_search import beam_search
from edgecap_runtime.model.steering import WithoutRepeats, steered
from edgecap_runtime.model.vocabulary import END, MAX_WORDS, START, Vocabulary
from edgecap_runtime.settings import DEFAULT_BEAM

_ARRAYS = ("pixels", "words", "regions", "log_probs")  # of a reference


class Reference(NamedTuple):
    """What the FP32 model made of one photo."""

    pixels: Pixels
    words: NDArray[np.int64]  # its caption
    regions: Floats
    log_probs: Floats  # [words + 1, vocabulary], along that caption
    heads: Mapping[str, Floats] = {}  # the outputs of the heads that an encoder includes, by its names for them


class Parity(msgspec.Struct, frozen=True):
    photos: int
    region_similarity: float  # cosine, on the worst photo
    word_divergence: float  # Kullback-Leibler divergence of the next word, in nats, averaged over steps
    score_error: float  # how far a beam's score is from the sum of its words': the bookkeeping's error
    same_captions: int
    head_error: float = 0.0  # over the norm of the reference, for the worst output of the heads in an encoder


class Tolerance(msgspec.Struct, frozen=True):
    region_similarity: float
    word_divergence: float
    score_error: float = 0.5  # rounding gives hundredths, and a mixed-up beam several nats
    head_error: float = 0.0

    def violations(self, parity: Parity) -> str:
        """Empty if there are none. Each test is put so that NaN fails it."""
        found = []
        if not parity.region_similarity >= self.region_similarity:
            found.append(f"region similarity {parity.region_similarity:.4f}, needs {self.region_similarity:.4f}")
        if not parity.word_divergence <= self.word_divergence:
            found.append(f"word divergence {parity.word_divergence:.4f}, at most {self.word_divergence:.4f}")
        if not parity.score_error <= self.score_error:
            found.append(f"beam score error {parity.score_error:.2f}, at most {self.score_error:.2f}")
        if not parity.head_error <= self.head_error:
            found.append(f"head error {parity.head_error:.4f}, at most {self.head_error:.4f}")
        return "; ".join(found)


def record(backend: Backend, vocabulary: Vocabulary, pixels: Pixels) -> Reference:
    backend.encode(pixels)
    words = beam_search(backend, vocabulary).words
    backend.restart()
    return Reference(pixels, np.array(words, np.int64), backend.regions(), _force(backend, words))


def divergences(backend: Backend, reference: Reference) -> list[float]:
    """For each word of the reference's caption: along its own, one early difference would count at every step."""
    backend.encode(reference.pixels)
    found = _force(backend, reference.words.tolist())
    return (np.exp(reference.log_probs) * (reference.log_probs - found)).sum(axis=1).tolist()


def compare(backend: Backend, vocabulary: Vocabulary, references: Sequence[Reference]) -> Parity:
    similarities = []
    word_divergences = []
    score_errors = [0.0]
    same_captions = 0
    encodings = []
    no_bias = np.zeros(len(vocabulary), np.float32)
    for reference in references:
        _, words, regions, *_ = reference
        word_divergences += divergences(backend, reference)
        seen = backend.regions()
        similarities.append(float(np.vdot(seen, regions) / (np.linalg.norm(seen) * np.linalg.norm(regions) + 1e-12)))
        encodings.append(backend.encoding if isinstance(backend, GraphBackend) else {})
        backend.restart()
        own = beam_search(steered(backend, no_bias), vocabulary)
        same_captions += list(own.words) == words.tolist()
        if own.words:
            backend.restart()
            along_own = _force(backend, own.words)
            score_errors.append(abs(own.score - along_own[np.arange(len(along_own)), [*own.words, END]].sum()))
        elif len(words):
            score_errors.append(np.inf)
    worst_similarity = float(np.min(similarities))
    mean_divergence = float(np.mean(word_divergences))
    head_errors = [0.0]
    for name in references[0].heads:
        expected = np.stack([each.heads[name] for each in references])
        found = np.stack([each[name] for each in encodings])
        head_errors.append(float(np.linalg.norm(found - expected) / (np.linalg.norm(expected) + 1e-12)))
    score_error = float(np.max(score_errors))
    head_error = float(np.max(head_errors))
    return Parity(len(references), worst_similarity, mean_divergence, score_error, same_captions, head_error)


def rules_out_repeats(backend: Backend, vocabulary: Vocabulary) -> bool:
    """Whether a backend that applies the rule itself finds what the host does, on the photo that it has encoded."""
    bias = np.zeros(len(vocabulary), np.float32)
    groups = np.arange(len(vocabulary), dtype=np.int32) % 32  # large groups, so that the rule decides most words
    found = []
    for steer in (steered, WithoutRepeats):
        backend.restart()
        stepper = steer(backend, bias, groups)
        found.append([stepper.step(DEFAULT_BEAM).words for _ in range(MAX_WORDS)])
    return found[0] == found[1]


def serialise(references: Sequence[Reference]) -> bytes:
    arrays: dict[str, Any] = {
        f"{index}.{name}": array
        for index, each in enumerate(references)
        for name, array in (*zip(_ARRAYS, each, strict=False), *each.heads.items())
    }
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def load_references(path: Path) -> list[Reference]:
    photos: dict[str, dict[str, NDArray[Any]]] = {}
    with np.load(path, allow_pickle=False) as arrays:
        for key in arrays.files:
            index, _, name = key.partition(".")
            photos.setdefault(index, {})[name] = arrays[key]
    return [Reference._make([*map(each.pop, _ARRAYS), each]) for each in photos.values()]


def _force(backend: Backend, words: Sequence[int]) -> Floats:
    return np.stack([backend.force(word) for word in (START, *words)])
