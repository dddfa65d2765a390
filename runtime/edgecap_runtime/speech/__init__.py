"""Text to sound. pyttsx3 renders it, and we play it, since pyttsx3 can neither be interrupted nor fail."""

from pathlib import Path
from typing import Protocol


class FindSpeechModel(Protocol):
    """Gives a model's folder, as edgecap.speech_models does. One that may not be downloaded is a NonFatalError."""

    def __call__(self, name: str, may_download: bool = True) -> Path: ...
