"""Speech to text, with Whisper (Radford et al. 2022) in INT8 on CTranslate2."""

import math
from collections.abc import Iterable
from pathlib import Path

import ctranslate2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tokenizers import Tokenizer

from edgecap_runtime.listening.sound import SAMPLE_RATE
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.backends.onnxruntime import default_threads

TOKENISER = "tokenizer.json"
# Whisper was trained on 30 s. A third of that takes a fifth of the time, and much less makes it repeat itself.
_WINDOW_S = 10
_FFT = 400
_HOP = 160
_MELS = 80
_BEAMS = 20
_MOST_TOKENS = 32
# Given as what was said before, so that it expects requests.
_CONTEXT = (
    " Find my keys. Where is the door? What am I holding? Where am I? What colour is this? Read the label."
    " When does this expire? Is anyone here? Describe the scene. How much is this note? Remember this as my mug."
    " Forget my wallet. Yes. No. Undo. List my things. Is it safe to cross? Repeat that. Recap. Next. Pause. Resume."
    " Help. Stop. Quieter. Faster. Slower. Louder."
)
_MOST_NAME_TOKENS = 80
# Whisper makes words up for noise, but is then unsure of them.
_LEAST = -1.0  # mean log-probability of a token
_LEAST_IN_DOUBT = -0.6
_DOUBT = 0.1  # the probability of there being no speech


class Recogniser:
    def __init__(self, folder: Path, threads: int | None = None) -> None:
        # The microphone and the camera go on meanwhile, and threads that wait for a core hold the others up.
        half = max(1, (threads or default_threads()) // 2)
        self._model = ctranslate2.models.Whisper(str(folder), compute_type="int8", intra_threads=half)
        self._tokeniser = Tokenizer.from_file(str(folder / TOKENISER))
        self._filters = _mel_filters()

    def transcribe(self, samples: Floats, names: Iterable[str] = ()) -> list[tuple[str, float]]:
        """What may have been said, likeliest first, each with its probability. Empty if there are no words.

        `names` are expected, and so spelt as they are given.
        """
        prompt = self._ids("<|startofprev|>" + "".join(f" Find {name}." for name in names))[:_MOST_NAME_TOKENS]
        prompt += self._ids(f"{_CONTEXT}<|startoftranscript|><|notimestamps|>")
        (result,) = self._model.generate(
            ctranslate2.StorageView.from_array(self._log_mel(samples)),
            [prompt],
            beam_size=_BEAMS,
            num_hypotheses=_BEAMS,
            length_penalty=0,
            no_repeat_ngram_size=3,
            max_length=len(prompt) + _MOST_TOKENS,
            return_scores=True,
            return_no_speech_prob=True,
        )
        mean = result.scores[0] / (len(result.sequences_ids[0]) + 1)
        if mean < (_LEAST_IN_DOUBT if result.no_speech_prob > _DOUBT else _LEAST):
            return []
        texts = self._tokeniser.decode_batch(result.sequences_ids)
        return [(text.strip(), math.exp(score)) for text, score in zip(texts, result.scores, strict=True)]

    def _ids(self, text: str) -> list[int]:
        return self._tokeniser.encode(text, add_special_tokens=False).ids

    def _log_mel(self, samples: Floats) -> Floats:
        """Whisper's input, [1, mels, frames], after spectral subtraction of the steady noise."""
        padded = np.pad(samples / np.abs(samples).max() / 2, _FFT // 2, "reflect")
        power = np.abs(np.fft.rfft(sliding_window_view(padded, _FFT)[::_HOP] * np.hanning(_FFT + 1)[:-1])) ** 2
        power = np.maximum(power - 4 * np.percentile(power, 15, axis=0), 0.1 * power)
        mel = np.zeros((1, _MELS, _WINDOW_S * SAMPLE_RATE // _HOP), np.float32)
        mel[0, :, : len(power)] = self._filters @ power.T
        log = np.log10(np.maximum(mel, 1e-8 * mel.max()))
        return (log + 4) / 4


def _mel_filters() -> Floats:
    """Triangles of equal area on Slaney's scale, which is linear up to 15 mels at 1 kHz. [mels, bins]"""
    mels = np.linspace(0, 15 + 27 * math.log(SAMPLE_RATE / 2000, 6.4), _MELS + 2)
    hertz = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    bins = np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE)
    return np.stack([np.interp(bins, each, [0, 2 / (each[2] - each[0]), 0]) for each in sliding_window_view(hertz, 3)])
