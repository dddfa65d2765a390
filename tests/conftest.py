"""Fixtures import PyTorch late, since tests/runtime also runs where there is none."""

import fcntl
import gzip
import http.server
import os
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import cv2
import msgspec
import pytest
from hypothesis import settings

from tests.helpers import CHECKOUT, TINY_MODEL, noisy, toy_photo, write_tiny_trunk, write_toy_set

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime ahead of edgecap
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SLOW = [CHECKOUT / "tests" / name for name in ("device", "regression", "test_install.py")]


@pytest.hookimpl(tryfirst=True)  # ahead of `-m`
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.path.is_relative_to, SLOW)) or item.get_closest_marker("timing"):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A machine with the data sets is meant to run everything. `skipif` is for what a platform can never run."""
    report = yield
    is_excused = hasattr(report, "wasxfail") or item.get_closest_marker("skipif")
    if report.skipped and not is_excused and "EDGECAP_DATA" in os.environ:
        report.outcome, report.longrepr = "failed", f"With EDGECAP_DATA set, no test may skip. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Tests leave the user's bundle and cache alone, but share their downloads."""
    with pytest.MonkeyPatch.context() as patch:
        users_cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(users_cache / "huggingface")))
        patch.setenv("PIP_CACHE_DIR", os.environ.get("PIP_CACHE_DIR", str(users_cache / "pip")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True)
def private_data(monkeypatch, tmp_path_factory):
    """What one test teaches, or a change of speed that it makes, must not reach the next."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="session")
def real_data():
    if "EDGECAP_DATA" not in os.environ:
        pytest.skip("EDGECAP_DATA is not set")
    return Path(os.environ["EDGECAP_DATA"])


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all of xdist's workers. EDGECAP_TEST_CACHE keeps it between runs: empty that when a model changes."""
    own = tmp_path_factory.getbasetemp()
    parent = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    folder = Path(os.environ.get("EDGECAP_TEST_CACHE", parent / "shared")).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def made_once(shared_folder):
    """`made_once(name, make)` gives a folder, which the first worker to ask fills by `make(folder)`."""

    def get(name, make):
        folder, done = shared_folder / name, shared_folder / f"{name}.done"
        with (shared_folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                make(folder)
                done.touch()
        return folder

    return get


@pytest.fixture(scope="session")
def shared_traces(shared_folder):
    from tests.trace_cache import cached_trace

    with pytest.MonkeyPatch.context() as patch:
        for module in ("graphs", "exporter"):
            patch.setattr(f"edgecap_export.{module}.trace", cached_trace(shared_folder / "traces"))
        yield


@pytest.fixture(scope="session")
def no_bfloat16():
    """Its kernels take longer to compile than a tiny model takes to train. test_mixed_precision.py covers it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)
        yield


@pytest.fixture(scope="session")
def world(made_once):
    """A folder with a tiny trunk, toy photos, captions.csv and recipe.toml."""
    return made_once("mes données", write_world)


def write_world(folder):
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
        "presence": {"batch_photos": 2},
        "alignment": {"epochs": 15, "learning_rate": 5e-3, "batch_photos": 16},
        "regions": {"epochs": 6, "batch_photos": 8},
    }
    (folder / "recipe.toml").write_bytes(msgspec.toml.encode(recipe))


@pytest.fixture(scope="session")
def run_training(world, shared_traces, no_bfloat16):
    from edgecap.training.recipe import load_recipe
    from edgecap.training.trainer import train

    def run(output, recipe=world / "recipe.toml", **options):
        return train(load_recipe(recipe, options), output, world / "features")

    return run


@pytest.fixture(scope="session")
def run_task(world, shared_traces, no_bfloat16):
    from edgecap.research.tasks import load_task, train_task

    return lambda output, **recipe: train_task(load_task(None, recipe), output, world / "features")


@pytest.fixture(scope="session")
def checkpoint(made_once, run_training):
    return made_once("run", run_training) / "best"


@pytest.fixture(scope="session")
def bundle(request, made_once):
    """INT8, with graphs for both targets."""
    if "EDGECAP_TEST_BUNDLE" in os.environ:
        return Path(os.environ["EDGECAP_TEST_BUNDLE"])
    from edgecap_export.exporter import export

    checkpoint = request.getfixturevalue("checkpoint")
    return made_once("le bundle é", lambda folder: export(checkpoint, folder, "int8", tensorrt=True))


@pytest.fixture(scope="session")
def speech_models(shared_folder):
    """A FindSpeechModel that always downloads. `environment` lets a program find what it has been asked for."""
    from edgecap.speech_models import find_speech_model

    def find(name, may_download=True):
        with (shared_folder / "speech.lock").open("w") as lock, pytest.MonkeyPatch.context() as patch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            patch.setenv("XDG_CACHE_HOME", find.environment["XDG_CACHE_HOME"])
            return find_speech_model(name)

    find.environment = {"XDG_CACHE_HOME": str(shared_folder / "speech")}
    return find


@pytest.fixture(scope="session")
def real_vlm(made_once):
    """The folder of SmolVLM's export, which takes a minute."""
    from edgecap_runtime.model.vlm_folder import cached_folder, prepare_vlm

    with pytest.MonkeyPatch.context() as patch:

        def export(cache):
            patch.setenv("XDG_CACHE_HOME", str(cache))
            prepare_vlm()

        patch.setenv("XDG_CACHE_HOME", str(made_once("real vlm", export)))
        return cached_folder()


@pytest.fixture(scope="session")
def tiny_vlm(made_once):
    """A random vision-language model: its `source` as Hugging Face stores it, and its export, `folder`, in `cache`."""
    from edgecap_runtime.model.vlm_folder import cached_folder, prepare_vlm
    from tests.tiny_vlm import write_tiny_vlm

    source = made_once("vlm source", write_tiny_vlm)
    with pytest.MonkeyPatch.context() as patch:

        def export(cache):
            patch.setenv("XDG_CACHE_HOME", str(cache))
            prepare_vlm(str(source))

        cache = made_once("vlm cache", export)
        patch.setenv("XDG_CACHE_HOME", str(cache))
        return SimpleNamespace(source=source, cache=cache, folder=cached_folder(str(source)))


@pytest.fixture
def quick_meteor(monkeypatch, tmp_path_factory):
    """The real METEOR with one paraphrase, since loading them all takes ten seconds."""
    from edgecap.evaluation import java_scorers

    folder = tmp_path_factory.mktemp("meteor")
    shutil.copy(java_scorers._METEOR_FOLDER / java_scorers.meteor.METEOR_JAR, folder)
    (folder / "data").mkdir()
    (folder / "data/paraphrase-en.gz").write_bytes(gzip.compress(b"0.5\na sofa\na couch\n"))
    monkeypatch.setattr(java_scorers, "_METEOR_FOLDER", folder)


@pytest.fixture
def stream():
    """An MJPEG camera on loopback. It shows `colour`, and stalls with the connection open while that is None.

    `edit` makes the picture that is sent.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/live":
                self.send_error(404)
                return
            server.connections += 1
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            while not closed.wait(0.04) and server.colour != "hang up":
                if colour := server.colour:
                    jpeg = cv2.imencode(".jpg", server.edit(toy_photo(colour)))[1].tobytes()
                    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n"
                    try:
                        self.wfile.write(part % (len(jpeg), jpeg))
                    except ConnectionError:  # the viewer has left
                        return

    closed = threading.Event()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.colour, server.url = "red", f"http://127.0.0.1:{server.server_port}/live"
        server.edit, server.connections = noisy, 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        closed.set()
        server.shutdown()
