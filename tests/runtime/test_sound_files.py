"""Requests in the formats that recorders write."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.listening.wav import read_wav


def tone(rate, seconds=1, hertz=440):
    return np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate) / 2


@pytest.mark.parametrize(
    ("container", "codec"), [("FLAC", "PCM_24"), ("OGG", "VORBIS"), ("OGG", "OPUS"), ("WAV", "ULAW")]
)
def test_a_compressed_file_is_read_whatever_its_name(tmp_path, container, codec):
    soundfile.write(tmp_path / "request.raw", tone(48000), 48000, codec, format=container)
    assert read_wav(tmp_path / "request.raw")[400:-400] == pytest.approx(tone(16000)[400:-400], abs=0.05)


@pytest.mark.parametrize(("gains", "gain"), [((1, -1), 1), ((1, 1), 1), ((0, 1), 0.5), ((1, -0.8, 0.6, -0.8), 0.8)])
def test_channels_never_cancel(tmp_path, gains, gain):
    soundfile.write(tmp_path / "a.wav", np.outer(tone(16000), gains), 16000)
    assert read_wav(tmp_path / "a.wav") == pytest.approx(gain * tone(16000), abs=0.001)


def test_sound_above_the_new_rates_range_leaves_no_alias(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(48000, hertz=15000), 48000)
    assert abs(read_wav(tmp_path / "a.wav")[400:-400]).max() < 0.001


def test_memory_follows_the_result_and_not_the_file(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.zeros((384000 * 8, 8), np.int16), 384000)  # 98 MB as floats
    tracemalloc.start()
    try:
        assert len(read_wav(tmp_path / "a.flac")) == 8 * 16000
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_pipe_is_read(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(16000, 0.1), 16000)
    source, sink = os.pipe()
    with open(sink, "wb") as file:  # noqa: PTH123
        file.write((tmp_path / "a.wav").read_bytes())
    assert read_wav(Path(f"/dev/fd/{source}")) == pytest.approx(tone(16000, 0.1), abs=0.001)
    os.close(source)


def test_a_recording_that_was_never_closed_is_not_taken_for_silence(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(16000), 16000)
    content = path.read_bytes()
    path.write_bytes(content[:40] + bytes(4) + content[44:])
    with pytest.raises(EdgecapError, match="was not finished"):
        read_wav(path)
