import platform
import re
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

from edgecap.models.checkpoint import load_checkpoint
from edgecap_export.exporter import export
from edgecap_export.graphs import CaptionerGraphs
from edgecap_export.quantize import GraphBuilder, to_fp16
from edgecap_export.tensorrt_build import build_bundle
from edgecap_export.tensorrt_rewrites import without_running_sums
from edgecap_export.tensorrt_rules import check_fp16_range, check_tensorrt_rules
from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.model.backends.onnxruntime import open_graph
from edgecap_runtime.model.backends.tensorrt.builder import GraphFile, build_without_gpu, fp32_layers, read_graph_files
from edgecap_runtime.model.backends.tensorrt.gpu import RTX, Library, Log
from edgecap_runtime.model.bundle import ENGINE_HEADS, PRESENCE, open_bundle
from tests.helpers import CHECKOUT, COLOURS, describe, edgecap, json_lines, refusal, toy_photo

FIRST_INT8 = 5  # the stem and the first block hold five convolutions
needs_rtx = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="TensorRT for RTX is installed only there"
)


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


def with_operator(operator):
    def damage(model):
        node = nodes(model, "Relu")[0]
        node.op_type = operator
        return node

    return damage


def with_attribute(operator, **attributes):
    def damage(model):
        node = nodes(model, operator)[0]
        kept = [each for each in node.attribute if each.name not in attributes]
        node.ClearField("attribute")
        node.attribute.extend([*kept, *(helper.make_attribute(*each) for each in attributes.items())])
        return node

    return damage


def damaged(path, damage):
    """The graph, and a pattern for the name of the node at fault."""
    model = onnx.load(path)
    node = damage(model)
    return model.SerializeToString(), f"Node {re.escape(node.name)} "


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (quantiser(2, lambda zero: zero.astype(np.uint8)), "zero point must be int8"),
        (quantiser(1, lambda scale: np.float16(1e-6)), "not subnormal"),
        (quantiser(1, lambda scale: scale.astype(np.float32)), "type of the input"),
        (quantiser(1, lambda scale: np.full(8, scale)), "one scale"),
        (rewire("QuantizeLinear", 0, 1, unquantised), "must both be constants"),
        (rewire("Conv", FIRST_INT8, 0, unquantised), "quantised together"),
        (with_attribute("Cast", to=onnx.TensorProto.INT32), "uint8 can be cast only to a float"),
        (lambda model: set_constant(model, nodes(model, "Sub")[0], 1, lambda mean: mean * np.inf), "overflowed"),
        (with_operator("CumSum"), "would become a loop"),
        (float_skip, "skip input must be quantised"),
        (wrong_axis, "output channels"),
    ],
)
def test_the_checker_names_the_node_that_breaks_a_rule(bundle, damage, message):
    graph, node = damaged(bundle / "tensorrt/encoder.onnx", damage)
    with pytest.raises(EdgecapError, match=f"{node}.*{message}"):
        check_tensorrt_rules(graph)


def test_the_checker_refuses_an_index_in_fp16_which_the_cpu_would_not_round(bundle):
    def damage(model):
        model.graph.node.append(helper.make_node("Cast", ["words"], ["rounded"], "cast", to=onnx.TensorProto.FLOAT16))
        return model.graph.node[-1]

    graph, node = damaged(bundle / "tensorrt/decoder_step.onnx", damage)
    with pytest.raises(EdgecapError, match=f"{node}.*round an index"):
        check_tensorrt_rules(graph)


def test_a_layer_norm_is_cast_to_fp32_and_the_checker_refuses_one_that_is_not():
    def graph(kind):
        return parser.parse_model(
            f'<ir_version: 9, opset_import: ["": 20]> main ({kind}[1, 2] x, {kind}[2] gain) => ({kind}[1, 2] y) '
            "{ y = LayerNormalization(x, gain) }"
        )

    with pytest.raises(EdgecapError, match="must read FP32"):
        check_tensorrt_rules(graph("float16").SerializeToString())
    model = graph("float")
    del model.graph.input[1]
    model.graph.initializer.append(numpy_helper.from_array(np.ones(2, np.float32), "gain"))
    halved = to_fp16(model).SerializeToString()
    check_tensorrt_rules(halved)
    assert open_graph(halved)(np.array([[1776, 0]], np.float16))[0].tolist() == [[1, -1]]


