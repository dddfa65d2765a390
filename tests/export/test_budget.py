import json

import pytest

from edgecap.data.caption_sets import CaptionSet
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap_export.budget import Budget
from edgecap_export.exporter import export
from edgecap_runtime import Captioner, EdgecapError
from tests.helpers import COLOURS, describe, in_process, refusal, toy_photo


@pytest.mark.slow
def test_it_finds_the_part_that_int8_ruins_and_keeps_only_that_in_floating_point(checkpoint, world, tmp_path):
    model = load_checkpoint(checkpoint)
    model.calibration.ranges["stages.3.0"] = (0.0, 1e4)  # every feature rounds to zero
    model.calibration.ranges["stages.3.0.shortcut"] = (-1e4, 1e4)
    save_checkpoint(model, tmp_path / "fragile")
    with pytest.raises(EdgecapError, match="disagrees with PyTorch"):
        export(tmp_path / "fragile", tmp_path / "bundle", "int8")

    options = ["--max-drop", 1, "--data", world / "captions.csv", "--target", "tensorrt", "-o", tmp_path / "bundle"]
    result = in_process("export", "--int8", "--checkpoint", tmp_path / "fragile", *options)
    assert result.stdout.count("the word divergence of each: stages.3.0 (") == 2, result.stderr
    manifest = json.loads((tmp_path / "bundle/manifest.json").read_text())["model"]
    assert manifest["float_parts"] == {"cpu": ["stages.3.0"], "tensorrt": ["stages.3.0"]}
    captioner = Captioner.load(tmp_path / "bundle")
    assert [captioner.caption(toy_photo(colour)).text for colour in COLOURS] == list(map(describe, COLOURS))


@pytest.mark.slow
def test_a_model_within_the_budget_stays_wholly_int8(checkpoint, bundle, world, tmp_path):
    budget = Budget(1.0, CaptionSet(world / "captions.csv").photos("val"))
    met = export(checkpoint, tmp_path / "bundle", "int8", budget=budget).budgets["cpu"]
    assert not met.float_parts
    assert met.cider == met.int8_cider >= met.float_cider - 1 > 100
    assert (tmp_path / "bundle/encoder.onnx").read_bytes() == (bundle / "encoder.onnx").read_bytes()


@pytest.mark.parametrize("options", [["--max-drop", 1], ["--data", "x"], ["--fp32", "--max-drop", 1, "--data", "x"]])
def test_half_a_budget_is_refused(options):
    assert "needs all of" in refusal(in_process("export", *options))
