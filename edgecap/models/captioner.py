"""The whole model: an encoder, a decoder, the words that it knows, and the heads beside it."""

from collections.abc import Callable, Sequence

import msgspec
from torch import Tensor, nn

from edgecap.models.baselines import MultimodalRnn, ShowAndTell
from edgecap.models.config import ModelConfig
from edgecap.models.decoder import AttentionDecoder, Decoder
from edgecap.models.encoders.se_resnet import SEResNet, SqueezeExcitation
from edgecap.models.encoders.vit import Dinov2
from edgecap.models.heads.alignment import AlignmentModel
from edgecap.models.heads.presence import PresenceHead
from edgecap.models.trunk import load_trunk
from edgecap_runtime.model.vocabulary import Vocabulary

_DECODERS: dict[str, Callable[[ModelConfig, int], Decoder]] = {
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
        self.encoder = (
            Dinov2(config.trunk_blocks[0], config.trunk_width, config.image_size)
            if config.encoder == "dinov2"
            else SEResNet(config.trunk_blocks, config.trunk_width)
        )
        self.trunk_sha256 = load_trunk(self.encoder, config.trunk, trunk_sha256)
        self.decoder = _DECODERS[config.decoder](config, len(vocabulary))
        self.presence: PresenceHead | None = None
        self.alignment: AlignmentModel | None = None
        self.eval()

    def drop_heads(self) -> None:
        """They fit only the features that they learned from."""
        self.presence = self.alignment = None

    def gates(self, stages: Sequence[int] = (1, 2, 3, 4)) -> list[SqueezeExcitation]:
        return self.encoder.gates(stages) if isinstance(self.encoder, SEResNet) else []

    def own_tensors(self) -> dict[str, Tensor]:
        """The gates and the decoder, sharing the model's memory: everything but the pretrained trunk."""
        state = self.state_dict()
        return {name: state[name] for name in state if name.startswith("decoder.") or ".gate." in name}

    def load_own_tensors(self, tensors: dict[str, Tensor]) -> None:
        self.load_state_dict({name: tensors[name] for name in self.own_tensors()}, strict=False)

    def extend_vocabulary(self, vocabulary: Vocabulary) -> None:
        self.decoder.grow_vocabulary(len(vocabulary))
        self.vocabulary = vocabulary
