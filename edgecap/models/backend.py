"""PyTorch behind the runtime's backend interface, so that checkpoints and bundles share one search."""

from pathlib import Path

import torch

from edgecap.models.beams import Beams
from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap_runtime.backends import Floats, Step
from edgecap_runtime.captioner import Captioner
from edgecap_runtime.preprocess import Pixels
from edgecap_runtime.search import DEFAULT_BEAM


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


class TorchBackend:
    def __init__(self, model: CaptionModel) -> None:
        self._model = model
        self._device = model.decoder.embedding.device

    @torch.inference_mode()
    def encode(self, pixels: Pixels) -> None:
        features = self._model.encoder(torch.from_numpy(pixels)[None].to(self._device))
        self._beams = Beams(self._model.decoder, features)

    def step(self, width: int) -> Step:
        return self._beams.step(width)[0]

    def regions(self) -> Floats:
        return self._beams.scene.regions[0].cpu().numpy()

    def follow(self, word: int) -> Floats:
        self._beams.words = torch.tensor([[word]], device=self._device)
        self.step(1)
        return self._beams.log_probs[0].cpu().numpy()

    def close(self) -> None:
        """The model belongs to the caller."""


def torch_captioner(model: CaptionModel, beam: int = DEFAULT_BEAM) -> Captioner:
    return Captioner(TorchBackend(model), model.vocabulary, model.config.image_size, beam)


def load_torch_captioner(checkpoint: Path, beam: int, threads: int | None) -> Captioner:
    if threads:
        torch.set_num_threads(threads)
    return torch_captioner(load_checkpoint(checkpoint).to(best_device()), beam)
