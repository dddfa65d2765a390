"""The microphone, through arecord. Its sound goes through a pipe, and is never stored."""

import logging
import os
import select
import subprocess

from edgecap_runtime.errors import EdgecapError, NonFatalError
from edgecap_runtime.listening.sound import SAMPLE_RATE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech.mixer import set_level
from edgecap_runtime.speech.outputs import usb_device
from edgecap_runtime.speech.voice import as_floats

_log = logging.getLogger(__name__)
_PERIOD_US = 20_000
_BUFFER_US = 500_000
_MOST_BYTES = SAMPLE_RATE // 10 * 2  # at a time
_STALLED_S = 2.0


class NoMicrophoneError(NonFatalError):
    """It is missing, busy or unplugged."""


class Microphone:
    """It is open from here until `close`."""

    def __init__(self, settings: SpeechSettings) -> None:
        self.name = settings.microphone or settings.device
        device = usb_device("c") if self.name == "usb" else self.name
        if not device:
            raise self._failure("no USB microphone is plugged in")
        command = ["arecord", "-q", f"--device={device}", "-traw", "-fS16_LE", f"-r{SAMPLE_RATE}", "-c1"]
        command += [f"--period-time={_PERIOD_US}", f"--buffer-time={_BUFFER_US}"]
        pipe = subprocess.PIPE
        try:
            self._recorder = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
            )
        except FileNotFoundError:
            raise NoMicrophoneError("arecord is not installed.", "Install it: sudo apt install alsa-utils") from None
        self._sound = b""
        # Each time, since a card that is plugged in again has forgotten it, and while arecord is still starting.
        if error := set_level(device, "capture", settings.microphone_percent):
            _log.warning("The microphone's level could not be set (%s). Set it with alsamixer.", error)

    @property
    def samples(self) -> Floats:
        """All that has been read."""
        return as_floats(self._sound)

    def read(self) -> None:
        """Waits for some more sound."""
        output = self._recorder.stdout
        assert output
        if not select.select([output], [], [], _STALLED_S)[0]:
            raise self._failure("it does not respond")
        if not (more := os.read(output.fileno(), _MOST_BYTES)):
            complaint = self._recorder.communicate()[1].decode(errors="replace").strip()
            raise self._failure(complaint.rpartition("\n")[2] or "arecord was killed")
        self._sound += more

    def close(self) -> None:
        with self._recorder:
            self._recorder.kill()

    def _failure(self, cause: str) -> EdgecapError:
        return NoMicrophoneError(
            f"No microphone works as {self.name!r} ({cause}).",
            "Connect one, or choose one from `arecord -L` with --microphone. The buttons work without one.",
        )
