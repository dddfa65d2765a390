"""The doctor's probes of native libraries. Each runs in a process of its own, since even an import can abort."""

import time
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError, NonFatalError
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.system.child import serve

if TYPE_CHECKING:
    from edgecap_runtime.scene.describe import Description

_TEST_WORD = "EXIT"
_TEST_REQUEST = "What colour is this?"


def onnxruntime_version() -> str:
    import onnxruntime

    return onnxruntime.__version__


def read_sign(threads: int | None) -> str:
    from edgecap_runtime.reading.ocr import TextReader

    sign = np.full((100, 320, 3), 255, np.uint8)
    cv2.putText(sign, _TEST_WORD, (20, 70), cv2.FONT_HERSHEY_SIMPLEX, 2, (0, 0, 0), 4)
    if (lines := TextReader(threads).read(sign)) != [_TEST_WORD]:
        raise EdgecapError(f"RapidOCR read {_TEST_WORD} as {lines}.", "Install edgecap again.")
    return "RapidOCR read a test word"


def hear_request(folders: dict[str, Path], threads: int | None) -> str:
    from edgecap_runtime.listening import sound
    from edgecap_runtime.listening.interpreter import Interpreter
    from edgecap_runtime.settings import SpeechSettings
    from edgecap_runtime.speech.voice import SAMPLE_RATE, Voice, as_floats, resampled

    with closing(Voice(SpeechSettings(rate=160))) as voice:
        spoken = as_floats(voice.render(_TEST_REQUEST))
    samples = resampled(spoken, SAMPLE_RATE, sound.SAMPLE_RATE)
    interpreter = Interpreter(threads)
    for name, folder in folders.items():
        interpreter.load(name, folder)
    started = time.monotonic()
    intent = interpreter.hear(sound.around(samples, (0, len(samples) / sound.SAMPLE_RATE)))
    if intent.action != "colour":
        raise EdgecapError(f"Whisper heard {_TEST_REQUEST!r} as {intent.text!r}.", "Install edgecap again.")
    return f"Whisper understood a test request in {1000 * (time.monotonic() - started):.0f} ms"


def time_caption(bundle: Bundle, threads: int | None) -> str:
    from edgecap_runtime.model.captioner import Captioner

    with Captioner.load(bundle, threads=threads) as captioner:
        return f"{min(captioner.caption(np.full((480, 640, 3), 128, np.uint8)).ms for _ in range(3)):.0f}"


def describe_view(bundle: Bundle, frame: Pixels, threads: int | None) -> "Description":
    from edgecap_runtime.model.captioner import Captioner
    from edgecap_runtime.scene.describe import describe

    with Captioner.load(bundle, threads=threads) as captioner:
        return describe(captioner.look(frame))


def load_engines(bundle: Bundle | None) -> str:
    from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache, NoEnginesError
    from edgecap_runtime.model.backends.tensorrt.gpu import Gpu

    device = Gpu()
    found = f"{device.title} on {device.name}"
    if not bundle or not bundle.model.tensorrt:
        raise NonFatalError(f"{found} has no graphs to run.", "Export with --target tensorrt.")
    engines = EngineCache(bundle)
    try:
        engines.load().close()
    except NoEnginesError as error:
        if failure := engines.remembered_failure:
            raise EdgecapError("The last build failed.", "`edgecap build` tries again.", failure) from None
        raise NonFatalError(*error.args) from None
    return f"{found}, and the engines pass their self-check"


if __name__ == "__main__":
    serve(lambda: nullcontext(lambda probe, *arguments: globals()[probe](*arguments)))
