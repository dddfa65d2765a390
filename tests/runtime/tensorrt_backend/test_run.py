"""`edgecap run` with a GPU that comes, fails or is never fit. The wearer must hear captions throughout."""

import shutil

import psutil
import pytest

from edgecap_runtime.language.en.messages import GPU_FAILED
from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.model.bundle import open_bundle
from tests.helpers import CHECKOUT, children_running, running, spoken, wait_for


def hear(events, *texts):
    assert {next(events)["text"] for _ in texts} == set(texts)


def wait_for_log(process, text):
    assert any(text in line for line in process.stderr)


def finish(process, events):
    process.terminate()
    *_, summary = events
    log = process.stderr.read()
    assert process.wait() == 0
    assert "VIOLATION" not in log
    return summary["backend"], log


def test_it_captions_while_a_child_builds_then_switches(stand_in, bundle, stream, tmp_path):
    stand_in.break_with("slow-build")
    (tmp_path / "s.toml").write_text("[narrator]\nrepeat_after_s = 0")
    with running(bundle, "--camera", stream.url, "--mute", "--config", tmp_path / "s.toml") as (process, events):
        hear(events, spoken("red"))
        wait_for_log(process, "Building engines")
        stream.colour = "green"
        hear(events, spoken("green"))
        stand_in.break_with()
        wait_for_log(process, "Captioning on TensorRT")
        stream.colour = "red"
        hear(events, spoken("red"))
        assert finish(process, events)[0] == "tensorrt"


def test_a_gpu_that_fails_in_use_is_announced_and_the_cpu_takes_over(stand_in, bundle, stream):
    EngineCache(open_bundle(bundle)).build()
    with running(bundle, "--camera", stream.url, "--mute") as (process, events):
        hear(events, spoken("red"))
        wait_for_log(process, "Captioning on TensorRT")
        stand_in.break_with("launch")
        stream.colour = "blue"
        hear(events, GPU_FAILED.text, spoken("blue"))
        backend, log = finish(process, events)
    assert backend == "cpu"
    assert "illegal memory access" in log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message", "is_repeated"),
    [("reverse-regions", "self-check", False), ("crash", "builder was killed", True)],
)
def test_a_failed_build_is_announced_and_repeated_at_the_next_start_only_if_it_was_killed(
    stand_in, bundle, stream, fault, message, is_repeated
):
    stand_in.break_with(fault)
    for builds in (True, is_repeated):
        with running(bundle, "--camera", stream.url, "--mute") as (process, events):
            hear(events, GPU_FAILED.text, spoken("red"))
            backend, log = finish(process, events)
        assert (backend, message in log, "Building engines" in log) == ("cpu", True, builds)


@pytest.mark.slow
def test_a_build_cut_short_by_a_stop_ends_and_is_not_a_failure(stand_in, bundle, stream):
    stand_in.break_with("slow-build")
    with running(bundle, "--camera", stream.url, "--mute") as (process, events):
        (builder,) = wait_for(lambda: children_running("backends", process.pid))
        hear(events, spoken("red"))
        finish(process, events)
    wait_for(lambda: not builder.is_running() or builder.status() == psutil.STATUS_ZOMBIE, 5)
    assert not EngineCache(open_bundle(bundle)).folder.exists()


@pytest.mark.slow
def test_damaged_tensorrt_graphs_still_leave_the_cpu(stand_in, bundle, stream, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    (copy / "tensorrt/reference.npz").write_bytes(b"")
    with running(copy, "--camera", stream.url, "--mute") as (process, events):
        hear(events, GPU_FAILED.text, spoken("red"))
        assert "reference.npz is truncated" in finish(process, events)[1]


@pytest.mark.slow
def test_a_tensorrt_that_aborts_as_it_loads_is_announced_and_never_interrupts_the_cpu(bundle, stream, tmp_path):
    (tmp_path / "tensorrt.py").write_text("import os; os.abort()")
    with running(bundle, "--camera", stream.url, "--mute", env={"PYTHONPATH": tmp_path}) as (process, events):
        hear(events, GPU_FAILED.text, spoken("red"))
        stream.colour = "blue"
        hear(events, spoken("blue"))
        assert "TensorRT crashes or hangs as it loads" in finish(process, events)[1]


@pytest.mark.slow
def test_a_tensorrt_that_keeps_killing_the_models_process_is_given_up(bundle, stream, tmp_path):
    (tmp_path / "tensorrt.py").write_text(
        "import os, sys\nif 'model_server' in str(sys.orig_argv): os.abort()\n"
        + (CHECKOUT / "tests/stand_in/tensorrt.py").read_text()
    )
    env = {"PYTHONPATH": f"{tmp_path}:{CHECKOUT / 'tests/stand_in'}", "STAND_IN_VERSION": "10.3.0"}
    with running(bundle, "--camera", stream.url, "--mute", env=env) as (process, events):
        assert any(event["text"] == GPU_FAILED.text for event in events)
        stream.colour = "blue"
        assert any(event["text"] == spoken("blue") for event in events)
        assert finish(process, events)[1].count("The model crashed") == 2
