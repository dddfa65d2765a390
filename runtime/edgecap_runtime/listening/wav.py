"""Reads a request from a sound file: WAV, FLAC, Ogg or whatever else libsndfile knows."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.listening.sound import SAMPLE_RATE
from edgecap_runtime.model.backends import Floats

if TYPE_CHECKING:
    from soundfile import SoundFile

_LONGEST_S = 30  # with its silences
_RATES = range(4000, 384001)
_MOST_CHANNELS = 8
_BLOCK_FRAMES = 1 << 15
_LARGEST_HEADER = 4096  # bytes
_FIX = "Save it as WAV, FLAC or Ogg, as `ffmpeg -i FILE request.wav` does."


def read_wav(path: Path) -> Floats:
    """Mono, at SAMPLE_RATE, from -1 to 1."""
    import soundfile  # only now, so that no start waits for libsndfile

    try:
        # By its descriptor, libsndfile can read a pipe too, and goes by the content and not the name.
        with path.open("rb") as file, soundfile.SoundFile(os.dup(file.fileno())) as sound:
            if sound.samplerate not in _RATES or sound.channels > _MOST_CHANNELS:
                raise EdgecapError(
                    f"{path} has {sound.channels} channels at {sound.samplerate} Hz.",
                    f"Save it with at most {_MOST_CHANNELS} channels, at {_RATES[0]} to {_RATES[-1]} Hz.",
                )
            if not sound.frames and path.stat().st_size > _LARGEST_HEADER:
                raise EdgecapError(f"{path} was not finished: its header says that it holds no sound.", _FIX)
            return _mixed(_read_channels(sound, path))
    except soundfile.LibsndfileError as error:
        raise EdgecapError(f"{path} is not a sound file that can be read.", _FIX, error.error_string) from None
    except OSError as error:
        raise EdgecapError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def _read_channels(sound: "SoundFile", path: Path) -> Floats:  # [samples, channels]
    """Each block is resampled as it is read, so memory does not grow with the file's rate."""
    import soxr

    resampler = soxr.ResampleStream(sound.samplerate, SAMPLE_RATE, sound.channels)
    blocks = []
    frames = 0  # counted, since a recorder that wrote to a pipe gives no true length
    while True:
        block = sound.read(_BLOCK_FRAMES, "float32", always_2d=True)
        frames += len(block)
        if frames > _LONGEST_S * sound.samplerate:
            raise EdgecapError(f"{path} lasts over {_LONGEST_S} seconds.", "Record one request, in a few words.")
        is_last = len(block) < _BLOCK_FRAMES
        blocks.append(resampler.resample_chunk(np.nan_to_num(block).clip(-1, 1), last=is_last))
        if is_last:
            return np.concatenate(blocks)


def _mixed(channels: Floats) -> Floats:
    """A channel in opposite phase to the loudest is inverted, since it would cancel it."""
    if not len(channels):
        return channels[:, 0]
    centred = channels - channels.mean(axis=0)
    covariance = centred.T @ centred
    signs = np.where(covariance[covariance.diagonal().argmax()] < 0, -1, 1)
    weights = signs * signs[0] / len(signs)
    return (channels @ weights.astype(np.float32)).clip(-1, 1)
