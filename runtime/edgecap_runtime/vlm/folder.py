"""The stored form of an exported vision-language model. Importing this loads no heavy library."""

import msgspec

from edgecap_runtime.system.storage import FolderFormat

ENCODER = "encoder.onnx"
TABLE = "table.onnx"
DECODER = "decoder.onnx"
TOKENISER = "tokenizer.json"
INDEX = "index.json"


def weights_of(graph: str) -> str:
    """Weights have a file of their own. ONNX Runtime then maps them, and never holds two whole copies."""
    return f"{graph}.data"


FILES = (ENCODER, TABLE, DECODER, TOKENISER, *map(weights_of, (ENCODER, TABLE, DECODER)))


class VlmParity(msgspec.Struct, frozen=True):
    """Against PyTorch in FP32."""

    image_similarity: float  # the mean cosine of the image tokens
    word_divergence: float  # the mean Kullback-Leibler divergence of the next token


class VlmIndex(msgspec.Struct):
    format_version: int
    checksums: dict[str, str]
    source: str  # the pretrained model's name
    parity: VlmParity


VLM = FolderFormat(INDEX, VlmIndex, 1, "Export it again, with `edgecap export --open-questions`.", FILES)
