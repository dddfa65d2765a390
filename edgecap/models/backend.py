"""PyTorch behind the runtime's backend interface, so that checkpoints and bundles share one search."""

import torch
from torch import Tensor

from edgecap.models.captioner import CaptionModel
from edgecap_runtime.backends import BANNED_SCORE, Floats, Step
from edgecap_runtime.captioner import Captioner
from edgecap_runtime.preprocess import Pixels
from edgecap_runtime.search import DEFAULT_BEAM
from edgecap_runtime.vocabulary import END, SPECIAL_TOKENS, START


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


class TorchBackend:
    def __init__(self, model: CaptionModel) -> None:
        self._model = model
        self._device = model.decoder.embedding.device

    @torch.inference_mode()
    def encode(self, pixels: Pixels) -> None:
        self.start(self._model.encoder(torch.from_numpy(pixels)[None].to(self._device)))

    @torch.inference_mode()
    def start(self, features: Tensor) -> None:  # [1, 49, 2048]
        self._scene = self._model.decoder.look(features)
        self._words = torch.tensor([START], device=self._device)
        self._scores = torch.zeros(1, device=self._device)

    @torch.inference_mode()
    def step(self, width: int) -> Step:
        decoder = self._model.decoder
        scene, seen, attention = decoder.step(self._scene, decoder.embed(self._words))
        self._log_probs = decoder.logits(scene.hidden, seen).log_softmax(dim=1)  # [beams, vocabulary]
        totals = self._scores[:, None] + self._log_probs
        end_scores = totals[:, END].tolist()
        totals[:, : len(SPECIAL_TOKENS)] += BANNED_SCORE
        self._scores, best = totals.flatten().topk(width)
        parents, self._words = best // totals.shape[1], best % totals.shape[1]
        self._scene = scene._replace(hidden=scene.hidden[parents], cell=scene.cell[parents])
        scores = self._scores.tolist()
        return Step(self._words.tolist(), parents.tolist(), scores, end_scores, attention.cpu().numpy())

    def regions(self) -> Floats:
        return self._scene.regions[0].cpu().numpy()

    def follow(self, word: int) -> Floats:
        self._words = torch.tensor([word], device=self._device)
        self.step(1)
        return self._log_probs[0].cpu().numpy()

    def close(self) -> None:
        """The model belongs to the caller."""


def torch_captioner(model: CaptionModel, beam: int = DEFAULT_BEAM) -> Captioner:
    return Captioner(TorchBackend(model), model.vocabulary, model.config.image_size, beam)
