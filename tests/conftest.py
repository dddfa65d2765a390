import os
from pathlib import Path

import huggingface_hub.constants
import msgspec
import pytest
from hypothesis import settings

from edgecap.training.recipe import load_recipe
from edgecap.training.trainer import Quantiser, train
from edgecap_export.calibration import calibrate
from edgecap_export.exporter import export
from edgecap_export.int8_features import Int8Features
from tests.helpers import TINY_MODEL, write_tiny_trunk, write_toy_set

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Tests leave the user's bundle and cache alone, but share their download of the trunk."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", huggingface_hub.constants.HF_HUB_CACHE)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if "EDGECAP_DATA" not in os.environ:
        pytest.skip("EDGECAP_DATA is not set")
    return Path(os.environ["EDGECAP_DATA"])


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A folder with a tiny trunk, toy photos, captions.csv and recipe.toml."""
    folder = tmp_path_factory.mktemp("world") / "mes données"
    write_toy_set(folder, per_colour=16)
    write_tiny_trunk(folder / "trunk.safetensors")
    recipe = {
        "data": [{"captions": "captions.csv"}],
        "dropout": 0.05,
        "feature_dropout": 0.05,
        "model": {"trunk": "trunk.safetensors", **TINY_MODEL},
        "warmup": {"epochs": 2, "learning_rate": 5e-3, "batch_photos": 8},
        "gates": {"epochs": 2, "learning_rate": 2e-3, "batch_photos": 8},
        "decoder": {"epochs": 12, "learning_rate": 5e-3, "batch_photos": 4},
    }
    (folder / "recipe.toml").write_bytes(msgspec.toml.encode(recipe))
    return folder


@pytest.fixture(scope="session")
def run_training(world):
    def run(output, recipe=world / "recipe.toml", **options):
        return train(load_recipe(recipe, options), output, world / "features", Quantiser(calibrate, Int8Features))

    return run


@pytest.fixture(scope="session")
def checkpoint(world, run_training):
    run_training(world.parent / "run")
    return world.parent / "run" / "best"


@pytest.fixture(scope="session")
def bundle(world, checkpoint):
    export(checkpoint, world.parent / "le bundle é", "int8")
    return world.parent / "le bundle é"
