"""The graphs of the alignment model and of its region generator."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from edgecap.models.heads.alignment import WIDTH, AlignmentModel, RegionGenerator
from edgecap_export.encoder_graph import look
from edgecap_export.graph import Graph, ints, scalar
from edgecap_export.layers import FloatLayers, Int8Layers
from edgecap_export.parity import check_close
from edgecap_export.step_graph import decoder_step
from edgecap_runtime.model import bundle
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend, open_graph
from edgecap_runtime.model.bundle import Precision
from edgecap_runtime.model.heads.alignment import LEVELS_PER_UNIT, ZERO_LEVEL
from edgecap_runtime.model.vocabulary import START


def alignment_graphs(aligner: AlignmentModel, precision: Precision, samples: Sequence[Floats]) -> dict[str, bytes]:
    """Checked against PyTorch on the features in `samples`."""
    files = {
        bundle.ALIGN_REGIONS: _regions(aligner, precision),
        bundle.ALIGN_WORDS: _words(aligner),
        bundle.ALIGN_RANK: _rank(len(aligner.pooling)),
    }
    if generator := aligner.generator:
        files[bundle.REGION_ENCODER] = _generator_start(generator)
        files[bundle.REGION_STEP] = decoder_step(generator.decoder, FloatLayers(Graph("region_step")))
    _check(aligner, files, samples)
    return files


def _regions(aligner: AlignmentModel, precision: Precision) -> bytes:
    graph, cell, norm, window = Graph("regions"), aligner.project_cell, aligner.cell_norm, aligner.project_window
    op, linear = graph.op, FloatLayers(graph).linear
    features = graph.input("features", np.float32, [aligner.grid**2, cell.in_features])
    cells = (Int8Layers(graph).linear if precision == "int8" else linear)(features, cell.weight, cell.bias)
    cells = op("Relu", op("LayerNormalization", cells, norm.weight, norm.bias, epsilon=norm.eps))
    regions = op("LpNormalization", linear(op("MatMul", aligner.pooling, cells), window.weight, window.bias), axis=1)
    return graph.finish({"regions": (regions, np.float32, [len(aligner.pooling), WIDTH])})


def _words(aligner: AlignmentModel) -> bytes:
    graph, project = Graph("words"), aligner.project_word
    ids = graph.input("ids", np.int64, ["words"])
    embedded = graph.cast(graph.op("Gather", aligner.embedding.weight.half(), ids), np.float32)
    both = graph.op("Concat", embedded, gru(graph, aligner.recurrent, embedded), axis=1)
    vectors = FloatLayers(graph).linear(both, project.weight, project.bias)
    vectors = graph.op("Div", vectors, graph.op("ReduceSum", graph.op("ReduceL2", vectors, ints(1))))
    return graph.finish(
        {
            "vectors": (vectors, np.float32, ["words", WIDTH]),
            "curves": (graph.op("Gather", aligner.word_curves, ids), np.float32, ["words", 3]),
        }
    )


def gru(graph: Graph, module: nn.GRU, steps: str) -> str:
    """From one sentence's [words, inputs] to [words, directions * hidden]."""
    suffixes = ["l0", "l0_reverse"] if module.bidirectional else ["l0"]

    def stacked(name: str) -> Tensor:
        gates = [module.get_parameter(f"{name}_{suffix}").chunk(3) for suffix in suffixes]
        return torch.stack([torch.cat([update, reset, new]) for reset, update, new in gates])  # in ONNX's order

    states = graph.op(
        "GRU",
        graph.op("Unsqueeze", steps, ints(1)),
        stacked("weight_ih"),
        stacked("weight_hh"),
        torch.cat([stacked("bias_ih"), stacked("bias_hh")], dim=1),
        hidden_size=module.hidden_size,
        direction="bidirectional" if module.bidirectional else "forward",
        linear_before_reset=1,
    )
    return graph.op("Reshape", states, ints(0, -1))


def _rank(windows: int) -> bytes:
    """`pair_scores` for one sentence, in integers: an index is bytes, and converting it would be most of the work."""
    graph = Graph("rank")
    op = graph.op
    levels = op("Reshape", graph.input("levels", np.uint8, ["photos", windows, WIDTH]), ints(-1, WIDTH))
    words = op("Transpose", graph.input("sentence", np.float32, ["words", WIDTH]))
    integers, scale, zero_point = graph.multi("DynamicQuantizeLinear", 3, words)
    dots = op("Transpose", op("MatMulInteger", levels, integers, scalar(ZERO_LEVEL, np.uint8), zero_point))
    best = op("ReduceMax", op("Reshape", graph.cast(dots, np.float32), ints(0, -1, windows)), ints(2), keepdims=0)
    scores = op("Mul", op("ReduceSum", best, ints(0), keepdims=0), op("Div", scale, scalar(LEVELS_PER_UNIT)))
    return graph.finish({"scores": (scores, np.float32, ["photos"])})


def _generator_start(generator: RegionGenerator) -> bytes:
    graph = Graph("region_encoder")
    return graph.finish(look(generator.decoder, FloatLayers(graph), graph.input("region", np.float32, [1, WIDTH])))


@torch.inference_mode()
def _check(aligner: AlignmentModel, files: dict[str, bytes], samples: Sequence[Floats]) -> None:
    expected = aligner.regions(torch.from_numpy(np.stack(samples)))
    regions = open_graph(files[bundle.ALIGN_REGIONS])
    check_close("alignment of regions", [regions(each)[0] for each in samples], expected.numpy(), 0.05)
    ids = list(range(len(aligner.vocabulary)))[-8:]
    vectors = open_graph(files[bundle.ALIGN_WORDS])(np.array(ids))[0]
    check_close("alignment of words", vectors, aligner.words([ids])[0].numpy(), 0.001)
    if generator := aligner.generator:
        backend = OnnxRuntimeBackend(files[bundle.REGION_ENCODER], files[bundle.REGION_STEP], threads=1)
        backend.encode(expected[0, 0].numpy())
        decoder = generator.decoder
        scene, seen, _ = decoder.step(decoder.look(expected[:1, :1]), decoder.embed(torch.tensor([START])))
        log_probs = decoder.logits(scene.hidden, seen).log_softmax(dim=1).numpy()
        check_close("region generator", backend.force(START), log_probs[0], 0.01)
