"""The sizes of a captioner. The defaults are the shipped model's."""

from typing import Annotated

import msgspec

Size = Annotated[int, msgspec.Meta(ge=1)]
ENCODER_STRIDE = 32


class ModelConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    trunk: str = "timm/resnet50.a1_in1k"  # a Hugging Face name, or a .safetensors file with timm's names
    trunk_blocks: tuple[Size, Size, Size, Size] = (3, 4, 6, 3)
    trunk_width: Annotated[int, msgspec.Meta(ge=4)] = 64
    image_size: Annotated[int, msgspec.Meta(ge=ENCODER_STRIDE, multiple_of=ENCODER_STRIDE)] = 224
    width: Size = 512  # of regions, word embeddings and the LSTM
    attention_width: Size = 256
    mogrifier_rounds: Annotated[int, msgspec.Meta(ge=0)] = 5
    mogrifier_rank: Size = 64

    @property
    def feature_width(self) -> int:
        return self.trunk_width * 32

    @property
    def region_count(self) -> int:
        return (self.image_size // ENCODER_STRIDE) ** 2
