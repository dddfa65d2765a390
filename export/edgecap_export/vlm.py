"""Exports SmolVLM to INT8 graphs with a key-value cache, and holds them to PyTorch."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from edgecap.models import hub
from edgecap.models.graph import Graph
from edgecap.models.smolvlm import Decoder, SmolVlmConfig, TileEncoder, load_smolvlm
from edgecap.progress import note, track
from edgecap_export.graphs import append_graph
from edgecap_export.parity import sample_frames
from edgecap_export.quantize import EVERY_MODULE, GraphBuilder, to_int8
from edgecap_export.smoothing import NOT_SMOOTHED, smoothed
from edgecap_export.trace import trace
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vlm_folder import (
    DECODER,
    DEFAULT_VLM,
    ENCODER,
    FILES,
    REVISIONS,
    TABLE,
    TOKENISER,
    VLM,
    VlmParity,
    weights_of,
)
from edgecap_runtime.system.storage import writing
from edgecap_runtime.vlm.model import VisionLanguageModel

Rewrite = Callable[[onnx.ModelProto, Graph], onnx.ModelProto]
_CONFIG = "config.json"
_SIGLIP_HEAD_WIDTH = 64
_ENCODER_PER_TOKEN = (*NOT_SMOOTHED, "connector")
_PARITY_PHOTOS = 2
_PARITY_QUESTION = "Describe this photo."
_PARITY_TOKENS = 8
# SmolVLM-500M scores about 0.998 and 0.01.
_LEAST_SIMILARITY = 0.97
_MOST_DIVERGENCE = 0.1


def export_vlm(name: str, folder: Path) -> None:
    """`name` is on Hugging Face, or is a folder of the same files."""
    size = " (1 GB)" if name == DEFAULT_VLM else ""
    note(f"Preparing {name}{size}. This happens once, and takes a minute or two.")
    config, weights, tokeniser = (_locate(name, file) for file in (_CONFIG, hub.WEIGHTS, TOKENISER))
    encoder, decoder = load_pretrained(name, config, weights)
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Beside the result, since /tmp may be held in memory.
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            draft = Path(temporary)
            (draft / TOKENISER).write_bytes(tokeniser.read_bytes())
            _save(encoder_graph(smoothed(encoder), partial(_in_int8, per_token=_ENCODER_PER_TOKEN)), draft / ENCODER)
            _save(_in_int8(trace(decoder, decoder.table_graph()), decoder.table_graph()), draft / TABLE)
            _save(decoder_graph(decoder, _in_int8), draft / DECODER)
            parity = check_parity(VisionLanguageModel(draft), encoder, decoder)
            del encoder, decoder
            VLM.write(folder, {file: (draft / file).read_bytes() for file in FILES}, source=name, parity=parity)


def _locate(name: str, file: str) -> Path:
    if not Path(name).is_dir():
        return hub.download(name, file, REVISIONS.get(name))
    if not (Path(name) / file).is_file():
        raise EdgecapError(
            f"Cannot load the model {name}: it has no {file}.", "Name a folder that holds a whole model."
        )
    return Path(name) / file


def load_pretrained(name: str, config_file: Path, weights_file: Path) -> tuple[TileEncoder, Decoder]:
    try:
        config = msgspec.json.decode(config_file.read_bytes(), type=SmolVlmConfig)
        vision = config.vision_config
        if vision.hidden_size != vision.num_attention_heads * _SIGLIP_HEAD_WIDTH:
            raise KeyError("its encoder's heads have another width")
        return load_smolvlm(config, load_file(weights_file))
    except (msgspec.DecodeError, SafetensorError, KeyError, RuntimeError) as error:
        raise EdgecapError(
            f"{name} is not a SmolVLM with a SigLIP B/16 encoder ({error}).",
            "Use one of 256M or 500M parameters.",
        ) from None


def _in_int8(traced: onnx.ModelProto, graph: Graph, per_token: tuple[str, ...] = EVERY_MODULE) -> onnx.ModelProto:
    return to_int8(traced, lambda module: module.startswith(graph.int8), per_token)


def encoder_graph(encoder: TileEncoder, rewrite: Rewrite) -> onnx.ModelProto:
    graph = encoder.graph()
    return rewrite(trace(encoder, graph), graph)


def decoder_graph(decoder: Decoder, rewrite: Rewrite) -> onnx.ModelProto:
    """One block is traced, and then given each block's weights. Tracing them all would take a minute and 6 GB."""
    place, block, predict = decoder.graphs()
    config = decoder.config
    model = GraphBuilder().finish()
    model.graph.input.append(_declare("embeddings", "tokens", config.hidden_size))
    outputs = [_declare("log_probs", config.vocab_size)]
    shared = {name: name for name in ("embeddings", "cos", "sin", "mask", "log_probs")}
    append_graph(model, trace(decoder, place), "place.", shared | {"keys": "keys_0", "x": "x_0"})

    traced = trace(decoder.blocks[0], block)
    for index in track(range(len(decoder.blocks)), "Quantising"):
        _set_weights(traced, decoder.blocks[index], block.int8)
        names = shared | {"x": f"x_{index}", "next_x": f"x_{index + 1}"}
        for kind in ("keys", "values"):
            names |= {kind: f"{kind}_{index}", f"next_{kind}": f"next_{kind}_{index}"}
            model.graph.input.append(_declare(names[kind], "past", config.num_key_value_heads, config.head_width))
            outputs.append(_declare(names[f"next_{kind}"], "length", config.num_key_value_heads, config.head_width))
        append_graph(model, rewrite(traced, block), f"blocks.{index}.", names)

    last = rewrite(trace(decoder, predict), predict)
    append_graph(model, last, "predict.", shared | {"x": f"x_{len(decoder.blocks)}"})
    model.graph.ClearField("output")
    model.graph.output.extend(outputs)
    model.ClearField("opset_import")
    model.opset_import.extend(last.opset_import)
    return model


