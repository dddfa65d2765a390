"""Calibrates the presence head's probabilities, and the confidence in a caption, on validation photos."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from edgecap.data.boxes import Boxes, confirmed
from edgecap.data.caption_sets import CaptionedPhoto, spread
from edgecap.data.feature_cache import FeatureCache, dequantise
from edgecap.models.backend import torch_captioner
from edgecap.models.captioner import CaptionModel
from edgecap.models.heads.open_vocabulary import TEMPERATURE
from edgecap.models.heads.presence import PresenceHead
from edgecap.progress import in_chunks, note, track
from edgecap.training.context import FeatureSource
from edgecap.training.logistic import logistic_fit
from edgecap.training.objective import Photos
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.model.heads.presence import Curve, Signals, is_right
from edgecap_runtime.model.lexicon import Lexicon
from edgecap_runtime.model.vocabulary import tokenise

_MOST_PHOTOS = 800
_WORSENED_PHOTOS = 100
_TEMPERATURES = TEMPERATURE * np.geomspace(0.5, 8, 25)
# What is asked for, or put in a caption, is far likelier to be there than a name drawn from the table.
_ABSENT_FOR_EACH_PRESENT = 10


def worse_copies(pixels: Pixels, random: np.random.Generator) -> Iterator[Pixels]:
    """Out of focus, and underexposed with a sensor's noise."""
    yield np.asarray(cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 3.5)), np.uint8)
    yield (pixels * random.uniform(0.1, 0.5) + random.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)


@torch.no_grad()
def fit_open_vocabulary(head: PresenceHead, photos: Photos, features: FeatureSource, boxes: Boxes) -> None:
    """So that a poorly distilled embedding is unsure, and not wrong."""
    vocabulary = head.open
    lexicon = Lexicon(head.things)
    photos = spread(photos, _MOST_PHOTOS)
    assert vocabulary
    scores = [head(features(chunk).float()) for chunk in in_chunks(photos)]
    similarities = torch.cat([each.similarities for each in scores])
    embeddings = nn.functional.normalize(torch.cat([each.centred for each in scores]), dim=1)
    between = (embeddings @ embeddings.T)[tuple(torch.triu_indices(len(photos), len(photos), 1))]
    head.config = replace(head.config, unrelated=round(float(between.quantile(0.99).clamp(0.3, 0.8)), 3))

    named = [{name for text in photo.captions for name in lexicon.named_in(tokenise(text))} for photo in photos]
    # [photos, things]: a thing that was named, or a narrower kind of it.
    is_named = (
        torch.tensor([[name in each for name in lexicon.things] for each in named]) & ~vocabulary.not_subject.cpu()
    )
    paths = list(map(lexicon.lineage, lexicon.things))
    is_kind = torch.tensor([[not each.isdisjoint(path) for path in paths] for each in named])
    if not (judged := is_named.any(dim=1)).any():
        return

    def calibration_loss(temperature: float) -> float:
        vocabulary.temperature.fill_(temperature)
        shares = vocabulary.table_logits(similarities).softmax(dim=1).cpu()
        return float(-((shares * is_kind).sum(dim=1)[judged] + 1e-3).log().mean())

    vocabulary.temperature.fill_(min(_TEMPERATURES, key=calibration_loss))
    truths = [confirmed(lexicon, photo.captions, boxes.get(photo.path, [])) for photo in photos]
    is_there = is_kind | torch.tensor([[name in each for name in lexicon.things] for each in truths])
    is_drawn = torch.rand(is_there.shape, generator=torch.Generator().manual_seed(0)) < 0.1  # the same after a resume
    is_absent = ~is_there & ~vocabulary.not_subject.cpu() & is_drawn
    signals = torch.stack(vocabulary.signals(similarities, vocabulary.subject(similarities)), dim=2).cpu()
    cases = is_named | is_absent
    counts = torch.where(is_named, 1.0, _ABSENT_FOR_EACH_PRESENT * is_named.sum() / is_absent.sum())
    arrays = (each[cases].double().numpy() for each in (signals, is_named, counts))
    fitted = logistic_fit(next(arrays), next(arrays), vocabulary.curve.cpu().double().numpy(), next(arrays))
    vocabulary.curve.copy_(torch.from_numpy(fitted))


def fit_confidence(model: CaptionModel, cache: FeatureCache, photos: Photos, boxes: Boxes) -> Curve:
    """On raw captions and on constrained ones. Some photos are also blurred and darkened."""
    curve = model.heads["presence"].config.curve
    random = np.random.default_rng(0)
    encoder = cache.encoder
    cached: list[Tensor] = []

    def encode(pixels: Pixels) -> Tensor:
        return cached.pop() if cached else dequantise(encoder, torch.from_numpy(encoder(pixels)))

    captioner = torch_captioner(model, encode=encode)
    photos = spread(photos, _MOST_PHOTOS)
    lexicon = captioner.lexicon
    worsened = set(spread(photos, _WORSENED_PHOTOS))

    def examples(photo: CaptionedPhoto) -> Iterator[tuple[Signals, bool]]:
        truths = confirmed(lexicon, photo.captions, boxes.get(photo.path, []))
        # A class label says what the photo is of, and cannot deny whatever else a caption names.
        labels = {lexicon.by_phrase.get(tuple(tokenise(text))) for text in photo.captions}
        pixels = preprocess(read_photo(photo.path), encoder.image_size)
        cached.append(cache.load([photo.path], torch.device("cpu"))[0])
        for caption in map(captioner.caption, (pixels, *(worse_copies(pixels, random) if photo in worsened else ()))):
            for sentence in () if caption.quality.flaw else (caption.raw, caption.sentence()):
                if sentence.words:
                    names_label = not labels.isdisjoint(lexicon.with_implied(lexicon.named_in(sentence.words)))
                    yield sentence.signals, names_label or is_right(sentence.words, lexicon, truths, photo.captions)

    found = [each for photo in track(photos, "Calibrating") for each in examples(photo)]
    if not found:
        return curve
    signals, right = (np.array(part, np.float64) for part in zip(*found, strict=True))
    note(f"Calibrated the confidence on {len(right)} captions, of which {right.mean():.0%} were right.")
    prior = np.array([*curve.weights, 0][: 1 + signals.shape[1]])
    return Curve(tuple(logistic_fit(signals, right, prior).round(4).tolist()))
