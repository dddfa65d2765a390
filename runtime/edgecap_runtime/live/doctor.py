"""Tries each thing that `edgecap run` needs. Hardware is really used: a frame is read and a sentence is spoken."""

import importlib.metadata
import platform
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import cv2
import msgspec
import numpy as np

from edgecap_runtime.camera.addresses import NO_GSTREAMER, has_gstreamer
from edgecap_runtime.camera.aiming import write_aiming_photo
from edgecap_runtime.camera.capture import Capture, centre_crop
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.camera.recorder import check_not_the_source
from edgecap_runtime.camera.sources import Camera, rotate
from edgecap_runtime.controls.gpio import Gpio
from edgecap_runtime.controls.keys import NO_DEVICE, Keys
from edgecap_runtime.errors import EdgecapError, NonFatalError
from edgecap_runtime.language.en import messages
from edgecap_runtime.listening import MATCHER, RECOGNISER
from edgecap_runtime.listening.microphone import Microphone
from edgecap_runtime.listening.sound import SAMPLE_RATE
from edgecap_runtime.model.backends.tensorrt import gpu
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.settings import Settings, load_settings
from edgecap_runtime.speech import FindSpeechModel
from edgecap_runtime.speech.natural_voice import NaturalVoice, VoiceFailedError
from edgecap_runtime.speech.outputs import SoundCard
from edgecap_runtime.speech.voice import Voice, at_volume
from edgecap_runtime.system import board
from edgecap_runtime.system.child import Child, ChildFailedError

_PROBE_DEADLINE_S = 120.0
_MICROPHONE_S = 0.5
_SETTLING_S = 1.5  # a camera's first frames come before it has found its exposure and its focus


@dataclass(frozen=True)
class CheckResult:
    check: str
    status: Literal["ok", "warn", "fail"]  # a warning does not stop captions
    detail: str
    cure: str | None = None


