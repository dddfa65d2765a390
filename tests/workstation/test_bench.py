import json
import runpy
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.evaluation.bench import live, worker, worker_process
from edgecap.evaluation.bench.baseline import check_comparable, regressions
from edgecap.evaluation.bench.benchmark import describe_data
from edgecap.evaluation.bench.results import Data, Estimate, Machine, Report, Result, Variant, read_report
from edgecap.evaluation.intervals import Scored
from edgecap.evaluation.scores import score
from edgecap_runtime import EdgecapError
from tests.helpers import CHECKOUT, edgecap, in_process, json_lines, refusal, write_toy_set


@pytest.mark.slow
def test_every_combination_is_scored_timed_tabled_and_drawn(checkpoint, world, tmp_path):
    variants = ["--backend", "cpu", "--backend", "pytorch", "--precision", "int8", "--precision", "fp32"]
    options = ["--beam", 1, "--threads", 1, "--data", world / "captions.csv", "--photos", 8, "--rounds", 2]
    result = edgecap("bench", "--model", checkpoint, *variants, *options, "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    report = read_report(tmp_path / "bench.json")
    int8, fp32, pytorch = report.results
    kinds = [(each.variant.backend, each.variant.precision) for each in report.results]
    assert kinds == [("cpu", "int8"), ("cpu", "fp32"), ("pytorch", "fp32")]
    assert report.data.photos == 8
    assert int8.size_mb < fp32.size_mb
    assert 20 < int8.peak_memory_mb < pytorch.peak_memory_mb / 1.5  # each is a process of its own
    for each in report.results:
        assert each.bleu_4.value == pytest.approx(100)
        assert f"| {each.cider} |" in result.stdout
        assert list(each.latency_ms) == ["total", "resize", "encoder", "decoder"]
        assert all(0 < stage.median <= stage.p95 <= each.latency_ms["total"].p95 for stage in each.latency_ms.values())
    assert cv2.imread(str(tmp_path / "bench.png")).std() > 10


def test_a_wearable_gets_timings_and_watts_with_no_workstation_library(bundle, tmp_path):
    rail = tmp_path / "class/hwmon/hwmon1"
    rail.mkdir(parents=True)
    for name, value in {"in1_label": "VDD_IN", "in1_input": 5000, "curr1_input": 1500}.items():
        (rail / name).write_text(f"{value}\n")
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, sys\n"
        "sys.modules.update(dict.fromkeys(['torch', 'onnx', 'matplotlib', 'pycocoevalcap']))\n"
        "from edgecap_runtime.system import board\n"
        "board.SYSFS = pathlib.Path(__file__).parent\n"
    )
    options = ["--threads", 1, "--rounds", 1, "--json", "-o", tmp_path / "out"]
    (report,) = json_lines(edgecap("bench", "--model", bundle, *options, env={"PYTHONPATH": tmp_path}))
    (result,) = report["results"]
    assert (result["watts"], result["cider"], report["data"]) == (7.5, None, None)
    assert json.loads((tmp_path / "out/bench.json").read_text()) == report


@pytest.mark.slow
def test_live_times_the_running_program_and_its_rest_on_a_still_scene(bundle, tmp_path, monkeypatch):
    for name, value in {"_SCENES": 4, "_SCENE_S": 1.0, "_SETTLING_S": 0.1, "_STILL_S": 0.5}.items():
        monkeypatch.setattr(live, name, value)
    captions = write_toy_set(tmp_path, per_colour=1)
    options = ["--data", captions, "--threads", 1, "--rounds", 1, "--live", "-o", tmp_path / "out"]
    result = in_process("bench", "--model", bundle, *options)
    assert result.returncode == 0, result.stderr
    (measured,) = read_report(tmp_path / "out/bench.json").results
    assert measured.live.utterances >= 2
    assert measured.live.first_sound_ms > measured.latency_ms["encoder"].median
    assert 0 < measured.live.still_cpu_percent < 100
    assert "First sound" in result.stdout


