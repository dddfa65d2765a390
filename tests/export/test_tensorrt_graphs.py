import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from edgecap_export.exporter import export
from edgecap_export.tensorrt_rules import check_tensorrt_rules
from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.model.bundle import open_bundle
from tests.helpers import CHECKOUT, COLOURS, describe, edgecap, json_lines, refusal, toy_photo

FIRST_INT8 = 5  # the stem and the first block hold five convolutions


def nodes(model, operator):
    return [node for node in model.graph.node if node.op_type == operator]


def set_constant(model, node, position, change):
    old = next(each for each in model.graph.initializer if each.name == node.input[position])
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(change(numpy_helper.to_array(old))), "changed"))
    node.input[position] = "changed"
    return node


def quantiser(position, change):
    return lambda model: set_constant(model, nodes(model, "QuantizeLinear")[0], position, change)


def rewire(operator, index, position, source):
    def damage(model):
        node = nodes(model, operator)[index]
        node.input[position] = source(model)
        return node

    return damage


def unquantised(model):
    return nodes(model, "MaxPool")[0].output[0]


def float_skip(model):
    residual = nodes(model, "Add")[1]  # the second block's
    residual.input[1] = nodes(model, "Conv")[FIRST_INT8 + 3].output[0]
    return residual


def wrong_axis(model):
    conv = nodes(model, "Conv")[FIRST_INT8]
    weights = next(node for node in model.graph.node if conv.input[1] in node.output)
    weights.attribute[0].CopyFrom(helper.make_attribute("axis", 1))
    return conv


def unknown_operator(model):
    node = nodes(model, "Relu")[0]
    node.op_type = "Mish"
    return node


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (quantiser(2, lambda zero: zero + np.int8(3)), "zero point must be an int8 zero"),
        (quantiser(2, lambda zero: zero.astype(np.uint8)), "zero point must be an int8 zero"),
        (quantiser(1, lambda scale: np.float16(1e-6)), "not subnormal"),
        (quantiser(1, lambda scale: scale.astype(np.float32)), "type of the input"),
        (quantiser(1, lambda scale: np.full(8, scale)), "one scale"),
        (rewire("QuantizeLinear", 0, 1, unquantised), "must both be constants"),
        (rewire("Conv", FIRST_INT8, 0, unquantised), "quantised together"),
        (
            rewire("Conv", FIRST_INT8, 2, lambda model: nodes(model, "Conv")[FIRST_INT8].input[1]),
            "bias must stay a float",
        ),
        (rewire("Transpose", 0, 0, lambda _: "pixels"), "uint8 must be cast"),
        (rewire("ReduceMean", 0, 1, unquantised), "must be a constant"),
        (lambda model: set_constant(model, nodes(model, "Sub")[0], 1, lambda mean: mean * np.inf), "overflowed"),
        (float_skip, "skip input must be quantised"),
        (wrong_axis, "output channels"),
        (unknown_operator, "not known to be supported"),
    ],
)
def test_the_checker_names_the_node_that_breaks_a_rule(bundle, damage, message):
    model = onnx.load(bundle / "tensorrt/encoder.onnx")
    node = damage(model)
    with pytest.raises(EdgecapError, match=f"Node {re.escape(node.name)} .*{message}"):
        check_tensorrt_rules(model.SerializeToString())


def test_the_checker_refuses_the_cpus_graphs_and_a_huge_top_k(bundle):
    step = onnx.load(bundle / "tensorrt/decoder_step.onnx")
    set_constant(step, nodes(step, "TopK")[0], 1, lambda k: k + 4000)
    for graph, message in (
        ((bundle / "encoder.onnx").read_bytes(), "uint8 must be cast"),
        ((bundle / "decoder_step.onnx").read_bytes(), "shape must be fixed"),
        (step.SerializeToString(), "K below 3840"),
    ):
        with pytest.raises(EdgecapError, match=message):
            check_tensorrt_rules(graph)


def test_most_convolutions_are_int8_and_nothing_is_fp32(bundle):
    model = onnx.load(bundle / "tensorrt/encoder.onnx")
    assert np.mean([conv.input[0].startswith("Dequantize") for conv in nodes(model, "Conv")]) > 0.5
    assert onnx.TensorProto.FLOAT not in {each.data_type for each in model.graph.initializer}


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_float_graphs_caption_as_the_cpus_do_with_a_tighter_tolerance(checkpoint, bundle, tmp_path, precision):
    report = export(checkpoint, tmp_path / "bundle", precision, tensorrt=True)
    assert report.tensorrt.tolerance.word_divergence < open_bundle(bundle).tensorrt.tolerance.word_divergence
    for beam in (1, 3, 8):
        lanes, cpu = (Captioner.load(tmp_path / "bundle", beam=beam, backend=b) for b in ("tensorrt-on-cpu", "cpu"))
        for colour in COLOURS:
            got, expected = lanes.caption(toy_photo(colour)), cpu.caption(toy_photo(colour))
            assert (got.text, got.confidence) == (describe(colour), pytest.approx(expected.confidence, abs=0.005))
    export(checkpoint, tmp_path / "bundle", "int8")
    with pytest.raises(EdgecapError, match="--target tensorrt"):
        Captioner.load(tmp_path / "bundle", backend="tensorrt-on-cpu")


def test_where_tensorrt_is_usable_export_targets_it_and_builds_at_once(checkpoint, world, tmp_path):
    gpu = {"PYTHONPATH": CHECKOUT / "tests/stand_in", "XDG_CACHE_HOME": tmp_path, "XDG_DATA_HOME": tmp_path}
    (report,) = json_lines(edgecap("export", "--fp32", "--checkpoint", checkpoint, "--json", env=gpu))
    assert report["tensorrt"]["precision"] == "fp32"
    result = edgecap("caption", world / "photos/red0.png", "--backend", "tensorrt", env=gpu)
    assert describe("red") in result.stdout
    assert "VIOLATION" not in result.stderr
    assert (
        "engines pass their self-check" in edgecap("doctor", "--camera", 97, "--audio-device", "null", env=gpu).stdout
    )
    assert "gains nothing" in refusal(edgecap("export", "--fp16", "--target", "cpu"))
