from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.language.en.messages import GPU_FAILED
from edgecap_runtime.live.fallback import FallbackCaptioner
from edgecap_runtime.model.backends.tensorrt import gpu
from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.model.bundle import open_bundle
from edgecap_runtime.model.steering import WithoutRepeats, steered
from edgecap_runtime.model.vocabulary import MAX_CHARACTERS
from edgecap_runtime.settings import ModelSettings
from edgecap_runtime.system.storage import read_checksummed
from tests.helpers import CHECKOUT, COLOURS, describe, edgecap, json_lines, refusal, toy_photo, wait_for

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
                assert np.allclose(got.detections.maps, wanted.detections.maps, atol=2 * tolerance)
                assert got.sentence().words == wanted.sentence().words == got.text.split()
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


def traffic_of(stand_in, work):
    before = dict(stand_in.cuda.traffic)
    result = work()
    return result, {name: count - before[name] for name, count in stand_in.cuda.traffic.items()}


def test_the_host_waits_once_for_a_photo_and_once_for_a_search(stand_in, bundle, monkeypatch):
    build(bundle)
    with Captioner.load(bundle, backend="tensorrt") as captioner:
        monkeypatch.setattr(captioner._detector, "_head", None)  # the heads are the engine's
        monkeypatch.setattr(captioner.aligner, "_regions", None)
        view, looking = traffic_of(stand_in, lambda: captioner.look(FRAMES[0]))
        sentence, searching = traffic_of(stand_in, view.sentence)
        assert sentence.words == describe("red").split()
        assert (looking["waits"], searching["waits"]) == (1, 1)
        encoding = captioner._backend.encoding
        assert looking["bytes"] == view.pixels.nbytes + sum(each.nbytes for each in encoding.values())
        # Up go the bias, the groups and the first beam. Down come 16 steps of five tensors, each padded to 256 bytes.
        assert searching["bytes"] == 8 * len(captioner.model.vocabulary) + 96 + 16 * 5 * 256
        caption, captioning = traffic_of(stand_in, lambda: captioner.caption(FRAMES[1]))
        assert (caption.text, captioning["waits"]) == (describe("green"), 2)
        assert captioner.aligner.reranker(caption.features, [captioner._backend.encoding["alignment/regions.onnx:0"]])(
            [4]
        )
        assert looking["allocations"] == searching["allocations"] == captioning["allocations"] == 0

        earlier, _ = captioner.look(FRAMES[2]), captioner.look(FRAMES[3])
        sentence, resuming = traffic_of(stand_in, earlier.sentence)
        assert (sentence.words, resuming["waits"]) == (describe("blue").split(), 1)
        assert resuming["bytes"] - searching["bytes"] < view.pixels.nbytes  # the first state, and not the photo

        monkeypatch.setattr("edgecap_runtime.model.constraints._FLUENT_FROM", 0)  # so that all three searches are made
        monkeypatch.setattr(captioner.constraints, "_first_unsupported", lambda *_: 0)
        assert traffic_of(stand_in, lambda: captioner.look(FRAMES[0]).sentence())[1]["waits"] == 4


@pytest.mark.parametrize("width", [1, 3, 8])
def test_the_longest_search_takes_two_waits_and_rules_out_repeats_as_the_host_does(stand_in, bundle, width):
    backend, size = build(bundle).load(), len(open_bundle(bundle).model.vocabulary)
    random = np.random.default_rng(width)
    bias, groups = -random.integers(3, size=size).astype(np.float32), random.integers(5, size=size, dtype=np.int32)
    backend.encode(preprocess(FRAMES[0], 64))

    def search(stepper):
        steps = [stepper.step(width) for _ in range(MAX_CHARACTERS + 1)]
        backend.restart()
        return [(*step[:4], step.attention.tolist()) for step in steps]

    on_device, traffic = traffic_of(stand_in, lambda: search(steered(backend, bias, groups)))
    assert traffic["waits"] == 2
    assert on_device == search(WithoutRepeats(backend, bias, groups)) != search(steered(backend, bias))
    backend.close()


@pytest.mark.parametrize("stored", ["format-1", "format-2"])
def test_an_earlier_bundle_runs_with_its_heads_and_its_rule_on_the_host(stand_in, stored):
    bundle = CHECKOUT / "tests/fixtures" / stored / "bundle"
    build(bundle)
    with Captioner.load(bundle, backend="tensorrt") as captioner:
        caption, traffic = traffic_of(stand_in, lambda: captioner.caption(toy_photo("red", 77)))
        assert (caption.text, traffic["waits"]) == (describe("red"), 2)
        assert caption.sentence().words == caption.text.split()


@pytest.mark.parametrize("fails_first", ["look", "sentence"])
def test_a_view_from_a_gpu_that_has_failed_since_still_gives_its_sentence(stand_in, bundle, fails_first):
    build(bundle)
    said = []
    with FallbackCaptioner(open_bundle(bundle), ModelSettings(), said.append) as captioner:
        view = wait_for(lambda: captioner.look(FRAMES[0], lambda view: captioner.backend == "tensorrt" and view))
        stand_in.break_with("execute")
        if fails_first == "look":
            captioner.look(FRAMES[1], id)
        assert view.sentence().words == describe("red").split()
        assert (captioner.backend, said) == ("cpu", [GPU_FAILED])


