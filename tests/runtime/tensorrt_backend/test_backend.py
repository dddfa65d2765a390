from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.model.backends.tensorrt import gpu
from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.model.bundle import open_bundle
from tests.helpers import COLOURS, describe, edgecap, json_lines, refusal, toy_photo

FRAMES = [toy_photo(colour, seed=5) for colour in COLOURS]


def build(bundle):
    engines = EngineCache(open_bundle(bundle))
    engines.build()
    return engines


def test_captions_equal_onnx_runtimes_at_any_width_and_from_any_thread(any_gpu, bundle):
    build(bundle)
    tolerance = 0.05 if any_gpu == "real" else 1e-6
    for beam in (1, 3, 8):
        expected = list(map(Captioner.load(bundle, beam=beam, backend="tensorrt-on-cpu").caption, FRAMES))
        with Captioner.load(bundle, beam=beam, backend="tensorrt") as captioner, ThreadPoolExecutor(2) as pool:
            for got, wanted, colour in zip(pool.map(captioner.caption, FRAMES), expected, COLOURS, strict=True):
                assert got.text == wanted.text == describe(colour)
                assert got.confidence == pytest.approx(wanted.confidence, abs=tolerance)
                assert np.allclose(got.attention, wanted.attention, atol=2 * tolerance)
    with pytest.raises(EdgecapError, match="closed"):
        captioner.caption(FRAMES[0])


def test_the_command_builds_once_and_mends_an_engine_cut_in_half(any_gpu, bundle):
    def builds():
        result = edgecap("build", bundle, "--json", timeout=3600)
        assert json_lines(result)[0]["parity"]["photos"] == 5
        assert "VIOLATION" not in result.stderr
        return "Building engines" in result.stderr

    assert [builds(), builds()] == [True, False]
    plan = EngineCache(open_bundle(bundle)).folder / "encoder.plan"
    plan.write_bytes(plan.read_bytes()[: plan.stat().st_size // 2])
    with pytest.raises(EdgecapError, match="are damaged"):
        Captioner.load(bundle, backend="tensorrt")
    assert builds()


def test_a_step_moves_under_a_kilobyte_and_allocates_nothing(stand_in, bundle):
    backend, traffic = build(bundle).load(), stand_in.cuda.traffic
    allocations = traffic["allocations"]
    backend.encode(preprocess(FRAMES[0], 64))
    for _ in range(3):
        before = traffic["bytes"]
        backend.step(8)
        more_attention = 8 * (49 - 4) * 2  # the shipped model has 49 regions, not the toy's 4
        assert 0 < traffic["bytes"] - before < 1000 - more_attention
    assert traffic["allocations"] == allocations
    backend.close()


def test_typing_follows_the_version_and_timings_are_kept(stand_in, bundle):
    with_flags = [
        (False, {"TF32", "FP16", "INT8"}, False),
        (False, {"TF32", "FP16", "PREFER_PRECISION_CONSTRAINTS"}, True),
    ]
    typed = [(True, {"TF32"}, False), (True, {"TF32"}, True)]
    for version, expected in (("10.11.0", with_flags), ("10.12.0", typed), ("11.4.0", typed)):
        stand_in.use(version)
        build(bundle)
        assert stand_in.trt.history == expected
    stand_in.use("10.16.0")
    stand_in.break_with("strong-typing", "foreign-timings")
    build(bundle)
    assert stand_in.trt.history == [(strong, flags, False) for strong, flags, _ in with_flags]


def test_tensorrt_for_rtx_is_a_runtime_too(stand_in, bundle, monkeypatch):
    stand_in.use_rtx()
    monkeypatch.setattr(stand_in.cuda.Device, "compute_capability", lambda _: (9, 0))
    with pytest.raises(EdgecapError, match=r"cannot run on .*sm_90"):
        build(bundle)
    assert not gpu.is_usable()
    monkeypatch.setattr(stand_in.cuda.Device, "compute_capability", lambda _: (7, 5))
    assert build(bundle).gpu.title == "TensorRT for RTX 1.7.1"
    assert stand_in.trt.history == [(True, {"TF32"}, "SM75")] * 2
    with Captioner.load(bundle, backend="tensorrt") as captioner:
        assert captioner.caption(FRAMES[0]).text == describe("red")


@pytest.mark.parametrize(
    ("modules", "expected"),
    [({"tensorrt"}, True), ({gpu.RTX, "pycuda"}, True), ({gpu.RTX}, False), ({"pycuda"}, False)],
)
def test_tensorrt_for_rtx_alone_is_no_sign_of_a_gpu(monkeypatch, modules, expected):
    monkeypatch.setattr(gpu, "has_module", modules.__contains__)
    assert gpu.is_installed() == expected


def test_engines_from_another_version_or_gpu_are_not_used(stand_in, bundle):
    old = build(bundle)
    stand_in.break_with("other-gpu")
    with pytest.raises(EdgecapError, match="not built"):
        Captioner.load(bundle, backend="tensorrt")
    stand_in.use("11.4.0")
    old.folder.rename(EngineCache(open_bundle(bundle)).folder)
    with pytest.raises(EdgecapError, match="Version tag does not match"):
        Captioner.load(bundle, backend="tensorrt")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("parse", r"could not parse .*encoder.onnx.\nNode Conv_7 \(Conv\): Assertion failed"),
        ("build-memory", "the GPU is out of memory.*\nError Code 2: OutOfMemory"),
        ("memory", "The GPU is out of memory"),
        ("old-driver", "driver fits this TensorRT"),
        ("execute", "could not run the encoder engine.\n.*launch failure"),
        ("launch", "illegal memory access"),
        ("reverse-regions", "self-check .region similarity"),
        ("reverse-log_probs", "self-check .word divergence"),
        ("reverse-end_scores", "self-check .beam score error"),
        ("reverse-next_words", "self-check .beam score error"),
        ("nan-next_scores", "impossible numbers"),
    ],
)
def test_a_failed_build_explains_itself_tidies_up_and_leaves_no_engine(stand_in, bundle, fault, message):
    stand_in.break_with(fault)
    engines = EngineCache(open_bundle(bundle))
    with pytest.raises(EdgecapError, match=message) as failure:
        engines.build()
    assert "chatter" not in engines.remembered_failure == str(failure.value)
    assert not list(engines.folder.glob("*.plan"))
    stand_in.break_with()
    assert build(bundle).remembered_failure is None


@pytest.mark.parametrize(
    ("version", "fault", "message"),
    [
        ("8.6.2", "", "TensorRT 8.6.2 is not supported"),
        ("10.0.1", "", "Use 10.3 to 11.x"),
        ("12.0.0", "", "Use 10.3 to 11.x"),
        ("10.3.0", "no-driver", "CUDA finds no GPU"),
    ],
)
def test_build_names_what_the_machine_lacks(stand_in, bundle, version, fault, message):
    stand_in.use(version)
    stand_in.break_with(fault)
    assert message in refusal(edgecap("build", bundle))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise ModuleNotFoundError(name='tensorrt')", "The package tensorrt is not installed"),
        ("raise ImportError('libcuda.so.1: cannot open shared object file')", "libcuda.so.1"),
    ],
)
def test_build_without_the_libraries(bundle, tmp_path, source, message):
    (tmp_path / "tensorrt.py").write_text(source)
    assert message in refusal(edgecap("build", bundle, env={"PYTHONPATH": tmp_path}))