def _declare(name: str, *sides: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sides)


def _set_weights(traced: onnx.ModelProto, block: nn.Module, linears: tuple[str, ...]) -> None:
    constants = {each.name: each for each in traced.graph.initializer}
    products = {node.name.partition("/")[0]: node for node in traced.graph.node if node.op_type == "MatMul"}
    for linear in linears:
        name = products[linear].input[1]
        constants[name].CopyFrom(numpy_helper.from_array(block.get_parameter(f"{linear}.weight").numpy().T, name))


def _save(model: onnx.ModelProto, path: Path) -> None:
    onnx.save(model, path, save_as_external_data=True, location=weights_of(path.name))


def check_parity(exported: VisionLanguageModel, encoder: TileEncoder, decoder: Decoder) -> VlmParity:
    results = [_compare(exported, encoder, decoder, frame) for frame in sample_frames()[:_PARITY_PHOTOS]]
    parity = VlmParity(*np.mean(results, axis=0).tolist())
    if not (parity.image_similarity >= _LEAST_SIMILARITY and parity.word_divergence <= _MOST_DIVERGENCE):
        raise EdgecapError(f"The vision-language model was not written: it disagrees with PyTorch ({parity}).")
    return parity


@torch.inference_mode()
def _compare(
    exported: VisionLanguageModel, encoder: TileEncoder, decoder: Decoder, frame: Pixels
) -> tuple[float, float]:
    """Both go the whole way from pixels, and read the tokens that PyTorch chooses."""
    template = exported.template
    question = template.question(_PARITY_QUESTION)
    image = exported.encode(frame)
    state = exported.read(exported.prefill(image), question)

    true_image = encoder(torch.from_numpy(preprocess(frame, exported.tile_px))[None])["embeddings"]
    before = decoder.table(torch.tensor(template.before_image))
    after = decoder.table(torch.tensor(template.after_image + question))
    empty = [torch.from_numpy(each[:0]) for each in state.cache]
    log_probs, *cache = decoder(torch.cat([before, true_image, after]), *empty)
    divergences = []
    for _ in range(_PARITY_TOKENS):
        divergences.append(float(log_probs.exp() @ (log_probs - torch.from_numpy(state.log_probs))))
        token = [int(log_probs.argmax())]
        state = exported.read(state, token)
        log_probs, *cache = decoder(decoder.table(torch.tensor(token)), *cache)
    similarity = torch.cosine_similarity(true_image, torch.from_numpy(image)).mean()
    return float(similarity), float(np.mean(divergences))
