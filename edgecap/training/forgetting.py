"""Measures how well a fine-tuned model still describes ordinary scenes, and tells when it has collapsed."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean

import torch

from edgecap.models.backend import caption_batch
from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import CHECKPOINT, Retention, load_checkpoint, read_words
from edgecap.training.ordinary_scenes import OrdinaryScenes
from edgecap.weights import SHIPPED
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en.words import DANGLING_WORDS
from edgecap_runtime.model.vocabulary import tokenise

_COLLAPSED_BELOW = 0.8  # of the shipped model's score
_BATCH_SCENES = 25
_ENGLISH = frozenset(["the", "of", "with", "and", "on", "at"])
_SENTENCE_FROM = 5  # words. A bare name has no grammar to tell its language by


def is_another_language(captions: Sequence[str], known_words: Sequence[str]) -> bool:
    """Whether these are sentences, mostly of unknown words and without English grammar. Brands alone are not."""
    sentences = [tokenise(caption) for caption in captions]
    known = set(known_words)
    words = [word for sentence in sentences for word in sentence]
    english = sum(each[:1] in (["a"], ["an"]) or not _ENGLISH.isdisjoint(each) for each in sentences)
    is_unknown = 2 * sum(word in known for word in words) < len(words)
    return is_unknown and 3 * english < len(sentences) and len(words) >= _SENTENCE_FROM * len(sentences)


@torch.inference_mode()
def score_scenes(model: CaptionModel, scenes: OrdinaryScenes) -> tuple[float, list[str]]:
    """The score of the decoder's captions for the scenes that are never rehearsed, and those captions.

    It is the F1 of their content words. Against models' captions, CIDEr would take a mere change of style for a loss.
    """
    captions = []
    device = model.decoder.embedding.device
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)  # the same features for every model
        for some in scenes.held_out.split(_BATCH_SCENES):
            captions += caption_batch(model.eval(), scenes.features(some, model.encoder.grid).to(device), 1)
    pairs = zip(captions, scenes.yardstick.references, strict=True)
    return mean(_f1(caption, reference) for caption, references in pairs for reference in references), captions


def _f1(caption: str, reference: str) -> float:
    found, wanted = (set(tokenise(text)) - DANGLING_WORDS for text in (caption, reference))
    return 2 * len(found & wanted) / max(len(found) + len(wanted), 1)


def measure_retention(model: CaptionModel) -> Retention | None:
    """None unless the model descends from a shipped one, whose encoder and words it then has, and writes English."""
    if not (scenes := OrdinaryScenes.of(model)):
        return None
    yardstick = scenes.yardstick
    words = read_words(SHIPPED[yardstick.model])
    if model.vocabulary.words[: len(words)] != words:
        return None
    score, captions = score_scenes(model, scenes)
    if is_another_language(captions, words):
        return None
    return Retention(yardstick.model, round(score / yardstick.score, 3))


def has_collapsed(retention: Retention) -> bool:
    return retention.share < _COLLAPSED_BELOW


def describe_retention(retention: Retention) -> str:
    return f"On ordinary scenes it scores {retention.share:.0%} of what {retention.model} does."


def check_may_be_default(checkpoint: Path) -> None:
    """A checkpoint that holds no record is measured now."""
    if checkpoint in SHIPPED.values():
        return
    retention = CHECKPOINT.open(checkpoint).retention or measure_retention(load_checkpoint(checkpoint))
    if retention and has_collapsed(retention):
        raise EdgecapError(
            f"{checkpoint} forgot too much in fine-tuning to become the default model. {describe_retention(retention)}",
            f"Fine-tune again with --from {retention.model}, or export it with -o FOLDER and choose it with --model.",
        )
