"""The whole model: an encoder, a decoder, the words that it knows, and the heads beside it."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import torch
from torch import Tensor, nn

from edgecap.models.baselines import MultimodalRnn, ShowAndTell
from edgecap.models.config import DecoderSizes, ModelConfig
from edgecap.models.decoder import AttentionDecoder, Decoder, DecoderShape
from edgecap.models.encoders.se_resnet import SEResNet, SqueezeExcitation
from edgecap.models.registry import encoder_type
from edgecap_runtime.model.bundle import ModelInfo, Preprocessing
from edgecap_runtime.model.vocabulary import Vocabulary

_DECODERS: dict[str, Callable[[DecoderShape, int], Decoder]] = {
    "attention": AttentionDecoder,
    "show-and-tell": ShowAndTell,
    "multimodal-rnn": MultimodalRnn,
}


class Calibration(msgspec.Struct):
    """What INT8 needs to know of the encoder's activations, by module name."""

    ranges: dict[str, tuple[float, float]] = {}  # the lowest and highest value to hold
    channel_means: dict[str, list[float]] = {}


class CaptionModel(nn.Module):
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, trunk_sha256: str | None = None) -> None:
        super().__init__()
        self.config = config
        self.vocabulary = vocabulary
        self.calibration = Calibration()
        encoder = self.encoder = encoder_type(config.encoder)(config)
        self.trunk_sha256 = encoder.load_trunk(trunk_sha256)
        self.decoder = self._new_decoder()
        self.heads: Any = nn.ModuleDict()  # by name. They fit only the features that they learned from
        self.eval()

    def _new_decoder(self) -> Decoder:
        config = self.config
        sizes = config.width, config.attention_width, config.mogrifier_rounds, config.mogrifier_rank
        shape = DecoderShape(self.encoder.feature_width, self.encoder.grid**2, *sizes)
        return _DECODERS[config.decoder](shape, len(self.vocabulary))

    def replace_decoder(self, sizes: DecoderSizes) -> None:
        """With an untrained one. The heads read the encoder's features, so they still fit."""
        self.config = msgspec.structs.replace(self.config, **msgspec.structs.asdict(sizes))
        self.decoder = self._new_decoder()

    def info(self) -> ModelInfo:
        """What the runtime needs to know, apart from the graphs."""
        configs = {name: head.runtime_config for name, head in self.heads.items()}
        own = {name: configs.pop(name) for name in ("presence", "alignment") if name in configs}
        size = Preprocessing(self.config.image_size)
        return ModelInfo(size, self.vocabulary.words, encoder_id=self.encoder_id(), heads=configs, **own)

    def encoder_id(self) -> str:
        """Of the encoder's weights alone, so that it outlives a fine-tuning, a new precision and a new exporter."""
        digest = hashlib.sha256(self.trunk_sha256.encode())
        for _, tensor in sorted(self.encoder.own_tensors().items()):
            digest.update(tensor.half().cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def example_features(self) -> Tensor:
        return torch.ones(self.encoder.grid**2, self.encoder.feature_width, device=self.decoder.embedding.device)

    def head(self, name: str) -> Any:
        """None if the model has no such head."""
        return dict(self.heads).get(name)

    def gates(self, stages: Sequence[int] = (1, 2, 3, 4)) -> list[SqueezeExcitation]:
        return self.encoder.gates(stages) if isinstance(self.encoder, SEResNet) else []

    def own_tensors(self) -> dict[str, Tensor]:
        """The encoder's and the decoder's, sharing the model's memory, but not the pretrained trunk's."""
        own = {f"encoder.{name}": tensor for name, tensor in self.encoder.own_tensors().items()}
        return own | self.decoder.state_dict(prefix="decoder.")

    def load_own_tensors(self, tensors: dict[str, Tensor]) -> None:
        self.load_state_dict({name: tensors[name] for name in self.own_tensors()}, strict=False)

    def extend_vocabulary(self, vocabulary: Vocabulary) -> None:
        self.decoder.grow_vocabulary(len(vocabulary))
        self.vocabulary = vocabulary
