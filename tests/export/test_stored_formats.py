"""What release 0.1.0 wrote, at commit 39e5715, still opens and gives the same captions."""

import json
import shutil

import pytest

from edgecap.models.backend import torch_captioner
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap_export.exporter import export
from edgecap_runtime import Captioner, describe
from edgecap_runtime.system.storage import sha256_of
from tests.helpers import CHECKOUT, toy_photo

STORED = CHECKOUT / "tests/fixtures/format-1"
EXPECTED = json.loads((STORED / "captions.json").read_text())


def assert_same_captions(captioner):
    for colour, (text, confidence, spoken) in EXPECTED.items():
        caption = captioner.caption(toy_photo(colour, 77))
        assert (caption.text, caption.confidence) == (text, pytest.approx(confidence, abs=0.01))
        assert describe(caption).spoken == spoken


@pytest.mark.parametrize("backend", ["cpu", "tensorrt-on-cpu"])
def test_a_bundle(backend):
    assert_same_captions(Captioner.load(STORED / "bundle", backend=backend))


def test_a_checkpoint_opens_whole_and_exports(world, tmp_path):
    folder, trunk = shutil.copytree(STORED / "checkpoint", tmp_path / "old"), world / "trunk.safetensors"
    config = json.loads((folder / "config.json").read_text())
    config["model"]["trunk"], config["trunk_sha256"] = str(trunk), sha256_of(trunk)  # it is made from a seed
    (folder / "config.json").write_text(json.dumps(config))
    model = load_checkpoint(folder)
    assert_same_captions(torch_captioner(model))
    save_checkpoint(model, tmp_path / "again")
    assert all(
        each.read_bytes() == (tmp_path / "again" / each.name).read_bytes() for each in folder.glob("*.safetensors")
    )
    export(folder, tmp_path / "bundle", "int8")
    assert_same_captions(Captioner.load(tmp_path / "bundle"))