def test_variants_are_interleaved_on_the_same_photos_in_changing_order():
    class Recorder(str):
        def measure(self, photos):
            turns.append((self, tuple(photos)))

    turns = []
    worker.interleave([Recorder(name) for name in "abc"], range(7), rounds=6)
    rounds = [turns[start : start + 3] for start in range(0, 18, 3)]
    assert all(sorted(name for name, _ in each) == list("abc") and len({p for _, p in each}) == 1 for each in rounds)
    assert len({each[0][0] for each in rounds}) > 1


def test_bad_input_is_named(bundle, tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    (tmp_path / "a.csv").write_text("image,caption\na.png,a\nb.png,b")
    (tmp_path / "a.png").touch()
    (tmp_path / "b.png").touch()
    many = [part for threads in range(1, 34) for part in ("--threads", threads)]
    for options, message in (
        (["--baseline", tmp_path / "notes.json"], "is not a baseline"),
        (["--backend", "gpu"], "Choose from cpu"),
        (["--backend", "pytorch"], "PyTorch needs a checkpoint"),
        (["-o", bundle], "a folder of its own"),
        (many, "the limit is 32"),
        (["--data", tmp_path / "a.csv"], "a.png is empty"),
    ):
        assert message in refusal(in_process("bench", "--model", bundle, *options))


def made_up(cider=90.0, ratio=1.0, processor="one", model="a"):
    scores = {"cider": Estimate(cider, 0, 200), "bleu_4": Estimate(30, 0, 100)}
    result = Result(Variant(model, "cpu", "int8", 3, 2), {}, ratio, 0, 0, 0, **scores)
    return Report(1, Machine("", processor, ""), Data(8, "x"), [result])


@pytest.mark.parametrize(
    ("now", "problems"),
    [
        (made_up(cider=89.1, ratio=1.24), 0),
        (made_up(cider=99, ratio=0.3, model="renamed"), 0),
        (made_up(cider=88.9), 1),
        (made_up(cider=88.9, ratio=1.26), 2),
        (made_up(ratio=1.8, processor="another"), 0),
        (made_up(ratio=1.9, processor="another"), 1),
    ],
)
def test_tolerances(now, problems):
    assert len(list(regressions(made_up(), now, max_drop=1, max_slowdown=1.25))) == problems


def test_a_run_that_cannot_be_compared_does_not_pass():
    variant = made_up().results[0].variant
    others = [msgspec.structs.replace(variant, **change) for change in ({"beam": 1}, {"precision": "fp32"})]
    for now, data in ((variant, None), (variant, Data(8, "y")), *((other, Data(8, "x")) for other in others)):
        with pytest.raises(EdgecapError, match="Pass the same"):
            check_comparable(made_up(), [now], data)


def test_the_order_of_rows_does_not_make_other_data():
    photos = [CaptionedPhoto(name, Path(name), ("one", "two")) for name in "ab"]
    assert describe_data(photos) == describe_data(photos[::-1]) != describe_data(photos[:1])


def test_the_yardstick_is_what_its_script_writes():
    assert runpy.run_path(f"{CHECKOUT}/benchmarks/yardstick.py")["yardstick"]() == worker_process.YARDSTICK.read_bytes()


def test_estimates_are_the_official_scores_inside_their_intervals(quick_meteor):
    random, words = np.random.default_rng(0), ["red", "dog", "runs"]
    references = [[" ".join(random.choice(words, random.integers(5, 12))) for _ in range(3)] for _ in range(40)]
    captions = [" ".join(random.choice(words, random.integers(0, 9))) for _ in references]
    scored = Scored.of(captions, references)
    official = score({str(i): text for i, text in enumerate(captions)}, {str(i): r for i, r in enumerate(references)})
    for name, estimate in (("CIDEr", scored.cider()), ("Bleu_1", scored.bleu(1)), ("Bleu_4", scored.bleu(4))):
        assert estimate.low < estimate.value == pytest.approx(official[name], abs=1e-3)
        assert estimate.value < estimate.high


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_an_interval_is_two_standard_errors_wide_and_a_difference_is_paired(seed):
    table = np.random.default_rng(seed).random((200, 11))
    estimate = Scored(table).cider()
    assert (estimate.high - estimate.low) / 2 == pytest.approx(196 * table[:, 0].std() / 200**0.5, rel=0.15)
    assert msgspec.structs.astuple(Scored(table + 0.01).cider(minus=Scored(table))) == pytest.approx((1, 1, 1))
