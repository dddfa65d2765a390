"""The kind and sizes of a captioner. The defaults are se-resnet50's."""

from typing import Annotated, Literal, NamedTuple

import msgspec

Size = Annotated[int, msgspec.Meta(ge=1)]
_REGION_PIXELS = {"se-resnet": 32, "dinov2": 28}
_STAGES = {"se-resnet": 4, "dinov2": 1}
# What replaces the defaults when a recipe asks for the other encoder.
DINOV2_SMALL = {"trunk": "facebook/dinov2-small", "trunk_blocks": [12], "trunk_width": 384, "image_size": 196}


class DecoderShape(NamedTuple):
    feature_width: int
    region_count: int
    width: int
    attention_width: int
    mogrifier_rounds: int
    mogrifier_rank: int


class ModelConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    encoder: Literal["se-resnet", "dinov2"] = "se-resnet"
    trunk: str = "timm/resnet50.a1_in1k"  # a Hugging Face name, or a .safetensors file with the same tensor names
    trunk_blocks: tuple[Size, ...] = (3, 4, 6, 3)  # in each stage
    trunk_width: Annotated[int, msgspec.Meta(ge=4)] = 64
    image_size: Size = 224
    decoder: Literal["attention", "show-and-tell", "multimodal-rnn"] = "attention"
    width: Size = 512  # of regions, word embeddings and the LSTM
    attention_width: Size = 256
    mogrifier_rounds: Annotated[int, msgspec.Meta(ge=0)] = 5
    mogrifier_rank: Size = 64

    def __post_init__(self) -> None:
        if self.image_size % _REGION_PIXELS[self.encoder]:
            raise ValueError(f"image_size must be a multiple of {_REGION_PIXELS[self.encoder]} for {self.encoder}")
        if len(self.trunk_blocks) != _STAGES[self.encoder]:
            raise ValueError(f"trunk_blocks must have length {_STAGES[self.encoder]} for {self.encoder}")

    @property
    def feature_width(self) -> int:
        return self.trunk_width * (2 if self.encoder == "dinov2" else 32)

    @property
    def grid(self) -> int:
        """Regions along each side of the photo."""
        return self.image_size // _REGION_PIXELS[self.encoder]

    @property
    def region_count(self) -> int:
        return self.grid**2
