import json
import resource
import shutil

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from edgecap.models.backend import torch_captioner
from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap.models.graph import Graph
from edgecap_export import exporter
from edgecap_export.graphs import CaptionerGraphs
from edgecap_export.parity import check_graph
from edgecap_export.quantize import pair_scales, quantise_rows, round_without_drift, uint8_grid
from edgecap_export.resnet_int8 import Activation, Convolution, _corrected_bias, trim_ranges
from edgecap_export.trace import trace
from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.model.vocabulary import END, MAX_WORDS, UNKNOWN
from tests.helpers import COLOURS, describe, edgecap, in_process, json_lines, refusal, toy_photo


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_fp32_matches_pytorch_with_every_weight_in_play(checkpoint, tmp_path):
    model = load_checkpoint(checkpoint)
    torch.manual_seed(0)
    for tensor in model.own_tensors().values():
        tensor += 0.05 * torch.randn_like(tensor)
    save_checkpoint(model, tmp_path / "noisy")
    report = exporter.export(tmp_path / "noisy", tmp_path / "bundle", "fp32")
    assert report.parity.same_captions == report.parity.photos == 5
    exported, original = Captioner.load(tmp_path / "bundle"), torch_captioner(load_checkpoint(tmp_path / "noisy"))
    for colour in COLOURS:
        got, expected = exported.caption(toy_photo(colour)), original.caption(toy_photo(colour))
        assert (got.text, got.confidence) == (expected.text, pytest.approx(expected.confidence, abs=1e-4))
        assert np.allclose(got.attention, expected.attention, atol=1e-4)


def test_trimming_the_ranges_changes_no_blocks_output(checkpoint):
    model = load_checkpoint(checkpoint)
    model.calibration.ranges |= {"stages.1.0.conv3": (-60.0, 4.0), "stages.1.0.shortcut": (-30.0, 9.0)}
    trimmed = trim_ranges(model.encoder, model.calibration).ranges
    assert (trimmed["stages.1.0.conv3"], trimmed["stages.1.0.shortcut"]) == ((-9.0, 4.0), (-4.0, 9.0))
    residual, skip = np.random.default_rng(0).uniform((-60, -30), (4, 9), (10_000, 2)).T
    clipped = residual.clip(*trimmed["stages.1.0.conv3"]) + skip.clip(*trimmed["stages.1.0.shortcut"])
    assert np.array_equal(clipped.clip(0), (residual + skip).clip(0))


def test_int8_graphs_are_valid_and_the_trunk_runs_in_integers_from_end_to_end(bundle, tmp_path):
    for name in ("encoder.onnx", "decoder_step.onnx"):
        onnx.checker.check_model(onnx.load(bundle / name), full_check=True)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(bundle / "encoder.onnx", options)
    operators = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert "QLinearConv" in operators
    assert not {"Conv", "NhwcFusedConv", "FusedConv", "MatMul", "Gemm"} & set(operators)
    last_convolution = len(operators) - operators[::-1].index("QLinearConv")
    assert "DequantizeLinear" not in operators[:last_convolution]


def test_the_quick_kernels_of_processors_without_vnni_never_clip(bundle):
    """On a processor with VNNI both sessions are exact. The property test below holds everywhere."""
    exact = onnxruntime.SessionOptions()
    exact.add_session_config_entry("session.x64quantprecision", "1")
    sessions = [onnxruntime.InferenceSession(bundle / "encoder.onnx", options) for options in (None, exact)]
    for pixels in (np.full((64, 64, 3), 255, np.uint8), toy_photo("yellow", size=(64, 64))):
        assert np.allclose(*(session.run(["keys"], {"pixels": pixels[None]}) for session in sessions), atol=1e-5)


def test_corrected_biases_keep_a_convolutions_mean_output():
    torch.manual_seed(0)
    conv, means = Convolution(torch.randn(8, 16, 3, 3), torch.randn(8)), 10 * torch.rand(16)
    integers, scales = quantise_rows(conv.weight)
    bias = _corrected_bias(Activation("x", 1, means.tolist()), conv, integers, scales)
    rounded = integers.sum(dim=(2, 3)).float() @ means * scales
    exact = conv.weight.sum(dim=(2, 3)) @ means + conv.bias
    assert (rounded + bias - exact).abs().max() < 0.01 * (rounded + conv.bias - exact).abs().max()


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_an_untrained_model_whose_beams_never_end_still_answers(checkpoint, tmp_path, precision):
    trained = load_checkpoint(checkpoint)
    torch.manual_seed(0)
    model = CaptionModel(trained.config, trained.vocabulary)
    model.calibration = trained.calibration
    model.decoder.word_bias.data[[END, UNKNOWN]] = torch.tensor([-50.0, 50.0])
    save_checkpoint(model, tmp_path / "untrained")
    exporter.export(tmp_path / "untrained", tmp_path / "bundle", precision)
    words = Captioner.load(tmp_path / "bundle").caption(toy_photo("red")).text.split()
    assert 0 < len(words) <= MAX_WORDS
    assert all(word.isalpha() for word in words)
    assert words[-1] not in ("a", "on")


