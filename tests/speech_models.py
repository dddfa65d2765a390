"""The real models for listening and a real Piper voice, made once for all the tests."""

import fcntl

import pytest

from edgecap.speech_models import find_speech_model

PIPER_VOICE = "en_US-ljspeech-medium"


@pytest.fixture(scope="session")
def speech_models(shared_folder):
    """A FindSpeechModel that always downloads. `environment` lets a program find what it has been asked for."""

    def find(name, may_download=True):
        with (shared_folder / "speech.lock").open("w") as lock, pytest.MonkeyPatch.context() as patch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            patch.setenv("XDG_CACHE_HOME", find.environment["XDG_CACHE_HOME"])
            return find_speech_model(name)

    find.environment = {"XDG_CACHE_HOME": str(shared_folder / "speech")}
    return find
