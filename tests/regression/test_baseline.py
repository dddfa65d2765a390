"""The shipped models against baseline.json, on real photos, and proof that such a comparison can fail."""

from pathlib import Path

import pytest

from edgecap.models.checkpoint import load_checkpoint
from edgecap.weights import SHIPPED
from edgecap_export.graphs import cpu_graphs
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


def test_the_shipped_models_are_no_worse_and_no_slower(real_data):
    models = [part for name in SHIPPED for part in ("--model", name)]
    # Wider than the defaults: another test runs beside this one, and processors round near ties differently.
    tolerances = ["--max-drop", 1.5, "--max-slowdown", 1.4]
    options = ["--data", real_data / "coco/test.json", "--threads", 1, "--rounds", 10, "--json"]
    (report,) = json_lines(edgecap("bench", *models, *options, "--baseline", BASELINE, *tolerances, timeout=800))
    cider = {result["variant"]["model"]: result["cider"]["value"] for result in report["results"]}
    assert cider["dinov2-small"] > cider["se-resnet50"] > 90


@pytest.fixture(scope="module")
def held_to_its_own_past(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    options = ["--data", real_data / "coco/val.json", "--photos", 40, "--threads", 1, "--rounds", 4]
    json_lines(edgecap("export", "--json", "-o", folder / "sound"))
    json_lines(edgecap("bench", "--model", folder / "sound", *options, "--json", "-o", folder))

    def bench(model=folder / "sound", **more):
        return edgecap("bench", "--model", model, *options, "--baseline", folder / "bench.json", **more)

    bench.sound = folder / "sound"
    return bench


def test_bad_calibration_is_caught(held_to_its_own_past, tmp_path):
    model = load_checkpoint(SHIPPED["se-resnet50"])
    model.calibration.ranges = {name: (low / 3, high / 3) for name, (low, high) in model.calibration.ranges.items()}
    graphs = dict(zip((bundle.ENCODER, bundle.DECODER_STEP), cpu_graphs(model, "int8"), strict=True))
    sound = bundle.open_bundle(held_to_its_own_past.sound)
    files = {name: (sound.folder / name).read_bytes() for name in bundle.BUNDLE_FILES if name in sound.checksums}
    bundle.write_bundle(tmp_path / "clipped", sound.model, files | graphs)
    result = held_to_its_own_past(tmp_path / "clipped")
    assert result.returncode == 1
    assert "CIDEr fell" in result.stderr


def test_a_slowed_backend_is_caught(held_to_its_own_past, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SLOWED)
    result = held_to_its_own_past(env={"PYTHONPATH": tmp_path})
    assert result.returncode == 1
    assert "the latency ratio rose" in result.stderr
    assert "fell" not in result.stderr
