"""The whole model: an encoder, a decoder and the words that it knows."""

from torch import Tensor, nn

from edgecap.models.config import ModelConfig
from edgecap.models.decoder import Decoder
from edgecap.models.se_resnet import SEResNet
from edgecap.models.trunk import load_trunk
from edgecap_runtime.vocabulary import Vocabulary

# For each of the encoder's activations, by module name: the lowest and highest value that INT8 must hold.
ActivationRanges = dict[str, tuple[float, float]]


class CaptionModel(nn.Module):
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, trunk_sha256: str | None = None) -> None:
        super().__init__()
        self.config = config
        self.vocabulary = vocabulary
        self.activation_ranges: ActivationRanges = {}
        self.encoder = SEResNet(config.trunk_blocks, config.trunk_width)
        self.trunk_sha256 = load_trunk(self.encoder, config.trunk, trunk_sha256)
        self.decoder = Decoder(config, len(vocabulary))
        self.eval()

    def own_tensors(self) -> dict[str, Tensor]:
        """The gates and the decoder, sharing the model's memory: everything but the pretrained trunk."""
        state = self.state_dict()
        return {name: state[name] for name in state if name.startswith("decoder.") or ".gate." in name}

    def load_own_tensors(self, tensors: dict[str, Tensor]) -> None:
        self.load_state_dict({name: tensors[name] for name in self.own_tensors()}, strict=False)

    def extend_vocabulary(self, vocabulary: Vocabulary) -> None:
        self.decoder.grow_vocabulary(len(vocabulary))
        self.vocabulary = vocabulary
