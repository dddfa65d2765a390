"""The kind and sizes of a captioner. The defaults are se-resnet50's."""

from typing import Annotated, Literal

import msgspec

Size = Annotated[int, msgspec.Meta(ge=1)]
# Far above any model of ours. Without a bound, a damaged config would be built until memory ran out.
_Width = Annotated[int, msgspec.Meta(ge=1, le=8192)]
_Depth = Annotated[int, msgspec.Meta(ge=1, le=100)]


class ModelConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    encoder: str = "se-resnet"  # a key of edgecap.models.registry.ENCODERS
    trunk: str = "timm/resnet50.a1_in1k"  # a Hugging Face name, or a .safetensors file with the same tensor names
    trunk_blocks: tuple[_Depth, ...] = (3, 4, 6, 3)  # in each stage
    trunk_width: Annotated[int, msgspec.Meta(ge=4, le=8192)] = 64
    image_size: _Width = 224
    decoder: Literal["attention", "show-and-tell", "multimodal-rnn"] = "attention"
    width: _Width = 512  # of regions, word embeddings and the LSTM
    attention_width: _Width = 256
    mogrifier_rounds: Annotated[int, msgspec.Meta(ge=0, le=100)] = 5
    mogrifier_rank: _Width = 64


class DecoderSizes(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    width: _Width
    attention_width: _Width
    mogrifier_rank: _Width
