"""Piper, which is an optional library under the GPL. Only its own child process imports this."""

import json
import re
from pathlib import Path

import numpy as np

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends.onnxruntime import open_session
from edgecap_runtime.speech.voice import SAMPLE_RATE, resampled

_OWN_RATE = 180  # words a minute, roughly, of a voice that is left alone
_AUDIBLE = 0.01
_ONSET = SAMPLE_RATE // 50  # samples that are kept ahead of the first audible one


class Piper:
    def __init__(self, file: Path, threads: int | None) -> None:
        try:
            from piper import PiperConfig, PiperVoice
        except ImportError:
            raise EdgecapError("Piper is not installed.", "Install it: pip install '.[piper]'") from None
        try:
            config = PiperConfig.from_dict(json.loads(Path(f"{file}.json").read_bytes()))
            self._voice = PiperVoice(open_session(file, threads), config)
        except Exception as error:  # ONNX Runtime's have no common class
            fix = "Name a Piper voice's .onnx file, with its .onnx.json beside it."
            raise EdgecapError(f"Cannot load the voice {file}.", fix, str(error)) from None
        if not config.espeak_voice.startswith("en"):
            raise EdgecapError(f"{file} is not an English voice, and edgecap speaks only English.", "Choose another.")
        self.render("Ready.", _OWN_RATE)  # the first sentence is slow

    def render(self, text: str, rate: int) -> bytes:
        from piper import SynthesisConfig

        config = self._voice.config
        text = re.sub(r"[\[\]]", " ", text)  # Piper takes [[this]] for phonemes
        chunks = self._voice.synthesize(text, SynthesisConfig(length_scale=config.length_scale * _OWN_RATE / rate))
        wave = np.concatenate([np.zeros(1, np.float32), *(chunk.audio_float_array for chunk in chunks)])
        wave = resampled(wave, config.sample_rate, SAMPLE_RATE)
        start = max(int(np.argmax(np.abs(wave) > _AUDIBLE)) - _ONSET, 1)
        return (wave[start:].clip(-1, 1) * 32767).astype("<i2").tobytes()
