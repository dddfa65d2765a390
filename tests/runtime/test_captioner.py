import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend
from edgecap_runtime.model.heads.windows import Window
from tests.helpers import COLOURS, call, describe, toy_photo


@pytest.fixture(scope="module")
def captioner(bundle):
    return Captioner.load(str(bundle))


@pytest.mark.parametrize("colour", COLOURS)
def test_it_describes_new_photos(captioner, colour):
    caption = captioner.caption(toy_photo(colour, seed=99, size=(480, 640)))
    assert caption.text == describe(colour)
    assert 0.5 < caption.confidence <= 1
    assert caption.attention.shape == (7, 4)
    assert np.allclose(caption.attention.sum(axis=1), 1, atol=1e-5)


def test_a_photo_always_gets_the_same_caption_whatever_ran_before_or_beside_it(captioner, bundle):
    frames = [toy_photo(colour) for colour in COLOURS]
    expected = [Captioner.load(bundle, threads=1).caption(frame) for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(captioner.caption, frames * 10)) == expected * 10


def test_threads_run_side_by_side_on_the_same_sessions_and_get_what_they_would_alone(bundle, monkeypatch):
    captioner, frames = Captioner.load(bundle, threads=1), [toy_photo(colour) for colour in COLOURS]

    def results(frame):
        caption = captioner.caption(frame)
        return caption, caption.attention.tolist(), caption.features.tolist(), caption.sentence()

    alone, step, together, used = list(map(results, frames)), OnnxRuntimeBackend.step, threading.Barrier(4), set()

    def step_together(backend, width):
        if backend not in used:
            used.add(backend)
            together.wait(timeout=20)  # broken if they take turns
        return step(backend, width)

    monkeypatch.setattr(OnnxRuntimeBackend, "step", step_together)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(results, frames * 10)) == alone * 10
    assert len(used) == 4
    assert len({(backend._encoder, backend._decoder_step) for backend in used}) == 1


def test_a_sentence_can_be_asked_for_later_and_elsewhere_without_the_encoder(captioner, monkeypatch):
    views = [captioner.look(toy_photo(colour)) for colour in COLOURS]
    monkeypatch.delattr(OnnxRuntimeBackend, "encode")
    with ThreadPoolExecutor(2) as pool:
        sentences = list(pool.map(lambda view: view.sentence(), views))
    assert [" ".join(each.words) for each in sentences] == list(map(describe, COLOURS))
    assert views[0].sentence() is sentences[0]
    assert np.array_equal(views[0].pixels, preprocess(toy_photo("red"), 64))


def test_one_name_is_looked_up_as_in_the_whole_table(captioner):
    detections = captioner.look(toy_photo("red")).detections
    for name in [*detections.probabilities, "no such thing"]:
        assert detections.probability(name) == detections.probabilities.get(name, 0)
        assert detections.share(name) == detections.as_subject.get(name, 0)


def test_greyscale_and_strided_frames_work(captioner):
    grey = toy_photo("red")[::-1, :, 2]
    assert captioner.caption(grey) == captioner.caption(np.dstack([grey] * 3))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (np.zeros((9, 9, 3), np.float32), "uint8 array, got float32"),
        (None, "got NoneType"),
        (np.zeros((3, 9, 9), np.uint8), r"got \(3, 9, 9\)"),
        (np.zeros((0, 9, 3), np.uint8), r"got \(0, 9, 3\)"),
    ],
)
def test_other_arrays_are_refused(captioner, frame, message):
    with pytest.raises(ValueError, match=message):
        captioner.caption(frame)


def test_a_program_that_captions_leaves_no_telemetry_behind(bundle, tmp_path):
    program = "import sys, edgecap_runtime; edgecap_runtime.Captioner.load(sys.argv[1])"
    # Not this process's environment, in which it is off already.
    env = {"HOME": str(tmp_path), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    call(sys.executable, "-c", program, bundle, env=env, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_beam_has_limits(bundle):
    assert Captioner.load(bundle, beam=8).caption(toy_photo("red")).text == describe("red")
    with pytest.raises(EdgecapError, match="from 1 to 8"):
        Captioner.load(bundle, beam=0)


def test_no_thread_spins_between_frames(bundle):
    captioner = Captioner.load(bundle, threads=2)
    spent = 0.0
    for _ in range(10):
        captioner.caption(toy_photo("red"))
        started = time.process_time()
        time.sleep(0.03)
        spent += time.process_time() - started
    assert spent < 0.2 * 10 * 0.03  # of the time between frames


def test_a_closer_look_sees_what_its_window_of_the_frame_holds(captioner):
    frame = np.hstack([toy_photo(colour, size=(480, 640)) for colour in COLOURS])
    for index, colour in enumerate(COLOURS):
        window = Window(index / len(COLOURS), 0, (index + 1) / len(COLOURS), 1)
        closer = captioner.look(frame).closer(window)
        assert np.array_equal(closer.features, captioner.look(toy_photo(colour, size=(480, 640))).features)