def test_a_second_rewrite_takes_no_name_that_the_first_gave():
    first = GraphBuilder()
    first.constant(np.array(0))  # unused, so it is dropped, and leaves a gap in the numbers
    taken = {first.op("Neg", np.array(1)), *first.graph.node[0].input}
    second = GraphBuilder(first.finish())
    assert not {second.op("Neg", np.array(2)), *second.graph.node[0].input} & taken


def test_a_beams_parent_takes_one_division(checkpoint):
    _, step = CaptionerGraphs(load_checkpoint(checkpoint)).write("int8", for_tensorrt=True)
    step = onnx.load_from_string(step)
    assert [node.op_type for node in step.graph.node if "parents" in node.output] == ["Div"]
    assert not nodes(step, "Mod")


def test_the_checker_refuses_an_unsorted_top_k_and_an_opset_too_new_for_a_jetson(bundle):
    graph, node = damaged(bundle / "tensorrt/decoder_step.onnx", with_attribute("TopK", sorted=0))
    with pytest.raises(EdgecapError, match=f"{node}.*must be sorted"):
        check_tensorrt_rules(graph)
    step = onnx.load(bundle / "tensorrt/decoder_step.onnx")
    step.opset_import[0].version = 21
    with pytest.raises(EdgecapError, match="Opset 21"):
        check_tensorrt_rules(step.SerializeToString())


@needs_rtx
def test_nvidias_compiler_builds_a_bundle_with_no_gpu(bundle):
    assert list(build_bundle(open_bundle(bundle))) == ["tensorrt/encoder.onnx", "tensorrt/decoder_step.onnx"]


@needs_rtx
def test_nvidias_compiler_builds_for_one_kind_of_gpu(bundle):
    rtx, (_, step) = Library(RTX), read_graph_files(bundle, "int8")
    rtx.compute_capability = (7, 5)
    assert build_without_gpu(rtx, step)
    assert not hasattr(rtx.trt.ComputeCapability, "SM90")  # an H100, where it would not load its own engines


@needs_rtx
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (with_operator("Det"), "the operator is not supported"),
        (with_operator("Unheard"), "Plugin not found"),
        (quantiser(2, lambda zero: zero + np.int8(3)), "Non-zero zero point"),
        (rewire("Transpose", 0, 0, lambda _: "pixels"), "has type UInt8"),
        (rewire("ReduceMean", 0, 1, unquantised), "constant"),
    ],
)
def test_nvidias_parser_names_the_node_that_it_refuses(bundle, damage, message):
    graph, node = damaged(bundle / "tensorrt/encoder.onnx", damage)
    with pytest.raises(EdgecapError, match=f"(?s)could not parse damaged.*{node}.*{message}"):
        build_without_gpu(Library(RTX), GraphFile("damaged", graph, "int8"))


@needs_rtx
def test_export_writes_no_bundle_whose_graph_nvidias_parser_refuses(checkpoint, bundle, tmp_path, monkeypatch):
    graphs = [(bundle / name).read_bytes() for name in ("encoder.onnx", "decoder_step.onnx")]
    monkeypatch.setattr(CaptionerGraphs, "write", lambda *_: graphs)  # the CPU's graphs, for both targets
    monkeypatch.setattr("edgecap_export.exporter._head_graphs", lambda *_: {})
    with pytest.raises(EdgecapError, match=r"could not parse tensorrt/\w+.onnx.\nNode \S+ ") as refused:
        export(checkpoint, tmp_path / "bundle", "int8", tensorrt=True)
    assert "driver" not in str(refused.value)
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("last", "gain", "peak"),
    [("Relu(y)", 100, 25500), ("Relu(y)", 200, None), ("ReduceL2(y)", 0.125, 12192), ("ReduceL2(y)", 1, None)],
)
def test_fp16_values_must_keep_clear_of_overflow_in_any_view(last, gain, peak):
    model = parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]> main (uint8[1, 2, 2, 3] pixels) => (float16[?, ?, ?, ?] out) '
        f"{{ x = Cast<to = 10>(pixels)  y = Mul(x, gain)  out = {last} }}"
    )
    model.graph.initializer.append(numpy_helper.from_array(np.array(gain, np.float16), "gain"))
    for number, node in enumerate(model.graph.node):
        node.name = f"n{number}"
    dim_photo = [np.ones((2, 2, 3), np.uint8)]
    if peak:
        assert check_fp16_range(model.SerializeToString(), dim_photo) == pytest.approx(peak, rel=0.01)
    else:
        with pytest.raises(EdgecapError, match=r"node (n1 .Mul|n2 .ReduceL2). reaches \d+"):
            check_fp16_range(model.SerializeToString(), dim_photo)


