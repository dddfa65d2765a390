"""PyTorch behind the runtime's backend interface, so that checkpoints and bundles share one search."""

from collections.abc import Callable
from pathlib import Path

import torch

from edgecap.models.beams import Beams
from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Backend, Floats, Step
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.model.heads.presence import PresenceDetector
from edgecap_runtime.model.lexicon import Lexicon
from edgecap_runtime.settings import DEFAULT_BEAM

Encode = Callable[[Pixels], torch.Tensor]  # gives [regions, features]


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


class TorchBackend:
    def __init__(self, model: CaptionModel, encode: Encode | None = None) -> None:
        self._model, self._device = model, model.decoder.embedding.device
        self._encode = encode or (lambda pixels: model.encoder(torch.from_numpy(pixels)[None].to(self._device))[0])

    @torch.inference_mode()
    def encode(self, pixels: Pixels) -> None:
        self._features = self._encode(pixels).to(self._device)
        self._beams = Beams(self._model.decoder, self._features[None])

    def features(self) -> Floats:
        return self._features.cpu().numpy()

    def set_logit_bias(self, penalties: Floats) -> None:
        self._beams.penalties = torch.from_numpy(penalties).to(self._device)

    def step(self, width: int) -> Step:
        return self._beams.step(width)[0]

    def regions(self) -> Floats:
        return self._beams.scene.regions[0].cpu().numpy()

    def force(self, word: int) -> Floats:
        self._beams.words = torch.tensor([[word]], device=self._device)
        self.step(1)
        return self._beams.log_probs[0].cpu().numpy()

    def close(self) -> None:
        """The model belongs to the caller."""


def captioner_on(backend: Backend, model: CaptionModel, beam: int = DEFAULT_BEAM) -> Captioner:
    """With the model's heads in PyTorch, whatever runs the rest."""
    vocabulary, head, aligner = model.vocabulary, model.presence, model.alignment
    detector, curve = (
        (PresenceDetector(head.inspect, Lexicon(head.things), vocabulary), head.curve) if head else (None, None)
    )
    matcher = aligner.matcher if aligner and len(aligner.vocabulary) == len(vocabulary) else None
    return Captioner(backend, vocabulary, model.config.image_size, beam, detector, curve, matcher)


def torch_captioner(model: CaptionModel, beam: int = DEFAULT_BEAM, encode: Encode | None = None) -> Captioner:
    return captioner_on(TorchBackend(model, encode), model, beam)


def load_torch_captioner(checkpoint: Path, beam: int, threads: int | None) -> Captioner:
    if threads:
        torch.set_num_threads(threads)
    return torch_captioner(load_checkpoint(checkpoint).to(best_device()), beam)
