"""How `edgecap run` starts and ends: fallback settings, a spoken last error, and the restart policy."""

import logging
import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from edgecap_runtime.camera.recorder import check_not_the_source
from edgecap_runtime.camera.sources import open_source
from edgecap_runtime.errors import EdgecapError, StuckError
from edgecap_runtime.language.en import messages
from edgecap_runtime.live.app import TICK_S, Event, LiveRun, say_event
from edgecap_runtime.model.bundle import Bundle
from edgecap_runtime.preferences import Preferences
from edgecap_runtime.settings import load_settings
from edgecap_runtime.speech import FindSpeechModel
from edgecap_runtime.speech.natural_voice import NaturalVoice, VoiceFailedError
from edgecap_runtime.speech.outputs import Muted, Recording, SoundCard
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.speech.voice import Voice
from edgecap_runtime.system import systemd
from edgecap_runtime.system.signals import on_stop_signal

_log = logging.getLogger(__name__)
POWER_OFF_STATUS = 64  # device/edgecap.service powers the board off when it sees this
_RESTARTED = "EDGECAP_RESTARTED"
_LAST_ERROR_S = 5.0


@dataclass(frozen=True)
class RunOptions:
    overrides: dict[str, Any]  # of the settings
    config: Path | None
    fallback_config: Path | None
    video: Path | None
    mute: bool
    audio_out: Path | None
    annotate: Path | None
    seconds: float | None

    @property
    def may_restart(self) -> bool:
        """A fresh start would replay a video, overwrite a recording, or outlast --seconds."""
        return not (self.video or self.audio_out or self.annotate or self.seconds)


def run(
    options: RunOptions,
    find_bundle: Callable[[str | None], Bundle],
    find_speech_model: FindSpeechModel,
    emit: Callable[[Event], None],
) -> int:
    """Returns the exit status. It takes over the process's signals, and may replace the process."""
    with ExitStack() as stack:
        notices = [messages.READY] if os.environ.pop(_RESTARTED, None) else []
        try:
            preferences, voice, natural = _load(options.config, options.overrides, find_speech_model, stack)
        except EdgecapError as error:
            if not options.fallback_config:
                raise
            _log.warning("%s Using %s instead.", error, options.fallback_config)
            preferences, voice, natural = _load(options.fallback_config, options.overrides, find_speech_model, stack)
            notices.append(messages.BAD_SETTINGS)
        settings = preferences.settings
        if settings.speech.is_natural and not natural:
            notices.append(messages.VOICE_FAILED)
        for destination in filter(None, (options.annotate, options.audio_out)):
            check_not_the_source(destination, options.video, settings.camera)
        source = open_source(options.video, settings.camera)
        channels = 2 if settings.find.targets else 1  # only a find's tone is panned
        recording = stack.enter_context(closing(Recording(options.audio_out, channels))) if options.audio_out else None
        card = SoundCard(settings.speech, channels=2)  # a find may be asked at any time
        output = recording or (Muted() if options.mute else card)
        speaker = stack.enter_context(Speaker(voice, output, settings.speech.volume, settings.speech.wait, natural))
        live = None
        try:
            bundle = find_bundle(settings.model.bundle)
            live = LiveRun(
                source,
                bundle,
                speaker,
                settings,
                emit,
                find_speech_model,
                options.annotate,
                preferences,
                reads_stdin=True,
            )
            for notice in notices:
                live.post(notice)
            on_stop_signal(lambda _: live.request_stop())
            live.run(math.inf if options.seconds is None else options.seconds, recording.start if recording else None)
        except Exception as error:
            on_stop_signal(lambda _: sys.exit(1))
            restarts = isinstance(error, StuckError) and options.may_restart
            words = messages.RESTARTING if restarts else messages.STOPPED
            # The wearer cannot read the error that is about to be printed.
            speaker.say(words, lambda _: emit(say_event(words, live.elapsed_s if live else 0.0)))
            _wait_until_said(speaker)
            if not restarts or systemd.is_service():  # the unit restarts a Jetson's camera daemon too
                raise
            _log.warning("%s Starting again.", error)
            stack.close()
            _restart()
    return POWER_OFF_STATUS if live.narrator.shutting_down and settings.controls.power_off else 0


def _restart() -> NoReturn:
    """OpenCV's camera descriptor is not close-on-exec, and would keep the camera busy for our next self."""
    for descriptor in [int(each.name) for each in Path("/proc/self/fd").iterdir()]:
        if descriptor > 2:
            with suppress(OSError):  # the listing's own is closed by now
                os.set_inheritable(descriptor, False)
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, _RESTARTED: "1"})


def _load(
    file: Path | None, overrides: dict[str, Any], find_speech_model: FindSpeechModel, stack: ExitStack
) -> tuple[Preferences, Voice, NaturalVoice | None]:
    preferences = Preferences(load_settings(file, overrides), file, overrides)
    settings = preferences.settings
    natural = None
    voice = stack.enter_context(closing(Voice(settings.speech)))
    voice.render(messages.READY.text)  # an unknown voice is a mistake in the settings too
    if settings.speech.is_natural:
        try:
            may_download = not systemd.is_service()  # which has no network
            natural = NaturalVoice(settings.speech, settings.model.threads, find_speech_model, may_download)
            stack.callback(natural.close)
        except VoiceFailedError as error:
            _log.warning("%s", error)
    return preferences, voice, natural


def _wait_until_said(speaker: Speaker) -> None:
    deadline = time.monotonic() + _LAST_ERROR_S
    with suppress(EdgecapError, OSError):  # the fault may be the sound card's
        while speaker.speaking and time.monotonic() < deadline:
            time.sleep(TICK_S)
