"""Reads a request from a WAV file. Python's `wave` reads neither floats nor, before 3.12, the extensible header."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.listening.sound import SAMPLE_RATE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.speech.voice import resampled

_LONGEST_S = 30  # with its silences
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_KINDS = {(_PCM, 1), (_PCM, 2), (_PCM, 3), (_PCM, 4), (_FLOAT, 4), (_FLOAT, 8)}  # with the bytes of a sample
_RATES, _CHANNELS = range(4000, 384001), range(1, 9)
_LARGEST_CHUNK = 1 << 24  # of those ahead of the sound


def read_wav(path: Path) -> Floats:
    """Mono, at SAMPLE_RATE, from -1 to 1."""
    fix = "Save it as a PCM WAV file, as `ffmpeg -i FILE request.wav` does."
    try:
        with path.open("rb") as file:
            header, size = _find_sound(file)
            kind, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", header)
            kind, width = struct.unpack_from("<H", header, 24)[0] if kind == _EXTENSIBLE else kind, bits // 8
            if (kind, width) not in _KINDS or rate not in _RATES or channels not in _CHANNELS:
                raise EdgecapError(f"{path} is compressed, or an unusual kind of WAV file.", fix)
            most = _LONGEST_S * rate * channels * width
            data = file.read(min(size or most + 1, most + 1))  # a recorder that wrote to a pipe gives no true size
    except struct.error:
        raise EdgecapError(f"{path} is not a WAV file, or is damaged.", fix) from None
    except OSError as error:
        raise EdgecapError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > most:
        raise EdgecapError(f"{path} lasts over {_LONGEST_S} seconds.", "Record one request, in a few words.")
    samples = _decode(data[: len(data) - len(data) % (channels * width)], kind, width)
    return resampled(samples.reshape(-1, channels).mean(axis=1), rate, SAMPLE_RATE)


def _find_sound(file: BinaryIO) -> tuple[bytes, int]:
    """The format chunk, and the size of the data, at whose start the file is left."""
    header = b""
    if struct.unpack("<4s4x4s", file.read(12)) != (b"RIFF", b"WAVE"):
        raise struct.error
    while True:
        name, size = struct.unpack("<4sI", file.read(8))
        if name == b"data":
            return header, size
        if not name.strip(b"\0") or size > _LARGEST_CHUNK:
            raise struct.error
        content = file.read(size + size % 2)
        header = content if name == b"fmt " else header


def _decode(data: bytes, kind: int, width: int) -> Floats:
    if kind == _FLOAT:
        return np.nan_to_num(np.frombuffer(data, f"<f{width}")).clip(-1, 1).astype(np.float32)
    if width == 1:  # the only width that is unsigned
        return (np.frombuffer(data, np.uint8) / 128 - 1).astype(np.float32)
    top = np.frombuffer(data, np.uint8).reshape(-1, width)
    return (np.pad(top, ((0, 0), (4 - width, 0))).view("<i4").ravel() / 2**31).astype(np.float32)
