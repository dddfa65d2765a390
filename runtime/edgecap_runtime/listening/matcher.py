"""Matches a sentence to an action by its meaning.

The classifier is kernel ridge regression on the example wordings. Its kernel adds the likeness of two sentences'
embeddings to the likeness of their spellings, which tells "louder" from "slower" and survives a misheard word. Far from
every example, all its scores fall to zero.
"""

import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

import numpy as np
from safetensors.numpy import load_file, save

from edgecap_runtime import safety
from edgecap_runtime.intent import Action, Intent
from edgecap_runtime.language.en.examples import examples
from edgecap_runtime.language.en.grammar import (
    gist,
    is_order,
    is_remark,
    is_statement,
    later_clauses,
    mentions_safety,
    plain,
    target_of,
)
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.scene.thing_store import close_name

GRAPH, TOKENISER, CLASSIFIER = "model.onnx", "tokenizer.json", "classifier.safetensors"
WORDS = "words.txt"  # those that a request is likely to hold
_LABELS: tuple[Action | None, ...] = (None, *get_args(Action))
_CHANGE_THINGS = "remember", "forget"
_BUCKETS = 4096  # of hashed n-grams
# Chosen on benchmarks/requests/dev.tsv. An example's own action scores about 1, and the others about 0.
_SHARPNESS, _SPELLING_WEIGHT, _RIDGE = 2.0, 0.5, 0.1
_LEAST_SCORE, _LEAST_FOR_STATEMENT, _LEAST_MARGIN = 0.37, 0.5, 0.12
_LEAST_TO_CHANGE_THINGS, _LEAST_FOR_SAFETY = 0.45, 0.3
# The prior odds of a transcript: for each unlikely word, if it is no request, and if it is an example word for word.
_UNLIKELY_WORD, _NO_REQUEST, _EXAMPLE = 0.1, 0.25, 5.0
_UNLISTED = 0.1  # of the transcripts outside the beam, which may name another target
_LEAST_SHARE = 0.6
_COMMON: dict[Action, str] = {
    "find": r"(?:find|look for|where (?:is|are)(?= my)) (?:(?:my|the|an?)(?: \S+){1,3}|\w+)",
    "remember": r"remember (?:(?:this|these|it) as .+|my(?: \S+){1,3})",
    "forget": r"(?:forget|delete|remove|erase) my(?: \S+){1,4}",
}


def match_exactly(text: str) -> Intent | None:
    """For an example wording, or the commonest ways to find, remember and forget. It needs no model."""
    words = plain(text)
    if not words or words in examples():
        return _intent(text, examples().get(words))
    intents = (_intent(text, action) for action, pattern in _COMMON.items() if re.fullmatch(pattern, words))
    return next((intent for intent in intents if intent.action), None)


class Matcher:
    def __init__(self, folder: Path) -> None:
        self._embed = _SentenceEncoder(folder / GRAPH, folder / TOKENISER)
        self._classifier = load_file(folder / CLASSIFIER)
        self._words = set((folder / WORDS).read_text(encoding="utf-8").split())
        examples()  # now, while the wearer is still speaking

    def choose(self, transcripts: Sequence[tuple[str, float]], names: Sequence[str] = ()) -> Intent:
        """What most of a recogniser's transcripts mean, by their probability. `names` are the wearer's own things."""
        if not transcripts:
            return Intent("")
        own_words = set(plain(" ".join(names)).split())
        votes: dict[tuple[Action | None, str], list[tuple[float, Intent]]] = defaultdict(list)
        intents = [self.match(text) for text, _ in transcripts]
        for intent, (text, weight) in zip(intents, transcripts, strict=True):
            words = plain(text)
            weight *= _UNLIKELY_WORD ** sum(each not in self._words and each not in own_words for each in words.split())
            weight *= _NO_REQUEST if not intent.action else _EXAMPLE if words in examples() else 1
            votes[intent.action, gist(close_name(intent.target, names) or intent.target)].append((weight, intent))
        totals = {meaning: sum(weight for weight, _ in each) for meaning, each in votes.items()}
        winner = max(totals, key=totals.__getitem__)
        _, intent = max(votes[winner], key=lambda vote: vote[0])
        unlisted = _UNLISTED * (1 - sum(each for _, each in transcripts)) if intent.target else 0
        # A less likely transcript may have lost the "don't" of "don't forget my mug".
        is_rash = intent.action in _CHANGE_THINGS and intent.action != intents[0].action
        is_agreed = totals[winner] >= _LEAST_SHARE * (sum(totals.values()) + unlisted)
        return intent if intent.action and is_agreed and not is_rash else Intent(intents[0].text)

    def match(self, text: str) -> Intent:
        if exact := match_exactly(text):
            return exact
        if is_remark(text):
            return Intent(text)
        scores = self._scores(plain(text))
        (_, runner_up), (action, best) = sorted(scores.items(), key=lambda item: item[1])[-2:]
        least = _LEAST_FOR_STATEMENT if is_statement(text) else _LEAST_SCORE
        least = max(least, _LEAST_TO_CHANGE_THINGS) if action in _CHANGE_THINGS else least
        is_sure = best >= least and best - runner_up >= _LEAST_MARGIN
        sought = target_of(action, text) if action == "find" else ""
        leans_to_safety = (action == "safety" or mentions_safety(text, sought)) and not is_statement(text)
        if leans_to_safety and scores["safety"] >= max(_LEAST_FOR_SAFETY, scores[None]):
            return Intent(text, "safety")
        return _intent(text, action if is_sure else None)

    def _scores(self, words: str) -> dict[Action | None, float]:
        classifier = self._classifier
        scores = _kernel(self._embed([words]), classifier["examples"]) @ classifier["by_example"]
        scores += _ngrams([words]) @ classifier["by_ngram"]
        return dict(zip(_LABELS, scores[0].tolist(), strict=True))


