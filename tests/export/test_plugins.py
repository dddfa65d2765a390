import msgspec
import pytest
import torch
from safetensors.torch import save_file

from edgecap_export.exporter import export
from edgecap_runtime import Captioner
from tests.helpers import COLOURS, describe, toy_photo

ENTRY_POINTS = """
[edgecap.encoders]
patches = tests.fixtures.toy_plugin:PatchEncoder
[edgecap.heads]
word = tests.fixtures.toy_plugin:WordHead
"""


@pytest.mark.slow
def test_an_encoder_and_a_head_from_another_package_train_export_and_run(world, run_training, tmp_path, monkeypatch):
    (tmp_path / "toy-1.dist-info").mkdir()
    (tmp_path / "toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    (tmp_path / "toy-1.dist-info/entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    torch.manual_seed(0)
    save_file({"weight": torch.randn(24, 3), "bias": torch.randn(24)}, tmp_path / "patches.safetensors")
    recipe = {
        "data": [{"captions": str(world / "captions.csv")}],
        "model": {"encoder": "patches", "trunk": "patches.safetensors", "width": 48, "attention_width": 16},
        "decoder": {"epochs": 10, "learning_rate": 1e-2, "batch_photos": 4},
        "presence": {"epochs": 0},
        "alignment": {"epochs": 0},
        "heads": {"word": {"epochs": 10, "learning_rate": 0.05, "batch_photos": 8}},
    }
    (tmp_path / "toy.toml").write_bytes(msgspec.toml.encode(recipe))
    run_training(tmp_path / "run", tmp_path / "toy.toml")
    export(tmp_path / "run/best", tmp_path / "bundle", "int8")

    captioner = Captioner.load(tmp_path / "bundle")
    for colour in COLOURS:
        caption = captioner.caption(toy_photo(colour, 77))
        assert caption.text == describe(colour)
        assert (captioner.run_head("word", caption)[0] > 0.5) == (colour == "red")