def test_typing_follows_the_version_and_timings_are_kept(stand_in, bundle):
    flags = {"FP16", "PREFER_PRECISION_CONSTRAINTS"}
    with_flags = [(False, {*flags, "INT8"}, False), (False, flags, True)]
    typed = [(True, set(), False), (True, set(), True)]
    for version, expected in (("10.11.0", with_flags), ("10.12.0", typed), ("11.4.0", typed)):
        stand_in.use(version)
        build(bundle)
        assert stand_in.trt.history == expected
    stand_in.use("10.16.0")
    stand_in.break_with("strong-typing", "foreign-timings")
    build(bundle)
    assert stand_in.trt.history == [(strong, flags, False) for strong, flags, _ in with_flags]


@pytest.mark.parametrize(
    ("version", "faults", "mode"),
    [
        ("10.3.0", "wrong-flags", "fp32"),
        ("10.16.0", "wrong-typed", "flags"),
        ("10.16.0", "wrong-typed wrong-flags", "fp32"),
    ],
)
def test_wrong_engines_lead_to_the_next_mode_and_their_timings_are_dropped(stand_in, bundle, version, faults, mode):
    stand_in.use(version)
    build(bundle)
    stand_in.break_with(faults)
    engines = build(bundle)
    assert read_checksummed(engines.folder / "encoder.plan").split(b"\n")[1] == mode.encode()
    (timings,) = engines.folder.parent.glob("timings*")
    assert read_checksummed(timings) == b"timed;" * 2  # of the two engines that passed
    with Captioner.load(bundle, backend="tensorrt") as captioner:
        assert captioner.caption(FRAMES[0]).text == describe("red")


@pytest.mark.slow
def test_a_builder_that_crashes_leads_to_the_next_mode_too(stand_in, bundle):
    stand_in.use("10.16.0")
    stand_in.break_with("abort-typed wrong-flags")
    said = []
    with FallbackCaptioner(open_bundle(bundle), ModelSettings(), said.append) as captioner:
        wait_for(lambda: said or captioner._on_gpu, 120)
        assert (captioner.look(FRAMES[0], lambda _: captioner.backend), said) == ("tensorrt", [])


@pytest.mark.parametrize(
    ("fault", "message"),
    [("build-memory", "the GPU is out of memory.*\nError Code 2: OutOfMemory"), ("memory", "The GPU is out of memory")],
)
def test_only_the_third_lack_of_memory_is_remembered(stand_in, bundle, fault, message):
    stand_in.break_with(fault)
    engines = EngineCache(open_bundle(bundle))
    for is_remembered in (False, False, True):
        with pytest.raises(EdgecapError, match=message):
            engines.build()
        assert bool(engines.remembered_failure) == is_remembered
    stand_in.break_with()
    assert build(bundle).remembered_failure is None


def test_only_addresses_that_change_are_bound_again(stand_in, bundle, monkeypatch):
    build(bundle)
    bound = []
    bind = stand_in.trt.IExecutionContext.set_tensor_address
    with Captioner.load(bundle, backend="tensorrt") as captioner:
        monkeypatch.setattr(
            stand_in.trt.IExecutionContext,
            "set_tensor_address",
            lambda context, name, address: bound.append(name) or bind(context, name, address),
        )
        view = captioner.look(FRAMES[0])
        assert not bound
        assert view.sentence().words == describe("red").split()
    assert "hidden" in bound
    assert not {"regions", "keys", "penalties", "lane_mask", "groups", "log_probs"} & {*bound}


def test_tensorrt_for_rtx_is_a_runtime_too(stand_in, bundle, monkeypatch):
    stand_in.use_rtx()
    monkeypatch.setattr(stand_in.cuda.Device, "compute_capability", lambda _: (9, 0))
    with pytest.raises(EdgecapError, match=r"cannot run on .*sm_90"):
        build(bundle)
    assert not gpu.is_usable()
    monkeypatch.setattr(stand_in.cuda.Device, "compute_capability", lambda _: (7, 5))
    assert build(bundle).gpu.title == "TensorRT for RTX 1.7.1"
    assert stand_in.trt.history == [(True, set(), "SM75")] * 2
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
        ("old-driver", "driver fits this TensorRT"),
        ("execute", "could not run the encoder engine.\n.*launch failure"),
        ("launch", "illegal memory access"),
        ("reverse-regions", "self-check .region similarity"),
        ("reverse-log_probs", "self-check .word divergence"),
        ("reverse-end_scores", "self-check .beam score error"),
        ("reverse-next_words", "self-check .beam score error"),
        ("reverse-presence.onnx:0", "self-check .head error"),
        ("nan-presence.onnx:2", "self-check .head error nan"),
        ("reverse-alignment/regions.onnx:0", "self-check .head error"),
        ("reverse-next_spent", "self-check .the wrong words are ruled out"),
        ("nan-next_scores", "impossible numbers"),
    ],
)
def test_a_failed_build_explains_itself_tidies_up_and_leaves_no_engine(stand_in, bundle, fault, message):
    stand_in.break_with(fault)
    engines = EngineCache(open_bundle(bundle))
    with pytest.raises(EdgecapError, match=message) as failure:
        engines.build()
    assert "chatter" not in engines.remembered_failure == str(failure.value)
    assert not [*engines.folder.glob("*.plan"), *engines.folder.parent.glob("timings*")]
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