def test_most_convolutions_are_int8_and_the_heads_and_layer_norms_alone_are_fp32(bundle):
    model = onnx.load(bundle / "tensorrt/encoder.onnx")
    assert np.mean([conv.input[0].startswith("Dequantize") for conv in nodes(model, "Conv")]) > 0.5
    of_norms = {name for norm in nodes(model, "LayerNormalization") for name in norm.input}
    for tensors, in_head in ((onnx.TensorProto.FLOAT, True), (onnx.TensorProto.FLOAT16, False)):
        names = [each.name for each in model.graph.initializer if each.data_type == tensors]
        assert {name.startswith(ENGINE_HEADS) or name in of_norms for name in names} == {in_head}


@needs_rtx
def test_in_nvidias_network_the_layers_to_hold_in_fp32_include_every_product_of_the_heads(bundle):
    rtx, (encoder, _) = Library(RTX), read_graph_files(bundle, "int8")
    log = Log(rtx)
    builder = log.create(rtx.trt.Builder)
    network = builder.create_network(0)
    parser = rtx.trt.OnnxParser(network, log.logger)
    assert parser.parse(encoder.content)
    held = {layer.name for layer in fp32_layers(rtx.trt, network, encoder)}
    graph = onnx.load_from_string(encoder.content).graph
    products = {node.name for node in graph.node if node.op_type in ("MatMul", "Gemm")}
    assert {name for name in products if name.startswith(ENGINE_HEADS)} == products & held
    assert any(name.startswith(PRESENCE) for name in products)


@pytest.mark.parametrize("length", [1, 15, 16, 17, 2043])
def test_a_running_sum_is_the_same_without_its_loop(length):
    model = parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 20]> main (float[1, {length}] x) => (float[1, {length}] y) '
        "<int64 axis = {1}> { y = CumSum(x, axis) }"
    )
    rewritten, row = without_running_sums(model), np.random.default_rng(0).random((1, length), np.float32)
    check_tensorrt_rules(rewritten.SerializeToString())
    assert np.allclose(open_graph(rewritten.SerializeToString())(row)[0], row.cumsum(axis=1), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_float_graphs_caption_as_the_cpus_do_with_a_tighter_tolerance(checkpoint, bundle, tmp_path, precision):
    report = export(checkpoint, tmp_path / "bundle", precision, tensorrt=True)
    assert report.tensorrt.tolerance.word_divergence < open_bundle(bundle).tensorrt.tolerance.word_divergence
    assert (report.fp16_peak > 0) == (precision == "fp16")
    for beam in (1, 3, 8):
        lanes, cpu = (Captioner.load(tmp_path / "bundle", beam=beam, backend=b) for b in ("tensorrt-on-cpu", "cpu"))
        for colour in COLOURS:
            got, expected = lanes.caption(toy_photo(colour)), cpu.caption(toy_photo(colour))
            assert (got.text, got.confidence) == (describe(colour), pytest.approx(expected.confidence, abs=0.005))
    export(checkpoint, tmp_path / "bundle", "int8")
    with pytest.raises(EdgecapError, match="--target tensorrt"):
        Captioner.load(tmp_path / "bundle", backend="tensorrt-on-cpu")


@pytest.mark.slow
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
