"""What earlier releases wrote, at commits 39e5715 (format 1) and 80e87df (format 2), opens and says the same."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from edgecap.models.backend import torch_captioner
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap_export.exporter import export
from edgecap_runtime import Captioner, EdgecapError, Finder, describe
from edgecap_runtime.system.storage import sha256_of
from tests.helpers import CHECKOUT, toy_photo

STORED = CHECKOUT / "tests/fixtures/format-1"
EXPECTED = json.loads((STORED / "captions.json").read_text())


def assert_same_captions(captioner):
    for colour, (text, confidence, spoken) in EXPECTED.items():
        caption = captioner.caption(toy_photo(colour, 77))
        assert (caption.text, caption.confidence) == (text, pytest.approx(confidence, abs=0.01))
        # Its colours were never checked, so what was once said plainly is now hedged.
        assert describe(caption).spoken == f"Maybe {spoken.lower()}"


@pytest.mark.parametrize("backend", ["cpu", "tensorrt-on-cpu"])
def test_a_bundle(backend):
    assert_same_captions(Captioner.load(STORED / "bundle", backend=backend))


@pytest.mark.parametrize("backend", ["cpu", "tensorrt-on-cpu"])
def test_a_bundle_of_format_2(backend):
    stored = STORED.with_name("format-2")
    captioner = Captioner.load(stored / "bundle", backend=backend)
    for colour, (text, confidence, spoken) in json.loads((stored / "captions.json").read_text()).items():
        caption = captioner.caption(toy_photo(colour, 77))
        assert (caption.text, caption.confidence) == (text, pytest.approx(confidence, abs=0.01))
        assert describe(caption).spoken == spoken


def test_a_bundle_keeps_every_guard():
    """tests/runtime/test_constraints.py puts the guards on speech through the words of a real model of that age."""
    captioner = Captioner.load(STORED / "bundle")
    finder = Finder(captioner)
    assert finder.find(finder.target("a box"), captioner.look(toy_photo("red", 77))).found
    assert describe(captioner.look(toy_photo("red") * 0)).kind == "hint"
    for phrase, message in {
        "a red box": 'how to look for "red"',
        "an empty box": "what is there",
        "a green light": "signal's colour",
        "a moving box": "whether something moves",
        "the stairs": 'how to look for "stairs"',
    }.items():
        with pytest.raises(EdgecapError, match=message):
            finder.target(phrase)


def test_a_checkpoint_opens_whole_and_exports(world, shared_traces, tmp_path):
    folder, trunk = shutil.copytree(STORED / "checkpoint", tmp_path / "old"), world / "trunk.safetensors"
    config = json.loads((folder / "config.json").read_text())
    config["model"]["trunk"], config["trunk_sha256"] = str(trunk), sha256_of(trunk)  # it is made from a seed
    (folder / "config.json").write_text(json.dumps(config))
    model = load_checkpoint(folder)
    assert_same_captions(torch_captioner(model))
    save_checkpoint(model, tmp_path / "again")
    for file in folder.glob("*.safetensors"):
        stored, again = load_file(file), load_file(tmp_path / "again" / file.name)
        assert stored.keys() - again.keys() <= {"word_curves"}
        assert all(torch.equal(tensor, stored[name]) for name, tensor in again.items())
    export(folder, tmp_path / "bundle", "int8")
    assert_same_captions(Captioner.load(tmp_path / "bundle"))
