"""decoder_step.onnx: advances every beam by one word and does the beam's bookkeeping."""

import numpy as np

from edgecap.models.captioner import CaptionModel
from edgecap.models.mogrifier import MogrifierLSTMCell
from edgecap_export.graph import ints, scalar
from edgecap_export.layers import FloatLayers
from edgecap_runtime.backends import BANNED_SCORE
from edgecap_runtime.vocabulary import END, SPECIAL_TOKENS


def step_graph(model: CaptionModel, layers: FloatLayers) -> bytes:
    """Mirrors `TorchBackend.step`. Scores stay in FP32 at every precision."""
    graph, op, linear = layers.graph, layers.graph.op, layers.linear
    config, decoder, vocabulary_size = model.config, model.decoder, len(model.vocabulary)
    regions = graph.input("regions", np.float32, [config.region_count, config.width])
    keys = graph.input("keys", np.float32, [config.region_count, config.attention_width])
    hidden = graph.input("hidden", np.float32, ["beams", config.width])
    cell = graph.input("cell", np.float32, ["beams", config.width])
    words = graph.input("words", np.int64, ["beams"])
    scores = graph.input("scores", np.float32, ["beams"])
    width = graph.input("width", np.int64, [1])

    word = layers.lookup(decoder.embedding * decoder.embedding_gain, words)
    query = linear(op("Concat", word, hidden, axis=1), decoder.attention.query.weight)
    mixed = op("Tanh", op("Add", keys, op("Unsqueeze", query, ints(1))))  # [beams, 49, attention_width]
    attention = op("Softmax", op("MatMul", mixed, decoder.attention.energy.weight[0]), axis=1)
    seen = op("MatMul", attention, regions)
    hidden, cell = _mogrifier_lstm(layers, decoder.lstm, op("Concat", word, seen, axis=1), hidden, cell)
    summary = op("Tanh", linear(op("Concat", hidden, seen, axis=1), decoder.readout.weight, decoder.readout.bias))
    log_probs = op("LogSoftmax", linear(summary, decoder.embedding, decoder.word_bias), axis=1)

    totals = op("Add", log_probs, op("Unsqueeze", scores, ints(1)))  # [beams, vocabulary]
    banned = np.zeros(vocabulary_size, np.float32)
    banned[: len(SPECIAL_TOKENS)] = BANNED_SCORE
    next_scores, best = graph.multi("TopK", 2, op("Reshape", op("Add", totals, banned), ints(-1)), width)
    parents = op("Div", best, ints(vocabulary_size))
    return graph.finish(
        {
            "next_hidden": (op("Gather", hidden, parents), np.float32, ["width", config.width]),
            "next_cell": (op("Gather", cell, parents), np.float32, ["width", config.width]),
            "next_words": (op("Mod", best, ints(vocabulary_size)), np.int64, ["width"]),
            "next_scores": (next_scores, np.float32, ["width"]),
            "parents": (parents, np.int64, ["width"]),
            "end_scores": (op("Gather", totals, scalar(END, np.int64), axis=1), np.float32, ["beams"]),
            "attention": (attention, np.float32, ["beams", config.region_count]),
            "log_probs": (log_probs, np.float32, ["beams", vocabulary_size]),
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
