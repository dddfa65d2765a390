"""decoder_step.onnx: advances every beam by one word and does the beam's bookkeeping."""

import numpy as np

from edgecap.models.captioner import CaptionModel
from edgecap.models.decoder import AttentionDecoder, MogrifierLSTMCell
from edgecap_export.graph import Operand, ints, scalar
from edgecap_export.layers import FloatLayers
from edgecap_runtime.model.backends import BANNED_SCORE
from edgecap_runtime.model.vocabulary import END, SPECIAL_TOKENS


def step_graph(model: CaptionModel, layers: FloatLayers, lanes: int | None = None) -> bytes:
    assert isinstance(model.decoder, AttentionDecoder)
    return decoder_step(model.decoder, layers, lanes, steered=model.presence is not None)


def decoder_step(
    decoder: AttentionDecoder, layers: FloatLayers, lanes: int | None = None, steered: bool = False
) -> bytes:
    """Mirrors `Beams.step`.

    The CPU's graph takes any number of beams and the `width` to keep. TensorRT is happiest with fixed shapes,
    so its graph always carries `lanes` beams, and takes a `lane_mask` that sinks the scores of unwanted ones.
    """
    graph, op, for_words = layers.graph, layers.graph.op, layers.part("decoder.words")
    config, vocabulary_size = decoder.config, len(decoder.embedding)
    real, whole = graph.float_type, np.int32 if lanes else np.int64
    beams, kept = lanes or "beams", lanes or "width"
    regions = graph.input("regions", real, [config.region_count, config.width])
    keys = graph.input("keys", real, [config.region_count, config.attention_width])
    hidden = graph.input("hidden", real, [beams, config.width])
    cell = graph.input("cell", real, [beams, config.width])
    words = graph.input("words", whole, [beams])
    scores = graph.input("scores", np.float32, [beams])

    word = for_words.lookup(decoder.embedding * decoder.embedding_gain, words)
    query = layers.part("decoder.attention").linear(op("Concat", word, hidden, axis=1), decoder.attention.query.weight)
    mixed = op("Tanh", op("Add", keys, op("Unsqueeze", query, ints(1))))  # [beams, 49, attention_width]
    energies = op("Reshape", op("MatMul", mixed, decoder.attention.energy.weight.T), ints(-1, config.region_count))
    attention = op("Softmax", energies, axis=1)
    seen = op("MatMul", attention, regions)
    hidden, cell = _mogrifier_lstm(
        layers.part("decoder.lstm"), decoder.lstm, op("Concat", word, seen, axis=1), hidden, cell
    )
    summary = for_words.linear(op("Concat", hidden, seen, axis=1), decoder.readout.weight, decoder.readout.bias)
    logits = for_words.linear(op("Tanh", summary), decoder.embedding, decoder.word_bias)

    graph.float_type = np.float32  # scores stay in FP32 at every precision: the masks overflow FP16
    log_probs = op("LogSoftmax", graph.cast(logits, np.float32), axis=1)
    totals = op("Add", log_probs, op("Unsqueeze", scores, ints(1)))  # [beams, vocabulary]
    banned = np.zeros(vocabulary_size, np.float32)
    banned[: len(SPECIAL_TOKENS)] = BANNED_SCORE
    width: Operand = ints(lanes) if lanes else graph.input("width", np.int64, [1])
    bias = op("Add", graph.input("penalties", np.float32, [vocabulary_size]), banned) if steered else banned
    next_scores, best = graph.multi("TopK", 2, op("Reshape", op("Add", totals, bias), ints(-1)), width, axis=0)
    if lanes:
        next_scores = op("Add", next_scores, graph.input("lane_mask", np.float32, [lanes]))
    best, row = graph.cast(best, whole), np.array([vocabulary_size], whole)
    parents = op("Div", best, row)
    drawn = np.float16 if lanes else np.float32  # attention is only drawn, and is most of what leaves a GPU
    return graph.finish(
        {
            "next_hidden": (op("Gather", hidden, parents), real, [kept, config.width]),
            "next_cell": (op("Gather", cell, parents), real, [kept, config.width]),
            "next_words": (op("Sub", best, op("Mul", parents, row)), whole, [kept]),
            "next_scores": (next_scores, np.float32, [kept]),
            "parents": (parents, whole, [kept]),
            "end_scores": (op("Gather", totals, scalar(END, whole), axis=1), np.float32, [beams]),
            "attention": (graph.cast(attention, drawn), drawn, [beams, config.region_count]),
            "log_probs": (log_probs, np.float32, [beams, vocabulary_size]),
        }
    )


def _mogrifier_lstm(layers: FloatLayers, lstm: MogrifierLSTMCell, x: str, h: str, c: str) -> tuple[str, str]:
    op, linear = layers.graph.op, layers.linear
    for number, matrix in enumerate(lstm.rounds, start=1):
        reduced = linear(h if number % 2 else x, matrix.get_parameter("down.weight"))
        gains = op("Mul", op("Sigmoid", linear(reduced, matrix.get_parameter("up.weight"))), scalar(2))
        x, h = (op("Mul", gains, x), h) if number % 2 else (x, op("Mul", gains, h))
    gates = linear(op("Concat", x, h, axis=1), lstm.gates.weight, lstm.gates.bias)
    i, f, o, g = layers.graph.multi("Split", 4, gates, axis=1, num_outputs=4)
    c = op("Add", op("Mul", op("Sigmoid", f), c), op("Mul", op("Sigmoid", i), op("Tanh", g)))
    return op("Mul", op("Sigmoid", o), op("Tanh", c)), c
