"""Where speech goes. Every output takes as long as the speech lasts, so a test hears what a wearer would."""

import ctypes
import logging
import os
import subprocess
import threading
import time
import wave
from pathlib import Path
from typing import Literal, Protocol

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech.mixer import named_card, set_level
from edgecap_runtime.speech.voice import SAMPLE_BYTES, SAMPLE_RATE, duration_s

_log = logging.getLogger(__name__)
ALSA_CARDS = Path("/proc/asound")
_POLL_S = 0.01
_PLAYER_GRACE_S = 5.0  # a Bluetooth headset can take seconds to wake
_LONGEST_RECORDING_H = 24  # a WAV file's 4 GB last 27, in mono
# In ALSA's pcm.h.
_PCM_PLAYBACK = 0
_PCM_NONBLOCK = 1
_IGNORE_ALSA_ERROR = ctypes.CFUNCTYPE(None)(lambda: None)


class NoSoundError(EdgecapError):
    """The audio device is missing, busy or stuck."""


class Output(Protocol):
    channels: int  # a clip's samples are interleaved

    def play(self, samples: bytes, interrupted: threading.Event) -> None:
        """Return when the clip has been heard, or as soon as `interrupted` is set."""


def usb_device(direction: Literal["p", "c"]) -> str | None:
    """The first USB card that can play or capture. Its number changes with what else is plugged in.

    A headset's microphone comes before a webcam's, whose card cannot play.
    """
    cards = sorted(usb_id.parent for usb_id in ALSA_CARDS.glob("card[0-9]*/usbid"))
    for card in sorted(cards, key=lambda card: not any(card.glob("pcm*p"))):
        if stream := min(card.glob(f"pcm*{direction}"), default=None):
            return f"plughw:{card.name.removeprefix('card')},{stream.name[3:-1]}"
    return None


class Muted:
    channels = 1

    def play(self, samples: bytes, interrupted: threading.Event) -> None:
        interrupted.wait(duration_s(samples))


class SoundCard:
    def __init__(self, settings: SpeechSettings, channels: int = 1) -> None:
        self._settings = settings
        self._device = settings.device
        self.channels = channels
        self._is_mixer_set = False

    def opens(self) -> bool:
        """A check that starts no process and no stream, so it neither drains the battery nor clicks."""
        alsa = ctypes.CDLL("libasound.so.2")
        pcm = ctypes.c_void_p()
        alsa.snd_lib_error_set_handler(_IGNORE_ALSA_ERROR)
        if alsa.snd_pcm_open(ctypes.byref(pcm), os.fsencode(self._alsa_name()), _PCM_PLAYBACK, _PCM_NONBLOCK) < 0:
            return False
        alsa.snd_pcm_close(pcm)
        return True

    def play(self, samples: bytes, interrupted: threading.Event) -> None:
        name = self._alsa_name()
        mixer_error = None if self._is_mixer_set else set_level(name, "playback", self._settings.mixer_percent)
        self._is_mixer_set = True
        if named_card(name):  # each clip is a new stream, whose start some cards mute
            samples = bytes(self._settings.lead_in_ms * SAMPLE_RATE // 1000 * SAMPLE_BYTES * self.channels) + samples
        deadline = time.monotonic() + duration_s(samples) / self.channels + _PLAYER_GRACE_S
        with self._start_player(samples) as player:
            try:
                while player.poll() is None:
                    if interrupted.wait(_POLL_S):
                        return
                    if time.monotonic() > deadline:
                        raise self._failure("it does not respond")
            finally:
                player.kill()
            if player.returncode:
                stderr = player.communicate()[1].decode(errors="replace").strip()
                raise self._failure(stderr.rpartition("\n")[2] or "aplay was killed")
        if mixer_error:  # it is news only of a card that plays
            _log.warning("The sound card's level could not be set (%s). Set it with alsamixer.", mixer_error)

    def _start_player(self, samples: bytes) -> subprocess.Popen[bytes]:
        command = ["aplay", "-q", f"--device={self._alsa_name()}", "-traw", "-fS16_LE", f"-r{SAMPLE_RATE}"]
        command.append(f"-c{self.channels}")
        # A file in memory, not a pipe: writing to a pipe would block for as long as the clip plays.
        with os.fdopen(os.memfd_create("speech"), "w+b") as clip:
            clip.write(samples)
            clip.seek(0)
            try:
                return subprocess.Popen(
                    command, stdin=clip, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
                )
            except FileNotFoundError:
                raise EdgecapError("aplay is not installed.", "Install it: sudo apt install alsa-utils") from None

    def _alsa_name(self) -> str:
        if name := usb_device("p") if self._device == "usb" else self._device:
            return name
        raise self._failure("no USB headset is plugged in")

    def _failure(self, cause: str) -> NoSoundError:
        self._is_mixer_set = False  # a card that is plugged in again has forgotten its level
        return NoSoundError(
            f"No sound card works as {self._device!r} ({cause}).",
            "Connect one, or choose one from `aplay -L` with --audio-device. "
            "`edgecap run` needs none with --mute or --audio-out FILE.wav.",
        )


class Recording:
    """A WAV file of what was heard, silences included. It is created when its clock starts."""

    def __init__(self, path: Path, channels: int = 1) -> None:
        if path.suffix.lower() != ".wav" or not path.parent.is_dir():
            raise EdgecapError(f"Cannot record to {path}.", "Name a .wav file in a folder that exists.")
        self._path = path
        self.channels = channels
        self._longest_h = _LONGEST_RECORDING_H // channels
        self._file: wave.Wave_write | None = None
        self._started = 0.0

    def start(self, at: float) -> None:
        self._path.touch()  # `wave` reports a failure to open twice, once with a traceback
        self._file = wave.open(str(self._path), "wb")  # noqa: SIM115
        self._file.setparams((self.channels, SAMPLE_BYTES, SAMPLE_RATE, 0, "NONE", ""))
        self._started = at

    def play(self, samples: bytes, interrupted: threading.Event) -> None:
        if self._file is None:
            return
        began = time.monotonic()
        if began - self._started > self._longest_h * 3600:
            raise EdgecapError(f"{self._path} has reached the limit of {self._longest_h} hours.", "Start another.")
        self._pad(self._file)
        interrupted.wait(duration_s(samples) / self.channels)
        heard = round((time.monotonic() - began) * SAMPLE_RATE)
        self._file.writeframes(samples[: heard * SAMPLE_BYTES * self.channels])

    def append(self, samples: bytes) -> None:
        """Write a clip at once, for speech that follows no clock."""
        self.start(time.monotonic())
        assert self._file
        self._file.writeframes(samples)

    def close(self) -> None:
        if self._file:
            with self._file:
                self._pad(self._file)

    def _pad(self, file: wave.Wave_write) -> None:
        due = round(min(time.monotonic() - self._started, self._longest_h * 3600) * SAMPLE_RATE)
        while (missing := due - file.tell()) > 0:
            file.writeframesraw(bytes(min(missing, SAMPLE_RATE) * SAMPLE_BYTES * self.channels))
