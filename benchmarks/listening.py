"""How well synthetic spoken requests are understood, and how soon they and Piper are heard. docs/asking.md has more.

The test set is only ever scored: this prints none of its sentences.
"""

import argparse
import csv
import json
import os
import pty
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from virtual_microphone import RATE, VirtualMicrophone, as_heard, in_noise, spoken

from edgecap.evaluation.bench.table import markdown
from edgecap.speech_models import find_speech_model
from edgecap_export.parity import SAMPLES
from edgecap_runtime import read_photo
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en.grammar import gist
from edgecap_runtime.listening import MATCHER, RECOGNISER
from edgecap_runtime.listening.interpreter import Interpreter
from edgecap_runtime.listening.matcher import match_exactly
from edgecap_runtime.listening.sound import SAMPLE_RATE, around, speech_span
from edgecap_runtime.listening.wav import read_wav
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech.natural_voice import NaturalVoice
from edgecap_runtime.speech.outputs import Muted
from edgecap_runtime.speech.speaker import Speaker
from edgecap_runtime.speech.voice import Voice
from edgecap_runtime.utterance import Utterance

SNR_DB = 15
SHORT_WORDS_SNR_DB = 10
# They take turns. No voice is in both sets.
VOICES = {
    "dev": ["en_US-ljspeech-medium", "en-us", "en_US-john-medium", "en+f3"],
    "test": ["en_US-bryce-medium", "en_US-kristin-medium", "en_US-norman-medium", "en_GB-cori-high", "en-gb-x-rp"],
}
_VERDICTS = (
    "right",
    "wrong",
    "asked again",
    "no request, left alone",
    "no request, declined or greeted",
    "no request, told the time or date",
    "no request, acted on",
)
_SHORT_WORDS = "stop", "yes", "no"
_NEW = "spoken, in no exact wording"  # a sentence may happen to be one of the matcher's examples
_TIMED = {
    "Where am I?": "Where",
    "What colour is this?": "The colour",
    "Find my keys.": "Looking",
    "Is anyone here?": "Who",
}
_TEXTS = {
    "a caption": "A person riding a bicycle down a busy street.",
    "a long passage": "The text says: take two tablets with a full glass of water every four to six hours as needed "
    "and do not take more than eight tablets in any one day unless your doctor says so",
}


def accuracy(name: str, every: int, as_json: bool) -> None:
    with (Path(__file__).parent / f"requests/{name}.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[::every]
    interpreter = _interpreter()
    voices = VOICES[name]
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in ("typed", "spoken", _NEW, *voices)}
    counts["typed"].update(_verdict(row, interpreter.match(row["text"])) for row in rows)
    for turn, voice in enumerate(voices):
        own = rows[turn :: len(voices)]
        for seed, (row, speech) in enumerate(zip(own, _speak(voice, [row["text"] for row in own]), strict=True)):
            verdict = _verdict(row, _heard(interpreter, in_noise(speech, SNR_DB, seed)))
            counts["spoken"][verdict] += 1
            counts[voice][verdict] += 1
            if not match_exactly(row["text"]):
                counts[_NEW][verdict] += 1
    table = {kind: {verdict: count[verdict] for verdict in _VERDICTS} for kind, count in counts.items()}
    _print("Requests", table, as_json)


def _speak(name: str, texts: list[str]) -> Iterator[Floats]:
    settings = SpeechSettings(voice=name, rate=RATE)
    if settings.is_natural:
        with closing(NaturalVoice(settings, 1, find_speech_model)) as piper:
            yield from (as_heard(b"".join(piper.pieces(text))) for text in texts)
    else:
        with closing(Voice(settings)) as espeak:
            yield from (as_heard(espeak.render(text)) for text in texts)


def _verdict(row: dict[str, str], intent: Intent) -> str:
    """The labels are coarser than the actions: "read" covers one printed fact, and "none" covers asking the time."""
    if row["action"] == "none":
        if intent.action is None:
            return "no request, left alone"
        if intent.action in ("unable", "courtesy"):
            return "no request, declined or greeted"
        return "no request, told the time or date" if intent.action in ("time", "date") else "no request, acted on"
    if intent.action is None:
        return "asked again"
    action = "read" if intent.action == "fact" and row["action"] == "read" else intent.action
    is_right = action == row["action"] and gist(intent.target) == gist(row["target"] or "") and not intent.parts
    return "right" if is_right else "wrong"


def short_words(folder: Path, as_json: bool) -> None:
    """Each recorded "stop", "yes" and "no" of the folder's clips.jsonl, over each of the sounds in its noise/."""
    clips = [json.loads(line) for line in (folder / "clips.jsonl").read_text(encoding="utf-8").splitlines()]
    noises = [read_wav(path) for path in sorted(folder.glob("noise/*.wav"))]
    interpreter = _interpreter()
    random = np.random.default_rng(0)
    table = {word: dict.fromkeys(("right", "asked again", "taken for yes", "other"), 0) for word in _SHORT_WORDS}
    for clip in clips:
        if (word := clip["text"]) not in table:
            continue
        speech = read_wav(folder / clip["audio"])
        for noise in noises:
            action = _heard(interpreter, _over(speech, noise, random)).action
            verdicts = {None: "asked again", "yes": "taken for yes", word: "right"}
            table[word][verdicts.get(action, "other")] += 1
    _print("Word", table, as_json)