@pytest.mark.parametrize("fault", ["ranges", "nan", pytest.param("decoder", marks=pytest.mark.slow)])
def test_a_bundle_that_disagrees_is_not_written(checkpoint, tmp_path, monkeypatch, fault):
    broken = load_checkpoint(checkpoint)
    if fault == "ranges":
        broken.calibration.ranges = dict.fromkeys(broken.calibration.ranges, (-500.0, 500.0))
    else:
        broken.decoder.readout.bias.data[:] = torch.nan if fault == "nan" else 9
    graphs = CaptionerGraphs(broken).write("int8", for_tensorrt=False)
    monkeypatch.setattr(CaptionerGraphs, "write", lambda *_: graphs)
    with pytest.raises(EdgecapError, match="disagrees with PyTorch"):
        exporter.export(checkpoint, tmp_path / "bundle", "int8")
    assert list(tmp_path.iterdir()) == []


def test_a_graph_that_is_right_only_at_its_examples_length_is_refused():
    example = {"x": torch.ones(8)}
    graph = Graph(lambda x: {"mean": x.sum() / len(x)}, example, ("x",), "length")
    stuck = trace(torch.nn.Identity(), graph._replace(function=lambda x: {"mean": x.sum() / 8}))
    with pytest.raises(EdgecapError, match="disagrees with PyTorch"):
        check_graph("mean.onnx", stuck.SerializeToString(), graph)


def test_graphs_hold_no_path_of_the_machine_that_made_them(bundle):
    assert not any(b".py" + end in path.read_bytes() for path in bundle.rglob("*.onnx") for end in (b'"', b":"))


def test_calibration_uses_the_users_photos_and_passes_over_a_broken_one(checkpoint, bundle, tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    for colour in COLOURS:
        cv2.imwrite(str(tmp_path / "mine" / f"{colour}.png"), toy_photo(colour, seed=50))
    (tmp_path / "mine" / "broken.jpg").touch()
    exporter.export(checkpoint, tmp_path / "bundle", "int8", tmp_path / "mine")
    assert "broken.jpg is empty" in capsys.readouterr().err
    assert (tmp_path / "bundle/encoder.onnx").read_bytes() != (bundle / "encoder.onnx").read_bytes()
    assert Captioner.load(tmp_path / "bundle").caption(toy_photo("green")).text == describe("green")


@pytest.mark.slow
def test_a_disk_that_fills_leaves_the_old_bundle_whole(checkpoint, bundle, tmp_path):
    shutil.copytree(bundle, tmp_path / "bundle")
    before = contents(tmp_path)

    def allow_only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    arguments = ["export", "--fp32", "--checkpoint", checkpoint, "-o", tmp_path / "bundle"]
    result = edgecap(*arguments, preexec_fn=allow_only_small_files, env={"PYTHONDONTWRITEBYTECODE": 1})
    assert f"Cannot write {tmp_path / 'bundle'}" in refusal(result)
    assert contents(tmp_path) == before


def test_an_export_without_a_folder_becomes_the_default(checkpoint, world, tmp_path):
    home = {"XDG_DATA_HOME": tmp_path}
    (report,) = json_lines(in_process("export", "--int8", "--checkpoint", checkpoint.parent, "--json", env=home))
    assert report["bundle_mb"] < report["pytorch_mb"]
    assert json.loads((tmp_path / "edgecap/bundle/manifest.json").read_text())["model"]["parity"] == report["parity"]
    assert describe("red") in edgecap("caption", world / "photos/red0.png", env=home).stdout


@given(st.floats(-100, 100), st.floats(0, 100))
def test_a_grid_covers_its_range(low, span):
    scale, zero_point = uint8_grid(low, low + span)
    assert 0 <= zero_point <= 255
    assert (-0.51 - zero_point) * scale <= low <= low + span <= (255.51 - zero_point) * scale


@given(st.integers(0, 1000), st.integers(1, 300))
def test_rounding_stays_close_and_does_not_drift(seed, width):
    rows = torch.from_numpy(np.random.default_rng(seed).uniform(-126, 126, (5, width)))
    errors = round_without_drift(rows) - rows
    assert errors.abs().max() < 1
    assert errors.sum(dim=1).abs().max() <= 0.5


@given(st.integers(0, 1000), st.sampled_from([(6, 3, 7, 7), (6, 8, 3, 3), (6, 33)]))
def test_no_two_neighbouring_weights_overflow_16_bits(seed, shape):
    weight = torch.from_numpy(np.random.default_rng(seed).uniform(-1, 1, shape))
    integers, _ = quantise_rows(weight, pair_scales(weight).maximum)
    rows = integers.movedim(1, -1).flatten(1).int()
    sums = rows[:, :-1:2] + rows[:, 1::2]
    assert 120 < sums.abs().max() <= 32767 // 255