def fit_classifier(graph: Path, tokeniser: Path) -> bytes:
    """The content of CLASSIFIER."""
    wordings = list(examples())
    embeddings, ngrams = _SentenceEncoder(graph, tokeniser)(wordings), _ngrams(wordings)
    kernel = _kernel(embeddings, embeddings) + _SPELLING_WEIGHT * (ngrams @ ngrams.T)
    kernel[np.diag_indices_from(kernel)] += _RIDGE
    truth = np.eye(len(_LABELS), dtype=np.float32)[[_LABELS.index(action) for action in examples().values()]]
    by_example = np.linalg.solve(kernel, truth)  # [examples, labels]
    by_ngram = _SPELLING_WEIGHT * (ngrams.T @ by_example)  # [buckets, labels]: that part of the kernel is linear
    return save({"examples": embeddings, "by_example": np.ascontiguousarray(by_example), "by_ngram": by_ngram})


def likely_words(things: Iterable[str]) -> bytes:
    """The content of WORDS."""
    return "\n".join(sorted(set(" ".join([*examples(), *things]).split()))).encode()


def _intent(text: str, action: Action | None) -> Intent:
    target = target_of(action, text) if action in ("find", "remember", "forget") else None
    if (checked := safety.screened(Intent(text, action, target or ""))).action != action:
        return checked
    if not action or target is None:
        return Intent(text, action)
    is_meant = not plain(text).startswith("do not ") if action == "find" else is_order(action, text)
    if action == "forget":  # "forget my mug, find my keys" only changes the subject
        others = filter(None, map(match_exactly, later_clauses(text)))
        is_meant &= all(each.action in (None, "forget") or plain(each.text) == "forget it" for each in others)
    return Intent(text, action, target) if target and is_meant else Intent(text)


class _SentenceEncoder:
    """all-MiniLM-L6-v2. Its libraries are imported late, since an exact match needs neither."""

    def __init__(self, graph: Path, tokeniser: Path) -> None:
        from tokenizers import Tokenizer

        from edgecap_runtime.model.backends.onnxruntime import open_graph

        self._graph, self._tokeniser = open_graph(graph), Tokenizer.from_file(str(tokeniser))
        self._tokeniser.no_padding()

    def __call__(self, sentences: Sequence[str]) -> Floats:
        """Unit vectors, [sentences, 384]. One at a time, since a batch would share its INT8 scales."""
        batches = (np.array([self._tokeniser.encode(sentence).ids]) for sentence in sentences)
        return _unit(np.stack([self._graph(ids, np.ones_like(ids), 0 * ids)[0][0].mean(0) for ids in batches]))


def _kernel(embeddings: Floats, others: Floats) -> Floats:
    return np.exp(_SHARPNESS * (embeddings @ others.T - 1))


def _ngrams(sentences: Sequence[str]) -> Floats:
    """Unit vectors of the words, pairs of words and runs of four letters that each has, [sentences, buckets]."""
    present = np.zeros((len(sentences), _BUCKETS), np.float32)
    for row, sentence in zip(present, sentences, strict=True):
        words, letters = ["^", *sentence.split(), "$"], f" {sentence} "
        grams = [*words[1:-1], *map("_".join, itertools.pairwise(words))]
        grams += [letters[start : start + 4] for start in range(len(letters) - 3)]
        row[[zlib.crc32(gram.encode()) % _BUCKETS for gram in grams]] = 1
    return _unit(present)


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
