"""Fits the chance that a caption is right, on validation photos and on blurred and darkened copies of them."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch

from edgecap.data.boxes import Boxes, confirmed
from edgecap.data.caption_sets import CaptionedPhoto, spread
from edgecap.data.feature_cache import FeatureEncoder, dequantise
from edgecap.models.backend import torch_captioner
from edgecap.models.captioner import CaptionModel
from edgecap.progress import note, track
from edgecap.training.logistic import logistic_fit
from edgecap.training.objective import Photos
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.model.heads.presence import Curve, is_right
from edgecap_runtime.model.lexicon import Lexicon

_MOST_PHOTOS = 500


def worse_copies(pixels: Pixels, random: np.random.Generator) -> Iterator[Pixels]:
    """Out of focus, and underexposed with a sensor's noise."""
    yield np.asarray(cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 3.5)), np.uint8)
    yield (pixels * random.uniform(0.1, 0.5) + random.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)


def fit_confidence(model: CaptionModel, encoder: FeatureEncoder, photos: Photos, boxes: Boxes) -> Curve:
    presence = model.heads["presence"].config
    lexicon, random = Lexicon(presence.things), np.random.default_rng(0)
    captioner = torch_captioner(model, encode=lambda pixels: dequantise(encoder, torch.from_numpy(encoder(pixels))))

    def examples(photo: CaptionedPhoto) -> Iterator[tuple[tuple[float, ...], bool]]:
        truths = confirmed(lexicon, photo.captions, boxes.get(photo.path, []))
        pixels = preprocess(read_photo(photo.path), encoder.image_size)
        for caption in map(captioner.caption, (pixels, *worse_copies(pixels, random))):
            if caption.text and not caption.quality.flaw:
                yield caption.signals, is_right(caption.text, lexicon, truths, photo.captions)

    found = [each for photo in track(spread(photos, _MOST_PHOTOS), "Calibrating") for each in examples(photo)]
    if not found:
        return presence.curve
    signals, right = (np.array(part, np.float64) for part in zip(*found, strict=True))
    note(f"Calibrated the confidence on {len(right)} captions, of which {right.mean():.0%} were right.")
    weights = logistic_fit(signals, right, np.array(presence.curve.weights))
    return Curve(tuple(weights.round(4).tolist()))
