"""The shipped models against baseline.json, on real photos, and proof that such a comparison can fail."""

import json
from pathlib import Path

import pytest

from edgecap.models.checkpoint import load_checkpoint
from edgecap.weights import SHIPPED
from edgecap_export.graphs import CaptionerGraphs
from edgecap_runtime.model import bundle
from tests.helpers import edgecap, json_lines

BASELINE = Path(__file__).with_name("baseline.json")  # `make baseline` records it
SLOWED = """
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend as Backend

encode = Backend.encode

def encode_three_times(self, pixels):
    for _ in range(3):
        encode(self, pixels)

Backend.encode = encode_three_times
"""


@pytest.mark.timing
def test_the_shipped_models_are_no_worse_and_no_slower(real_data, exported, tmp_path):
    baseline, text = tmp_path / "baseline.json", BASELINE.read_text()
    for name in SHIPPED:  # a bundle is known by its folder
        text = text.replace(json.dumps(name), json.dumps(str(exported(name)[0])))
    baseline.write_text(text)
    models = [part for name in SHIPPED for part in ("--model", exported(name)[0])]
    # Wider than the defaults, since the baseline may be from another processor, with other kernels and other rounding.
    tolerances = ["--max-drop", 3, "--max-slowdown", 1.4]
    options = ["--data", real_data / "coco/test.json", "--photos", 200, "--threads", 1, "--rounds", 10, "--json"]
    (report,) = json_lines(edgecap("bench", *models, *options, "--baseline", baseline, *tolerances, timeout=800))
    quickest = min(report["results"], key=lambda result: result["latency_ratio"])
    assert quickest["variant"]["model"].endswith("se-resnet50")


@pytest.fixture(scope="module")
def held_to_its_own_past(real_data, exported, tmp_path_factory):
    folder, sound = tmp_path_factory.mktemp("own"), exported("se-resnet50")[0]
    options = ["--data", real_data / "coco/val.json", "--photos", 40, "--threads", 1, "--rounds", 4]
    json_lines(edgecap("bench", "--model", sound, *options, "--json", "-o", folder))

    def bench(model=sound, **more):
        return edgecap("bench", "--model", model, *options, "--baseline", folder / "bench.json", **more)

    bench.sound = sound
    return bench


def test_bad_calibration_is_caught(held_to_its_own_past, tmp_path):
    model = load_checkpoint(SHIPPED["se-resnet50"])
    model.calibration.ranges = {name: (low / 3, high / 3) for name, (low, high) in model.calibration.ranges.items()}
    graphs = dict(zip((bundle.ENCODER, bundle.DECODER_STEP), CaptionerGraphs(model).write("int8", False), strict=True))
    sound = bundle.open_bundle(held_to_its_own_past.sound)
    files = {name: (sound.folder / name).read_bytes() for name in bundle.BUNDLE_FILES if name in sound.checksums}
    bundle.BUNDLE.write(tmp_path / "clipped", files | graphs, model=sound.model)
    result = held_to_its_own_past(tmp_path / "clipped")
    assert result.returncode == 1
    assert "CIDEr fell" in result.stderr


def test_a_slowed_backend_is_caught(held_to_its_own_past, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SLOWED)
    result = held_to_its_own_past(env={"PYTHONPATH": tmp_path})
    assert result.returncode == 1
    assert "the latency ratio rose" in result.stderr
    assert "fell" not in result.stderr
