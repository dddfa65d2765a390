"""Writes Hugging Face's Whisper in CTranslate2's format. Its own converter needs PyTorch, which a board lacks."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors.numpy import load_file
from tokenizers import Tokenizer


def convert_whisper(weights: Path, config_file: Path, tokeniser: Path) -> dict[str, bytes]:
    """The files of an INT8 model, by name."""
    config = json.loads(config_file.read_bytes())
    tensors = {name.removeprefix("model."): tensor for name, tensor in load_file(weights).items()}

    def set_linear(layer: Any, *names: str) -> None:
        """Several projections of one input become one. A key's has no bias."""
        matrices = [tensors[f"{name}.weight"] for name in names]
        biases = [tensors.get(f"{n}.bias", np.zeros(len(m), m.dtype)) for n, m in zip(names, matrices, strict=True)]
        layer.weight = np.concatenate(matrices)
        layer.bias = np.concatenate(biases)

    def set_norm(layer: Any, name: str) -> None:
        layer.gamma = tensors[f"{name}.weight"]
        layer.beta = tensors[f"{name}.bias"]

    def set_attention(attention: Any, name: str, *groups: tuple[str, ...]) -> None:
        set_norm(attention.layer_norm, f"{name}_layer_norm")
        for linear, group in zip(attention.linear, (*groups, ("out",)), strict=True):
            set_linear(linear, *(f"{name}.{each}_proj" for each in group))

    sides = "encoder", "decoder"
    spec = WhisperSpec(*(config[f"{side}_{size}"] for side in sides for size in ("layers", "attention_heads")))
    for side in sides:
        stack = getattr(spec, side)
        stack.position_encodings.encodings = tensors[f"{side}.embed_positions.weight"]
        set_norm(stack.layer_norm, f"{side}.layer_norm")
        for index, layer in enumerate(stack.layer):
            name = f"{side}.layers.{index}"
            set_attention(layer.self_attention, f"{name}.self_attn", ("q", "k", "v"))
            if side == "decoder":
                set_attention(layer.attention, f"{name}.encoder_attn", ("q",), ("k", "v"))
            set_norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            set_linear(layer.ffn.linear_0, f"{name}.fc1")
            set_linear(layer.ffn.linear_1, f"{name}.fc2")
    set_linear(spec.encoder.conv1, "encoder.conv1")
    set_linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = tensors["decoder.embed_tokens.weight"]

    spec.register_vocabulary(list(map(Tokenizer.from_file(str(tokeniser)).id_to_token, range(config["vocab_size"]))))
    spec.config.suppress_ids = config["suppress_tokens"]
    spec.config.suppress_ids_begin = config["begin_suppress_tokens"]
    spec.validate()
    spec.optimize(quantization="int8")
    with tempfile.TemporaryDirectory() as folder:
        spec.save(folder)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}
