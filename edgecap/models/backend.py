"""PyTorch behind the runtime's backend interface, so that checkpoints and bundles share one beam search."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.decoder import Decoder
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Backend, Floats, Step
from edgecap_runtime.model.beam_search import beam_search
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.model.vocabulary import SPECIAL_TOKENS, START
from edgecap_runtime.settings import DEFAULT_BEAM


class Beams:
    @torch.inference_mode()
    def __init__(self, decoder: Decoder, features: Tensor) -> None:  # [photos, 49, features]
        self._decoder = decoder
        self.state = decoder.init_state(features)
        self.words = torch.full((len(features),), START, device=features.device)  # [photos * beams]
        self._scores = torch.zeros(len(features), device=features.device)
        self.logit_bias = torch.zeros(len(decoder.embedding), device=features.device)

    @torch.inference_mode()
    def step(self, width: int) -> list[Step]:
        """One for each photo."""
        found = self._decoder.beam_step(self.state, self.words, self._scores, self.logit_bias, width)
        self.state = self.state._replace(hidden=found["next_hidden"], cell=found["next_cell"])
        self.words = found["next_words"]
        self._scores = found["next_scores"]
        self.log_probs = found["log_probs"]
        photos = len(self.state.regions)
        lists = (
            found[name].view(photos, -1).tolist() for name in ("next_words", "parents", "next_scores", "end_scores")
        )
        return list(map(Step, *lists, found["attention"].unflatten(0, (photos, -1)).cpu().numpy()))


class _OneOfMany:
    def __init__(self, steps: Iterator[list[Step]], index: int) -> None:
        self._steps = steps
        self._index = index

    def step(self, width: int) -> Step:
        return next(self._steps)[self._index]


class OnePhoto:
    def __init__(self, beams: Beams) -> None:
        self._beams = beams

    def step(self, width: int) -> Step:
        return self._beams.step(width)[0]


def caption_batch(model: CaptionModel, features: Tensor, width: int = DEFAULT_BEAM) -> list[str]:
    """The captions that each photo would get alone. A step is computed when the first search asks for it."""
    beams = Beams(model.decoder, features)
    vocabulary = model.vocabulary
    steps = map(beams.step, itertools.repeat(min(width, len(vocabulary) - len(SPECIAL_TOKENS))))
    photos = (_OneOfMany(copy, index) for index, copy in enumerate(itertools.tee(steps, len(features))))
    return [vocabulary.decode(beam_search(photo, vocabulary, width).words) for photo in photos]


Encode = Callable[[Pixels], torch.Tensor]  # gives [regions, features]


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


class TorchBackend:
    def __init__(self, model: CaptionModel, encode: Encode | None = None) -> None:
        self._model = model
        self._device = model.decoder.embedding.device
        self._encode = encode or (
            lambda pixels: model.encoder(torch.from_numpy(pixels)[None].to(self._device))["features"][0]
        )

    @torch.inference_mode()
    def encode(self, pixels: Pixels) -> None:
        self._features = self._encode(pixels).to(self._device)
        self.restart()

    def restart(self) -> None:
        self._beams = Beams(self._model.decoder, self._features[None])

    def features(self) -> Floats:
        return self._features.cpu().numpy()

    def set_logit_bias(self, bias: Floats) -> None:
        self._beams.logit_bias = torch.from_numpy(bias).to(self._device)

    def step(self, width: int) -> Step:
        return self._beams.step(width)[0]

    def regions(self) -> Floats:
        return self._beams.state.regions[0].cpu().numpy()

    def force(self, word: int) -> Floats:
        self._beams.words = torch.tensor([word], device=self._device)
        self.step(1)
        return self._beams.log_probs[0].cpu().numpy()

    def close(self) -> None:
        """The model belongs to the caller."""


def captioner_on(backend: Backend, model: CaptionModel, beam: int = DEFAULT_BEAM) -> Captioner:
    """With the model's heads in PyTorch, whatever runs the rest."""
    example = model.example_features()
    graphs = {name: graph.run for head in model.heads.values() for name, graph in head.graphs(example).items()}
    return Captioner(backend, model.info(), graphs.__getitem__, beam)


def torch_captioner(model: CaptionModel, beam: int = DEFAULT_BEAM, encode: Encode | None = None) -> Captioner:
    return captioner_on(TorchBackend(model, encode), model, beam)


def load_torch_captioner(checkpoint: Path, beam: int, threads: int | None) -> Captioner:
    if threads:
        torch.set_num_threads(threads)
    return torch_captioner(load_checkpoint(checkpoint).to(best_device()), beam)