def _over(speech: Floats, noise: Floats, random: np.random.Generator) -> Floats:
    """The level of the speech is that of the word itself, without the clip's silences."""
    start_s, end_s = speech_span(speech) or (0, len(speech) / SAMPLE_RATE)
    level = speech[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)].std()
    padded = np.pad(speech, SAMPLE_RATE // 2)
    offset = random.integers(len(noise) - len(padded))
    stretch = noise[offset : offset + len(padded)]
    return (padded + stretch * level / stretch.std() * 10 ** (-SHORT_WORDS_SNR_DB / 20)).astype(np.float32)


def _interpreter() -> Interpreter:
    interpreter = Interpreter(threads=1)
    for model in (MATCHER, RECOGNISER):
        interpreter.load(model, find_speech_model(model))
    return interpreter


def _heard(interpreter: Interpreter, samples: Floats) -> Intent:
    span = speech_span(samples)
    return interpreter.hear(around(samples, span)) if span else Intent("")


def _print(heading: str, table: dict[str, dict[str, int]], as_json: bool) -> None:
    lines = [{heading: kind, **{key: str(value) for key, value in row.items()}} for kind, row in table.items()]
    print(json.dumps(table) if as_json else markdown(lines))


def timing() -> None:
    for model in (MATCHER, RECOGNISER):
        find_speech_model(model)
    rows = []
    for threads in (1, 2):
        resnet_ms = _eager_resnet_ms(threads)
        for job, ms in (*_requests_ms(threads), *_first_sounds_ms(threads)):
            rows.append({"Threads": str(threads), "Job": job, "ms": f"{ms:.0f}", "Passes": f"{ms / resnet_ms:.1f}"})
        rows.append(
            {"Threads": str(threads), "Job": "an eager ResNet-50 pass", "ms": f"{resnet_ms:.0f}", "Passes": "1"}
        )
    print(markdown(rows))


def _eager_resnet_ms(threads: int) -> float:
    from peer_workers import eager_resnet

    work = eager_resnet(threads)
    frame = np.zeros((1, 1, 3), np.uint8)  # it has an input of its own
    return statistics.median(_ms(lambda: work(frame)) for _ in range(15))


def _ms(job: Callable[[], object]) -> float:
    started = time.monotonic()
    job()
    return 1000 * (time.monotonic() - started)


def _requests_ms(threads: int) -> Iterator[tuple[str, float]]:
    """The real program with the default model, through ALSA in real time. The wait for silence is part of it."""
    keyboard, terminal = pty.openpty()
    with tempfile.TemporaryDirectory() as folder:
        microphone = VirtualMicrophone(Path(folder))
        video = f"{folder}/view.mp4"
        times = []
        photo = read_photo(SAMPLES / "coffee.jpg")
        writer = cv2.VideoWriter(video, cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 480))
        for frame in range(1800):
            writer.write(np.roll(cv2.resize(photo, (640, 480)), frame % 60, axis=1))
        writer.release()
        options = ["--video", video, "--mute", "--json", "--talkativeness", "on-request", "--threads", str(threads)]
        with subprocess.Popen(
            ["setsid", "--ctty", sys.executable, "-m", "edgecap", "run", *options],
            stdin=terminal,
            stdout=subprocess.PIPE,
            env=os.environ | microphone.environment,
        ) as process:
            assert process.stdout
            time.sleep(3)
            for text, start in [*_TIMED.items()] * 3:
                microphone.say(spoken(text))
                os.write(keyboard, b"v")
                answer = json.loads(process.stdout.readline())["text"]  # printed as its sound starts
                times.append(1000 * (time.monotonic() - microphone.said_at))
                assert answer.startswith(start), answer
                time.sleep(0.3)
            process.terminate()
    yield "the end of a request to the first sound of its answer, cold", times[0]
    yield "the same, warm", statistics.median(times[1:])


class _Stopwatch(Muted):
    def __init__(self) -> None:
        self.sounded = threading.Event()

    def play(self, samples: bytes, interrupted: threading.Event) -> None:
        self.sounded.set()
        super().play(samples, interrupted)


def _first_sounds_ms(threads: int) -> Iterator[tuple[str, float]]:
    settings = SpeechSettings(voice="en_US-ljspeech-medium")
    with closing(Voice(settings)) as espeak, closing(NaturalVoice(settings, threads, find_speech_model)) as piper:
        for engine, natural in (("espeak-ng", None), ("Piper", piper)):
            with Speaker(espeak, output := _Stopwatch(), natural=natural) as speaker:
                for kind, text in _TEXTS.items():
                    times = []
                    for _ in range(5):
                        time.sleep(0.5)
                        output.sounded.clear()
                        speaker.say(Utterance("answer", text))
                        times.append(_ms(output.sounded.wait))
                    yield f"{engine}'s first sound of {kind}", statistics.median(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["accuracy", "words", "timing"])
    parser.add_argument("--voices", type=Path, help="for words: a folder with clips.jsonl and noise/")
    parser.add_argument("--set", choices=list(VOICES), default="test")
    parser.add_argument("--every", type=int, default=1, help="score only every Nth sentence")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.job == "accuracy":
        accuracy(options.set, options.every, options.json)
    elif options.job == "timing":
        timing()
    elif options.voices:
        short_words(options.voices, options.json)
    else:
        parser.error("words needs --voices")
