"""Small models that read the encoder's features, beside the decoder. docs/architecture.md says how to add one."""

from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec
import torch
from torch import Tensor, nn

from edgecap.models.encoders import Encoder
from edgecap.models.graph import Graph
from edgecap_runtime.model.vocabulary import Vocabulary


class Head(nn.Module):
    """A checkpoint stores it as NAME.json, which is its `config`, and NAME.safetensors."""

    name: ClassVar[str]  # its key in the registry
    config_type: ClassVar[type[msgspec.Struct]]  # `train` starts from its defaults

    def __init__(self, config: Any, encoder: Encoder, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config = config

    @property
    def runtime_config(self) -> Any:
        """What a bundle's manifest says of it."""
        return self.config

    def loss(self, features: Tensor, captions: Sequence[Sequence[str]]) -> Tensor:
        """Summed over a batch, from [photos, regions, feature_width] and each photo's captions."""
        raise NotImplementedError

    def graphs(self, features: Tensor) -> dict[str, Graph]:
        """By their paths in a bundle. `features` is an example, [regions, feature_width].

        `Captioner.run_head` runs NAME.onnx, which by default is `forward`.
        """
        return {f"{self.name}.onnx": Graph(self, {"features": features})}

    @torch.no_grad()
    def inherit(self, earlier: "Head") -> None:
        """Start from the tensors of an earlier head, which may have fewer rows."""
        tensors = earlier.state_dict()
        for name, tensor in self.state_dict().items():
            if name in tensors:
                tensor[: len(tensors[name])] = tensors[name]