class Doctor:
    def __init__(
        self,
        config: Path | None,
        options: dict[str, Any],
        find_bundle: Callable[[str | None], Bundle],
        find_speech_model: FindSpeechModel,
        photo: Path | None = None,
    ) -> None:
        """The camera's picture is saved only if `photo` names a file."""
        self._config = config
        self._options = options
        self._find_bundle = find_bundle
        self._find_speech_model = find_speech_model
        self._photo = photo
        self._frame: Pixels | None = None  # as the model would get it
        self.settings = Settings()
        self.bundle: Bundle | None = None
        self._checks: dict[str, Callable[[], str]] = {
            "board": self._board,
            "power": self._power,
            "libraries": self._libraries,
            "settings": self._read_settings,
            "gstreamer": self._gstreamer,
            "camera": self._camera,
            "microphone": self._microphone,
            "speech": self._speech,
            "voice": self._voice,
            "listening": self._listening,
            "buttons": self._buttons,
            "reading": lambda: _in_child("The text reader", "read_sign", self.settings.model.threads),
            "java": self._java,
            "bundle": self._open_bundle,
            "aim": self._aim,
            "tensorrt": self._tensorrt,
        }

    def run_checks(self) -> Iterator[CheckResult]:
        return map(self.check, self._checks)

    def check(self, name: str) -> CheckResult:
        try:
            return CheckResult(name, "ok", self._checks[name]())
        except EdgecapError as error:
            status: Literal["warn", "fail"] = "warn" if isinstance(error, NonFatalError) else "fail"
            fix = error.fix or "Correct that, and run this again."
            return CheckResult(name, status, error.cause, f"{fix}\n{error.details}".rstrip())
        except OSError as error:
            return CheckResult(name, "fail", f"{error}.", "Check that this user may read and write there.")

    def _board(self) -> str:
        celsius = board.hottest_celsius()
        return f"{board.board_name() or 'unnamed'}, {platform.machine()}" + (f", {celsius:.0f} C" if celsius else "")

    def _power(self) -> str:
        mode = f"mode {board.power_mode() or 'not reported'}"
        battery = board.battery()
        return f"{mode}, battery {battery.percent}%" if battery else mode

    def _libraries(self) -> str:
        versions = {
            "edgecap": importlib.metadata.version("edgecap"),
            "Python": platform.python_version(),
            "NumPy": np.__version__,
            "OpenCV": cv2.__version__,
            "onnxruntime": _in_child("ONNX Runtime", "onnxruntime_version"),
            "pyttsx3": importlib.metadata.version("pyttsx3"),
        }
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    def _read_settings(self) -> str:
        with suppress(EdgecapError):  # so that the options hold for the other checks, if only the file is wrong
            self.settings = load_settings(None, self._options)
        self.settings = load_settings(self._config, self._options)
        return str(self._config or "the defaults")

    def _gstreamer(self) -> str:
        if not has_gstreamer():
            raise NonFatalError(f"{NO_GSTREAMER[0]} Only CSI cameras need it.", NO_GSTREAMER[1])
        return "OpenCV has it"

    def _camera(self) -> str:
        camera = msgspec.structs.replace(self.settings.camera, wait=False)
        with Capture(Camera(camera)) as capture:
            while not capture.finished and not capture.newest:
                capture.frame_after(0)
            time.sleep(_SETTLING_S)
        assert capture.newest
        whole = capture.newest.pixels
        kept = centre_crop(whole, camera.crop)
        self._frame = rotate(kept, camera.rotation)
        found = "a frame of {1} x {0}".format(*kept.shape)
        if not self._photo:
            return found
        check_not_the_source(self._photo, None, camera)
        write_aiming_photo(self._photo, whole, camera)
        return f"{found}, saved as {self._photo}"

    def _aim(self) -> str:
        """What is in view is only spoken, since a check's detail may be sent to strangers."""
        if self._frame is None:
            self._try_to_say(messages.NO_CAMERA.text)
        if self._frame is None or self.bundle is None:
            raise NonFatalError("It needs a picture and a bundle.", "See those checks.")
        arguments = (self.bundle, self._frame, self.settings.model.threads)
        description = _in_child("The model", "describe_view", *arguments)
        advice = description.spoken if description.flaw else messages.aim_advice(description.spoken)
        was_spoken = self._try_to_say(advice)
        if description.flaw:
            raise NonFatalError(advice, "Then run this again. --photo FILE saves the picture.")
        if not was_spoken:
            raise NonFatalError("What is in view could not be spoken.", "Mend the speech, or use --photo FILE.")
        return (
            "the picture is sharp and lit. Check that what was spoken is in front of the wearer, "
            "and with --photo FILE that it is upright and whole"
        )

    def _try_to_say(self, text: str) -> bool:
        try:
            with closing(Voice(self.settings.speech)) as voice:
                self._play(voice.render(text))
        except EdgecapError:  # the speech check has told why
            return False
        return True

    def _speech(self) -> str:
        speech = self.settings.speech
        with closing(Voice(speech)) as voice:
            self._play(voice.render(messages.SPEECH_TEST))
        return (
            f'played "{messages.SPEECH_TEST}" on {speech.device}. '
            "If you heard nothing, raise speech.mixer_percent, or the volume in alsamixer."
        )

    def _play(self, samples: bytes) -> None:
        SoundCard(self.settings.speech).play(samples, threading.Event())

    def _voice(self) -> str:
        speech = self.settings.speech
        threads = self.settings.model.threads
        if not speech.is_natural:
            return f"espeak-ng's {speech.voice}"
        try:
            with closing(NaturalVoice(speech, threads, self._find_speech_model, may_download=False)) as voice:
                self._play(at_volume(b"".join(voice.pieces(messages.SPEECH_TEST)), speech.volume))
        except VoiceFailedError as error:  # the standard voice would speak
            raise NonFatalError(*error.args) from None
        return f"played it again in Piper's {speech.voice}"

    def _microphone(self) -> str:
        with closing(Microphone(self.settings.speech)) as microphone:
            while len(samples := microphone.samples) < _MICROPHONE_S * SAMPLE_RATE:
                microphone.read()
        if not samples.std():
            raise NonFatalError(f"The microphone {microphone.name!r} gives only silence.", "Unmute it in alsamixer.")
        return f"{microphone.name}, at {20 * np.log10(samples.std()):.0f} dB of full scale"

    def _listening(self) -> str:
        folders = {name: self._find_speech_model(name, may_download=False) for name in (MATCHER, RECOGNISER)}
        return _in_child("Speech recognition", "hear_request", folders, self.settings.model.threads)

    def _buttons(self) -> str:
        controls = self.settings.controls
        found = []
        lack = None
        if controls.keys:
            with closing(Keys(controls.keys, lambda _: None)) as keys:
                found = keys.scan()
                lack = keys.missing_keys()
            if not found:
                raise EdgecapError(*NO_DEVICE)
        if controls.gpio:
            Gpio(controls.gpio, lambda _: None).close()
        if lack:
            raise lack
        return ", ".join([*found, *controls.gpio]) or "none in the settings"

    def _java(self) -> str:
        if path := shutil.which("java"):
            return path
        raise NonFatalError("Java is missing, which only `eval` and `score` need.", "Install default-jre-headless.")

    def _open_bundle(self) -> str:
        found = self._find_bundle(self.settings.model.bundle)
        bundle = self.bundle = replace(found, folder=found.folder.absolute())
        ms = _in_child("The model", "time_caption", bundle, self.settings.model.threads)
        return f"{bundle.model.name} in {bundle.model.precision}, {ms} ms a caption on the CPU, at {found.folder}"

    def _tensorrt(self) -> str:
        if not gpu.is_installed() and "Jetson" not in board.board_name():
            return "not installed, so the CPU is used"
        return _in_child("TensorRT", "load_engines", self.bundle)


def _in_child(name: str, probe: str, *arguments: object) -> Any:
    """Calls a function of doctor_process.py."""
    with closing(Child(name, "edgecap_runtime.live.doctor_process")) as child:
        try:
            return child.ask(_PROBE_DEADLINE_S, probe, *arguments)
        except ChildFailedError as error:
            crash = EdgecapError(error.cause, "Install its library again, and check that memory is free.")
            raise (crash if name == "TensorRT" else board.explain_crash(crash)) from None
