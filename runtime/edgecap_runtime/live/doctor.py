"""Tries each thing that `edgecap run` needs. Hardware is really used: a frame is read and a sentence is spoken."""

import importlib.metadata
import platform
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import cv2
import msgspec
import numpy as np
import onnxruntime

from edgecap_runtime import messages
from edgecap_runtime.camera.capture import Capture
from edgecap_runtime.camera.sources import NO_GSTREAMER, Camera, has_gstreamer
from edgecap_runtime.controls.gpio import Gpio
from edgecap_runtime.controls.keys import NO_DEVICE, Keys
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends.tensorrt import gpu
from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache, NoEnginesError
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.scene.ocr import TextReader
from edgecap_runtime.settings import Settings, load_settings
from edgecap_runtime.speech.outputs import SoundCard
from edgecap_runtime.speech.voice import Voice
from edgecap_runtime.system import board

_TEST_WORD = "EXIT"


@dataclass(frozen=True)
class CheckResult:
    check: str
    status: Literal["ok", "warn", "fail"]  # a warning does not stop captions
    detail: str
    cure: str | None = None


class _NonFatalError(EdgecapError):
    """Worth knowing, but the wearer would still hear captions."""


class Doctor:
    def __init__(
        self, config: Path | None, options: dict[str, Any], find_bundle: Callable[[str | None], Bundle]
    ) -> None:
        self._config, self._options, self._find_bundle = config, options, find_bundle
        self._settings = Settings()
        self._bundle: Bundle | None = None

    def run_checks(self) -> Iterator[CheckResult]:
        checks: dict[str, Callable[[], str]] = {
            "board": self._board,
            "power": self._power,
            "libraries": self._libraries,
            "settings": self._read_settings,
            "gstreamer": self._gstreamer,
            "camera": self._camera,
            "speech": self._speech,
            "buttons": self._buttons,
            "reading": self._reading,
            "java": self._java,
            "bundle": self._open_bundle,
            "tensorrt": self._tensorrt,
        }
        for name, check in checks.items():
            try:
                yield CheckResult(name, "ok", check())
            except EdgecapError as error:
                status: Literal["warn", "fail"] = "warn" if isinstance(error, _NonFatalError) else "fail"
                fix = error.fix or "Correct that, and run this again."
                yield CheckResult(name, status, error.cause, f"{fix}\n{error.details}".rstrip())
            except OSError as error:
                yield CheckResult(name, "fail", f"{error}.", "Check that this user may read and write there.")

    def _board(self) -> str:
        celsius = board.hottest_celsius()
        return f"{board.board_name() or 'unnamed'}, {platform.machine()}" + (f", {celsius:.0f} C" if celsius else "")

    def _power(self) -> str:
        percent = board.battery_percent()
        return f"mode {board.power_mode() or 'not reported'}" + ("" if percent is None else f", battery {percent}%")

    def _libraries(self) -> str:
        versions = {
            "edgecap": importlib.metadata.version("edgecap"),
            "Python": platform.python_version(),
            "NumPy": np.__version__,
            "OpenCV": cv2.__version__,
            "onnxruntime": onnxruntime.__version__,
            "pyttsx3": importlib.metadata.version("pyttsx3"),
        }
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    def _read_settings(self) -> str:
        self._settings = load_settings(self._config, self._options)
        return str(self._config or "the defaults")

    def _gstreamer(self) -> str:
        if not has_gstreamer():
            raise _NonFatalError(f"{NO_GSTREAMER[0]} Only CSI cameras need it.", NO_GSTREAMER[1])
        return "OpenCV has it"

    def _camera(self) -> str:
        with Capture(Camera(msgspec.structs.replace(self._settings.camera, wait=False))) as capture:
            while not capture.finished and not capture.newest:
                capture.frame_after(0)
        assert capture.newest
        return "a frame of {1} x {0}".format(*capture.newest.pixels.shape)

    def _speech(self) -> str:
        speech = self._settings.speech
        with closing(Voice(speech)) as voice:
            SoundCard(speech.device).play(voice.render(messages.SPEECH_TEST), threading.Event())
        return (
            f'played "{messages.SPEECH_TEST}" on {speech.device}. If you heard nothing, raise the volume in alsamixer.'
        )

    def _buttons(self) -> str:
        controls, found = self._settings.controls, []
        if controls.keys:
            with closing(Keys(controls.keys, lambda _: None)) as keys:
                found += keys.scan()
            if not found:
                raise EdgecapError(*NO_DEVICE)
        if controls.gpio:
            Gpio(controls.gpio, lambda _: None).close()
        return ", ".join([*found, *controls.gpio]) or "none in the settings"

    def _reading(self) -> str:
        sign = np.full((100, 320, 3), 255, np.uint8)
        cv2.putText(sign, _TEST_WORD, (20, 70), cv2.FONT_HERSHEY_SIMPLEX, 2, (0, 0, 0), 4)
        if (lines := TextReader(self._settings.model.threads).read(sign)) != [_TEST_WORD]:
            raise EdgecapError(f"RapidOCR read {_TEST_WORD} as {lines}.", "Install edgecap again.")
        return "RapidOCR read a test word"

    def _java(self) -> str:
        if path := shutil.which("java"):
            return path
        raise _NonFatalError("Java is missing, which only `eval` and `score` need.", "Install default-jre-headless.")

    def _open_bundle(self) -> str:
        bundle = self._bundle = self._find_bundle(self._settings.model.bundle)
        with Captioner.load(bundle, threads=self._settings.model.threads) as captioner:
            ms = min(captioner.caption(np.full((480, 640, 3), 128, np.uint8)).ms for _ in range(3))
        return f"{bundle.model.name} in {bundle.model.precision}, {ms:.0f} ms a caption on the CPU, at {bundle.folder}"

    def _tensorrt(self) -> str:
        if not gpu.is_installed() and "Jetson" not in board.board_name():
            return "not installed, so the CPU is used"
        device = gpu.Gpu()
        found = f"TensorRT {device.trt.__version__} on {device.name}"
        if not self._bundle or not self._bundle.model.tensorrt:
            raise _NonFatalError(f"{found} has no graphs to run.", "Export with --target tensorrt.")
        engines = EngineCache(self._bundle)
        try:
            engines.load().close()
        except NoEnginesError as error:
            if failure := engines.remembered_failure:
                raise EdgecapError("The last build failed.", "`edgecap build` tries again.", failure) from None
            raise _NonFatalError(*error.args) from None
        return f"{found}, and the engines pass their self-check"
