"""Whatever a file holds, our readers give a value or an EdgecapError. EDGECAP_FUZZ_EXAMPLES makes a longer search."""

import json
import os
import shutil
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgecap.data.caption_sets import CaptionSet
from edgecap.data.formats import read_results
from edgecap.models.checkpoint import load_checkpoint
from edgecap.research.stories.data import read_stories
from edgecap.training.recipe import load_recipe
from edgecap_runtime import EdgecapError
from edgecap_runtime.model.bundle import open_bundle
from edgecap_runtime.settings import Settings, load_settings
from tests.workstation.test_data import EXPECTED, FILES

fuzz = settings(max_examples=int(os.environ.get("EDGECAP_FUZZ_EXAMPLES", "60")))
ODD_TEXTS = ["", " ", ".", "..", "/", "\0", "\n", "~nobody-here", "x" * 5000, "é", "model", "[", "{", '"', "#0", ","]
LEAVES = st.sampled_from([*ODD_TEXTS, True, -1, 0, 1, 3, 0.5, 1e308, 2**40, 2**70]) | st.text(max_size=3)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(ODD_TEXTS), inner), max_leaves=3
)
SPLICES = [text.encode() for text in ODD_TEXTS] + [b"\t", b"\r", b"\\", b"\xff", b"\\ud800", b"[" * 5000, b"9" * 5000]


@st.composite
def spliced(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        content = content[:start] + draw(st.sampled_from(SPLICES)) + content[start + draw(st.integers(0, 8)) :]
    return content


@st.composite
def edited(draw, value):
    """With one part, at any depth, replaced or removed."""
    if not isinstance(value, dict | list) or not value:
        return draw(VALUES)
    value = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    action = draw(st.sampled_from(["descend"] * 4 + ["replace", "remove"]))
    if action == "remove":
        del value[key]
    else:
        value[key] = draw(edited(value[key]) if action == "descend" else VALUES)
    return value


def damaged(value, encode=msgspec.json.encode):
    return spliced(encode(value)) | edited(value).map(encode)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    for name in EXPECTED:
        (folder / name).touch()
    return folder


CAPTION_FILES = [spliced(text.encode()) for text in FILES.values()]
CAPTION_FILES += [damaged(json.loads(FILES[name])) for name in ("coco", "karpathy", "json list")]


@fuzz
@given(st.one_of(CAPTION_FILES))
def test_caption_files(folder, content):
    (folder / "captions").write_bytes(content)
    with suppress(EdgecapError):
        for photo in CaptionSet(folder / "captions", skip_missing=True).photos("train"):
            assert photo.path.is_file()
            assert photo.captions
            assert all(text and text == " ".join(text.split()) for text in photo.captions)
    for read in (read_results, read_stories):
        with suppress(EdgecapError):
            assert read(folder / "captions") is not None


@pytest.fixture(scope="module")
def copies(bundle, checkpoint, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # a damaged name is not to be looked up
        yield [shutil.copytree(each, tmp_path_factory.mktemp("copy") / "it") for each in (bundle, checkpoint)]


@fuzz
@given(st.data())
def test_a_bundle_opens_as_it_was_written_or_not_at_all(bundle, copies, data):
    manifest = json.loads((bundle / "manifest.json").read_bytes())
    (copies[0] / "manifest.json").write_bytes(data.draw(damaged(manifest)))
    with suppress(EdgecapError):
        assert open_bundle(copies[0]).model == open_bundle(bundle).model


@fuzz
@given(st.data())
def test_checkpoints(checkpoint, copies, data):
    config = json.loads((checkpoint / "config.json").read_bytes())
    (copies[1] / "config.json").write_bytes(data.draw(damaged(config)))
    with suppress(EdgecapError):
        assert load_checkpoint(copies[1]).vocabulary.words == json.loads((checkpoint / "vocabulary.json").read_bytes())


def without_none(value):
    if isinstance(value, dict):
        return {key: without_none(each) for key, each in value.items() if each is not None}
    return list(map(without_none, value)) if isinstance(value, list | tuple) else value


SETTINGS = without_none(msgspec.to_builtins(Settings())) | {"controls": {"keys": {"KEY_A": {"tap": "describe"}}}}


@fuzz
@given(damaged(SETTINGS, msgspec.toml.encode))
def test_settings(folder, content):
    (folder / "settings.toml").write_bytes(content)
    with suppress(EdgecapError):
        assert load_settings(folder / "settings.toml", {"speech": {"rate": 123}}).speech.rate == 123


@fuzz
@given(st.data())
def test_recipes(folder, world, data):
    recipe = msgspec.toml.decode((world / "recipe.toml").read_bytes()) | {"extends": str(world / "recipe.toml")}
    (folder / "recipe.toml").write_bytes(data.draw(damaged(recipe, msgspec.toml.encode)))
    with suppress(EdgecapError):
        assert load_recipe(folder / "recipe.toml", {"seed": 7}).seed == 7


@pytest.mark.parametrize("path", ["\0", "~nobody-here/a.csv"])
def test_a_recipes_impossible_path_is_named(path):
    with pytest.raises(EdgecapError, match=r"`captions` is .* no path"):
        load_recipe(None, {"data": [{"captions": path}]})


@pytest.mark.parametrize("change", [{"width": 2**40}, {"image_size": 2**70}, {"trunk": "x" * 5000 + ".safetensors"}])
def test_a_checkpoints_impossible_model_is_not_built(checkpoint, copies, change):
    config = json.loads((checkpoint / "config.json").read_bytes())
    (copies[1] / "config.json").write_text(json.dumps(config | {"model": config["model"] | change}))
    with pytest.raises(EdgecapError, match=r"is damaged|does not exist"):
        load_checkpoint(copies[1])
