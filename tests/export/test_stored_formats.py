"""What commits 39e5715 (format 1), 80e87df (format 2) and c646a70 (format 3) wrote opens, and says the same."""

import json
import shutil

import msgspec
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from edgecap.models.backend import torch_captioner
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap_export.exporter import export
from edgecap_runtime import Captioner, EdgecapError, Finder, OwnThings, describe
from edgecap_runtime.preferences import Preferences
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.settings import Settings, load_settings
from edgecap_runtime.system.storage import sha256_of
from tests.helpers import CHECKOUT, toy_photo

STORED = CHECKOUT / "tests/fixtures/format-1"
FORMAT_3 = STORED.with_name("format-3")


def assert_same_captions(captioner, stored=STORED):
    for colour, (text, confidence, spoken) in json.loads((stored / "captions.json").read_text()).items():
        caption = captioner.caption(toy_photo(colour, 77))
        assert (caption.text, caption.confidence) == (text, pytest.approx(confidence, abs=0.01))
        # Format 1's colours were never checked, so what was once said plainly is now hedged.
        assert describe(caption).spoken == (f"Maybe {spoken.lower()}" if stored == STORED else spoken)


@pytest.mark.parametrize("backend", ["cpu", "tensorrt-on-cpu"])
def test_a_bundle(backend):
    assert_same_captions(Captioner.load(STORED / "bundle", backend=backend))


@pytest.mark.parametrize("backend", ["cpu", "tensorrt-on-cpu"])
def test_a_bundle_of_format_2(backend):
    stored = STORED.with_name("format-2")
    assert_same_captions(Captioner.load(stored / "bundle", backend=backend), stored)


def test_a_bundle_of_format_3():
    assert_same_captions(Captioner.load(FORMAT_3 / "bundle"), FORMAT_3)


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


@pytest.mark.slow
@pytest.mark.parametrize("release", [STORED, FORMAT_3], ids=["format 1", "format 3"])
def test_a_checkpoint_opens_whole_and_exports(release, world, shared_traces, tmp_path):
    folder = shutil.copytree(release / "checkpoint", tmp_path / "old")
    trunk = world / "trunk.safetensors"
    config = json.loads((folder / "config.json").read_text())
    config["model"]["trunk"] = str(trunk)
    config["trunk_sha256"] = sha256_of(trunk)  # it is made from a seed
    (folder / "config.json").write_text(json.dumps(config))
    model = load_checkpoint(folder)
    assert_same_captions(torch_captioner(model), release)
    save_checkpoint(model, tmp_path / "again")
    for file in folder.glob("*.safetensors"):
        stored = load_file(file)
        again = load_file(tmp_path / "again" / file.name)
        assert stored.keys() - again.keys() <= {"word_curves"}
        assert all(torch.equal(tensor, stored[name]) for name, tensor in again.items())
    export(folder, tmp_path / "bundle", "int8")
    assert_same_captions(Captioner.load(tmp_path / "bundle"), release)


def test_taught_things_all_survive_and_those_that_shared_a_key_come_apart(tmp_path):
    store = ThingStore(shutil.copytree(FORMAT_3 / "things", tmp_path / "things"))
    captioner = Captioner.load(FORMAT_3 / "bundle")
    own = OwnThings(captioner, store)
    taught = {
        "my B+ card": (200, 20, 170),
        "my B- card": (160, 170, 10),
        "my 2.5 mg pills": "red",
        "my 2-5 mg pills": "green",
        "my key 2": "blue",  # and "my key two"
    }
    assert (own.names, own.warnings) == (list(taught), [])
    assert [len(teachings) for teachings in store.read().things.values()] == [1, 1, 1, 1, 2]
    assert [own.recognise(captioner.look(toy_photo(colour))).name for colour in taught.values()] == list(taught)
    store.add("my hat", "id", np.ones((1, 1)))
    assert store.undo(store.forget("my B+ card")) == "my B+ card"
    assert store.names() == [*taught, "my hat"]


def test_settings_and_preferences(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    (tmp_path / "edgecap").mkdir()
    shutil.copy(FORMAT_3 / "preferences.json", tmp_path / "edgecap")
    file = FORMAT_3 / "settings.toml"
    settings = load_settings(file, {})
    as_then = json.loads((FORMAT_3 / "settings.json").read_text())
    assert settings == msgspec.convert(as_then, Settings)
    chosen = Preferences(settings, file, {}).settings
    assert (chosen.speech.rate, chosen.speech.volume, chosen.narrator.talkativeness) == (275, 0.5, "chatty")
