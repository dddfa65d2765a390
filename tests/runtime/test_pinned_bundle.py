"""A running program whose bundle's folder changes under it."""

import queue
import shutil
from contextlib import closing

import pytest

from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.sources import Camera
from edgecap_runtime.errors import StuckError
from edgecap_runtime.live.model_client import ModelClient
from edgecap_runtime.live.pinned_bundle import PinnedBundle
from edgecap_runtime.model.bundle import open_bundle
from edgecap_runtime.requests.view import _regions
from edgecap_runtime.scene.observation import Job, Query
from edgecap_runtime.settings import load_settings
from tests.helpers import children_running, spoken, wait_for


@pytest.fixture
def folder(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@pytest.fixture
def client(folder, stream):
    settings, inbox = load_settings(None, {"camera": {"source": stream.url}}), queue.SimpleQueue()
    with (
        Capture(Camera(settings.camera)) as capture,
        closing(ModelClient(open_bundle(folder), settings, capture, inbox.put)) as client,
        client,
    ):
        client.next_seen = lambda: inbox.get(timeout=30).seen
        client.next_seen()
        yield client


def test_the_old_model_goes_on_when_its_folder_is_replaced_even_after_a_crash(client, folder, stream):
    graphs = list(folder.rglob("*.onnx"))
    for graph in graphs:
        graph.unlink()
        graph.write_bytes(b"another model")
    client.steer(Query(job=Job(_regions)), 0)
    wait_for(lambda: client.next_seen().result)
    (model,) = children_running("model_server")
    model.kill()
    stream.colour = "blue"
    assert wait_for(lambda: client.next_seen().description.spoken == spoken("blue"))


def test_files_that_are_overwritten_in_place_ask_for_a_fresh_start(client, folder):
    for graph in folder.rglob("*.onnx"):
        graph.write_bytes(b"another model")
    client.steer(Query(job=Job(_regions)), 0)
    with pytest.raises(StuckError, match="overwritten while in use"):
        wait_for(lambda: client.finished)


def test_a_bundle_that_was_replaced_just_after_its_check_is_not_used(folder):
    opened = open_bundle(folder)
    (folder / "manifest.json").write_text('{"checksums": {}}')
    with pytest.raises(StuckError):
        PinnedBundle(opened)
