"""The view's quality, the evidence, and how it steers the raw caption."""

import cv2
import numpy as np
import pytest

from edgecap_runtime import read_photo
from edgecap_runtime.camera.capture import Frame
from edgecap_runtime.camera.frame_filter import MotionGate, assess
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.model.backends.onnxruntime import OnnxRuntimeBackend, TensorRtGraphsOnCpu
from edgecap_runtime.model.beam_search import beam_search
from edgecap_runtime.model.bundle import open_bundle
from edgecap_runtime.model.heads.presence import PresenceDetector, side_of_map
from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.model.vocabulary import SPECIAL_TOKENS, Vocabulary
from tests.helpers import CHECKOUT, noisy, sign, toy_photo
from tests.views import LEXICON, detections, on_columns

CAT = preprocess(read_photo(CHECKOUT / "export/edgecap_export/samples/cat.jpg"), 224)


def test_a_side_needs_one_clear_place():
    columns = [(0, 1), (3,), (5, 6), (1, 2, 3), (0, 6), range(7)]
    assert [side_of_map(on_columns(*each)) for each in columns] == ["left", "ahead", "right", None, None, None]
    assert side_of_map(on_columns(0) / 4) is None


def test_only_words_with_nothing_behind_them_are_steered():
    vocabulary = Vocabulary([*SPECIAL_TOKENS, "a", "hot", "dog", "man", "kitchen"])
    evidence = detections({PERSON: 0.05, "a hot dog": 0.9, "a kitchen": 0.4})
    bias = PresenceDetector(None, LEXICON, vocabulary, len(LEXICON.things), evidence.coverage).logit_bias(evidence)
    assert bias[6] < bias[7] < 0 == np.abs(bias[:6]).max()


@pytest.mark.parametrize(("runner", "folder"), [(OnnxRuntimeBackend, "."), (TensorRtGraphsOnCpu, "tensorrt")])
def test_a_penalty_turns_the_search_and_lasts_for_one_caption(bundle, runner, folder):
    backend = runner(bundle / folder / "encoder.onnx", bundle / folder / "decoder_step.onnx")
    vocabulary = Vocabulary(open_bundle(bundle).model.vocabulary)
    for steered in (True, False):
        backend.encode(preprocess(toy_photo("red"), 64))
        if steered:
            backend.set_logit_bias(np.array([-30.0 * (word == "red") for word in vocabulary.words], np.float32))
        assert ("red" in vocabulary.decode(beam_search(backend, vocabulary).words).split()) != steered


@pytest.mark.parametrize(
    ("pixels", "flaw"),
    [
        (CAT, None),
        (CAT * 0.4, None),
        (cv2.GaussianBlur(CAT, (0, 0), 1), None),
        (sign("EXIT") * 1.2, None),
        (CAT * 0.05, "dark"),
        (CAT * 3.0 + 190, "bright"),
        (np.full_like(CAT, 120), "covered"),
        (cv2.GaussianBlur(CAT, (0, 0), 20) * (0.2, 0.2, 1), "covered"),
        (cv2.GaussianBlur(CAT, (0, 0), 6), "blurred"),
        (cv2.blur(CAT, (25, 1)), "blurred"),
    ],
)
def test_unusable_views_are_told_apart_through_sensor_noise(pixels, flaw):
    assert assess(noisy(pixels)).flaw == flaw


def test_the_model_rests_while_nothing_changes_and_gets_the_sharpest_frame_when_it_does():
    shown = []
    gate = MotionGate(lambda pixels: shown.append(pixels) or len(shown))
    results = [gate.update([Frame(n, n, noisy(CAT))], n, 0.2) for n in range(20)]
    assert results == [(1, n, n, n > 0) for n in range(20)]
    visited = CAT.copy()
    visited[100:130, 100:112] = 0
    shaken = cv2.blur(visited, (7, 1))
    frames = [Frame(20, 19.5, CAT), Frame(21, 19.95, visited), Frame(22, 20, shaken)]
    assert gate.update(frames, 20, interval_s=30) is None
    assert gate.update(frames, 20, 0.2) == (2, 22, 19.95, False)
    assert shown[1] is visited
