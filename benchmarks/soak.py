"""Runs `edgecap run` on a looped video, with its keys and its microphone in use, while its parts keep failing.

Exits with 1 unless every request is answered, every fault is told within 5 s and mended, and memory, threads and open
files are flat over the second half. In that half no process is killed, since a fresh one would hide a leak.
"""

import argparse
import http.server
import itertools
import json
import os
import pty
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import psutil
from virtual_microphone import VirtualMicrophone, spoken

from edgecap.bundles import find_bundle
from edgecap.evaluation.bench.table import markdown
from edgecap.speech_models import find_speech_model
from edgecap.weights import DEFAULT_MODEL, SHIPPED
from edgecap_runtime.camera.sources import Video
from edgecap_runtime.language.en import messages, open_messages
from edgecap_runtime.listening import MATCHER, RECOGNISER
from edgecap_runtime.listening.sound import SAMPLE_RATE
from edgecap_runtime.model.vlm_folder import prepare_vlm

_TELL_WITHIN_S = 5.0
_TIMEOUT_S = 60.0
_INTO_SENTENCE_S = 0.3
_GROWTH = {"MB": 0.05, "threads": 0.0, "files": 0.0}  # allowed, from the first third of the second half to its last
_SIGN = ("PLATFORM NINE", "MIND THE GAP", "WAY OUT", "NO ENTRY", "TICKETS AND INFORMATION")
_DATED = "USE BY 12 MARCH 2031"
_ANSWER = '"kind": "answer"'
_TIME = "What time is it?"
_DATE = "What is the expiry date?"
_OPEN = "What is the floor made of?"
# ALSA's null device takes no time. This reader of its samples takes as long as a loudspeaker, so sentences can be cut.
_PACER = "import sys, time\nwhile sys.stdin.buffer.read(int(sys.argv[1]) * int(sys.argv[2]) // 10): time.sleep(0.05)"


class Fault(NamedTuple):
    name: str
    cause: Callable[[], object]
    told: str = ""  # the words that tell of it, if the wearer should hear any
    mended: str = ""
    kills: bool = False
    request: Callable[[], float | None] | None = None  # that needs the part, if a description does not


class Camera(http.server.ThreadingHTTPServer):
    """MJPEG on loopback, with a sensor's noise. It shows `sign` in place of the video while that is set."""

    def __init__(self, video: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Viewer)
        self.failure = ""
        self.sign = ""
        self.jpeg = b""
        self.new_frame = threading.Condition()
        for work in (self.serve_forever, lambda: self._play(video)):
            threading.Thread(target=work, daemon=True).start()

    def _play(self, video: Path) -> None:
        random = np.random.default_rng(0)
        while True:
            for pixels in Video(video).frames(threading.Event()):
                if self.failure != "frozen":
                    if self.sign:
                        pixels = np.full_like(pixels, 220)
                        origin = (10, len(pixels) // 2)
                        scale = pixels.shape[1] / 500
                        cv2.putText(pixels, self.sign, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (0, 0, 0), 2)
                    noise = random.integers(4, size=pixels.shape, dtype=np.uint8)
                    self.jpeg = cv2.imencode(".jpg", cv2.add(pixels, noise))[1].tobytes()
                with self.new_frame:
                    self.new_frame.notify_all()


class _Viewer(http.server.BaseHTTPRequestHandler):
    server: Camera

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(ConnectionError):
            while self.server.failure != "unplugged":
                with self.server.new_frame:
                    self.server.new_frame.wait()
                if self.server.failure != "stalled":
                    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n"
                    self.wfile.write(part % (len(self.server.jpeg), self.server.jpeg))

    def log_message(self, *_: object) -> None:
        pass


class Soak:
    def __init__(self, folder: Path, camera: Camera, bundles: list[Path], target: str) -> None:
        self._folder = folder
        self._camera = camera
        self._target = target
        self._bundles = itertools.cycle(bundles)
        self._signs = itertools.cycle(_SIGN)
        self.lines: list[str] = []
        self._failure = ""  # the words that may come in place of an answer
        self._is_microphone_cut = False
        self.replace_bundle()
        (folder / "pacer.py").write_text(_PACER)
        self._microphone = VirtualMicrophone(folder, f"|'{sys.executable}' -S '{folder}/pacer.py' %r %c")
        self._sound_card = (folder / "alsa.conf").read_text()
        self._recordings = {text: spoken(text) for text in (_TIME, _DATE, _OPEN)}
        (folder / "settings.toml").write_text(f"[find]\ntargets = [{json.dumps(target)}]")
        self._keyboard, terminal = pty.openpty()
        options = [f"--camera=http://127.0.0.1:{camera.server_port}/", f"--model={folder / 'bundle'}", "--json"]
        self.process = psutil.Popen(
            ["setsid", "--ctty", sys.executable, "-m", "edgecap", "run", *options, f"--config={folder}/settings.toml"],
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | self._microphone.environment,
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in self.process.stdout:
            self.lines.append(line)

    def faults(self) -> Iterator[Fault]:
        yield Fault("bundle replaced", self.replace_bundle)
        for name, number in (("killed", signal.SIGKILL), ("hung", signal.SIGSTOP)):
            told = messages.MODEL_STOPPED.text
            mended = messages.MODEL_BACK.text
            yield Fault(f"model {name}", partial(self._signal, "model_server", number), told, mended, kills=True)
            told = messages.SPEECH_STOPPED.text
            yield Fault(f"speech {name}", partial(self._signal, "engine_process", number), told, kills=True)
            for child, failed, request in (
                ("Speech recognition", messages.LISTENING_FAILED, self._ask_the_time),
                ("The text reader", messages.READING_FAILED, self._read),
                ("The vision-language model", open_messages.MODEL_FAILED, self._ask_an_open_question),
            ):
                cause = partial(self._signal, child, number)
                yield Fault(f"{child.lower()} {name}", cause, failed.text, kills=True, request=request)
        yield Fault(
            "microphone dead", self._cut_the_microphone, messages.MICROPHONE_LOST.text, request=self._ask_the_time
        )
        for failure in ("unplugged", "stalled", "frozen"):
            cause = partial(setattr, self._camera, "failure", failure)
            yield Fault(f"camera {failure}", cause, messages.CAMERA_STOPPED.text, messages.CAMERA_BACK.text)
        yield Fault("sound card unplugged", self._unplug_sound_card, "Waiting for it", messages.READY.text)

    def inject(self, fault: Fault) -> tuple[float | None, float | None]:
        """The seconds until it was told, and from the repair until a request was answered again."""
        if fault.request:
            return self._inject_into_request(fault, fault.request)
        self.press(" ", _ANSWER)
        time.sleep(_INTO_SENTENCE_S)
        since = len(self.lines)
        fault.cause()
        told_s = self.wait_for(fault.told, since) if fault.told else 0.0
        self._camera.failure = ""
        repaired = time.monotonic()
        self._plug_in_sound_card()
        if (fault.mended and self.wait_for(fault.mended, since) is None) or self.press(" ", _ANSWER) is None:
            return told_s, None
        return told_s, time.monotonic() - repaired

    def _inject_into_request(
        self, fault: Fault, request: Callable[[], float | None]
    ) -> tuple[float | None, float | None]:
        """The part fails while it is loaded and idle. The next request is answered all the same, or is told why not."""
        request()
        since = len(self.lines)
        fault.cause()
        self._failure = fault.told
        waited_s = request()
        self._failure = ""
        if waited_s is not None and not self._has_heard(fault.told, since):
            return 0.0, waited_s
        return waited_s, request()

    def requests(self) -> Iterator[tuple[str, float | None]]:
        """Each, with the seconds from the press, or from the end of the speech, until its answer."""
        yield "describe", self.press(" ", _ANSWER)
        yield "second press", self.press(" ", _ANSWER)
        yield "repeat", self.press("r", _ANSWER)
        yield "recap", self.press("c", _ANSWER)
        yield "read", self._read()
        yield "the time, spoken", self._ask_the_time()
        with self._showing(_DATED):
            yield "a date in print, spoken", self.ask(_DATE, "2031")
        yield "an open question, spoken", self._ask_an_open_question()
        yield "find", self.press("f", self._target)  # that it is looking, or at once where it is

    def _read(self) -> float | None:
        sign = next(self._signs)
        with self._showing(sign):
            return self.press("t", sign.split()[-1])

    def _ask_the_time(self) -> float | None:
        return self.ask(_TIME, "It is ")

    def _ask_an_open_question(self) -> float | None:
        """To decline is an answer, but to tell of a fault that nobody caused is not."""
        since = len(self.lines)
        waited_s = self.ask(_OPEN, _ANSWER)
        has_failed = self._has_heard(open_messages.MODEL_FAILED.text, since)
        return None if has_failed and not self._failure else waited_s

    @contextmanager
    def _showing(self, sign: str) -> Iterator[None]:
        self._camera.sign = sign
        time.sleep(1)  # for it to pass through the stream
        yield
        self._camera.sign = ""
        time.sleep(1)

    def press(self, key: str, answer: str) -> float | None:
        since = len(self.lines)
        os.write(self._keyboard, key.encode())
        return self.wait_for(answer, since)

    def ask(self, text: str, answer: str) -> float | None:
        speech = np.pad(self._recordings[text], (SAMPLE_RATE // 2, 0))  # after the tone
        self._microphone.say(speech, then_hang=self._is_microphone_cut)
        self._is_microphone_cut = False
        waited_s = self.press("v", answer)
        return None if waited_s is None else max(0.0, waited_s - len(speech) / SAMPLE_RATE)

    def wait_for(self, text: str, since: int) -> float | None:
        started = time.monotonic()
        while not (self._has_heard(text, since) or (self._failure and self._has_heard(self._failure, since))):
            if time.monotonic() - started > _TIMEOUT_S or self.process.poll() is not None:
                print(f"No {text!r} in:", *self.lines[since:], file=sys.stderr)
                return None
            time.sleep(0.02)
        return time.monotonic() - started

    def _has_heard(self, text: str, since: int) -> bool:
        return any(text.lower() in line.lower() for line in self.lines[since:])

    def usage(self, seconds: float) -> dict[str, list[float]]:
        """By process. The least of several samples, since a sentence being spoken has a timer and pipes of its own."""
        samples = defaultdict(list)
        for _ in range(10):
            for each in (self.process, *self.process.children()):
                with suppress(psutil.Error):
                    if (command := each.cmdline())[1:2] == ["-m"]:  # not aplay
                        name = command[3] if command[2].endswith("on_demand") else command[2]
                        samples[name].append([each.memory_info().rss / 1e6, each.num_threads(), each.num_fds()])
            time.sleep(seconds / 10)
        return {module.rpartition(".")[2]: np.min(each, axis=0).tolist() for module, each in samples.items()}

    def replace_bundle(self) -> None:
        draft = shutil.copytree(next(self._bundles), self._folder / "draft")
        shutil.rmtree(self._folder / "bundle", ignore_errors=True)
        Path(draft).rename(self._folder / "bundle")

    def _plug_in_sound_card(self) -> None:
        (self._folder / "draft.conf").write_text(self._sound_card)
        (self._folder / "draft.conf").replace(self._folder / "alsa.conf")

    def _unplug_sound_card(self) -> None:
        (self._folder / "alsa.conf").write_text("")
        self._signal("aplay", signal.SIGKILL)

    def _cut_the_microphone(self) -> None:
        self._is_microphone_cut = True

    def _signal(self, name: str, number: int) -> None:
        for child in self.process.children():
            with suppress(psutil.Error):
                if name in str(child.cmdline()):
                    child.send_signal(number)


def run(soak: Soak, minutes: float, calm_s: float) -> bool:
    faults = defaultdict(list)
    requests = defaultdict(list)
    usage: list[dict[str, list[float]]] = []
    soak.wait_for("Keys:", 0)
    started = time.monotonic()
    for fault in itertools.cycle(soak.faults()):
        progress = (time.monotonic() - started) / (60 * minutes)
        if progress > 1 or soak.process.poll() is not None:
            break
        if fault.kills and progress > 0.5 and fault.name in faults:
            continue
        for name, seconds in soak.requests():
            requests[name].append(seconds)
        sample = soak.usage(calm_s)  # while it looks for the target
        requests["stop finding"].append(soak.press("f", messages.NOT_LOOKING.text))
        if progress > 0.5:
            usage.append(sample)
        faults[fault.name].append(soak.inject(fault))
        print(
            f"{progress * minutes:.1f} min", fault.name, json.dumps([faults[fault.name][-1], sample]), file=sys.stderr
        )
    if untried := [fault.name for fault in soak.faults() if fault.name not in faults]:
        print(f"The run ended before it tried: {', '.join(untried)}.\n")
    return all([_report_times(faults, requests), _report_usage(usage), not untried, soak.process.poll() is None])


def _report_times(
    faults: dict[str, list[tuple[float | None, float | None]]], requests: dict[str, list[float | None]]
) -> bool:
    def slowest(times: list[float | None]) -> float:
        return max(np.inf if each is None else each for each in times)

    results = [
        (name, len(each), slowest([told for told, _ in each]), slowest([mended for _, mended in each]))
        for name, each in faults.items()
    ]
    results += [(name, len(each), 0.0, slowest(each)) for name, each in requests.items()]
    rows = [
        {
            "Fault or request": name,
            "Times": str(count),
            "Slowest announcement": f"{told:.1f} s" if told else "",
            "Slowest recovery or answer": f"{answered:.1f} s",
        }
        for name, count, told, answered in results
    ]
    print(markdown(rows), end="\n\n")
    return all(told <= _TELL_WITHIN_S and answered < np.inf for _, _, told, answered in results)


def _report_usage(usage: list[dict[str, list[float]]]) -> bool:
    is_flat = len(usage) > 1
    for process in sorted({name for sample in usage for name in sample}):
        samples = [sample[process] for sample in usage if process in sample]
        third = max(1, len(samples) // 3)
        for column, (unit, growth) in enumerate(_GROWTH.items()):
            first, last = (
                statistics.median(row[column] for row in part) for part in (samples[:third], samples[-third:])
            )
            print(f"{process}: {first:.0f} {unit} at the start of the second half, and {last:.0f} at its end")
            is_flat &= last <= first * (1 + growth)
    return is_flat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("minutes", type=float, nargs="?", default=120)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    other = next(name for name in SHIPPED if name != DEFAULT_MODEL)
    parser.add_argument("--replacement", default=other, help="the model that is put in its folder meanwhile")
    parser.add_argument("--find", default="a person")
    parser.add_argument("--calm", type=float, default=20, help="seconds before each fault")
    options = parser.parse_args()
    bundles = [find_bundle(name).folder for name in (options.model, options.replacement)]
    for name in (MATCHER, RECOGNISER):
        find_speech_model(name)
    prepare_vlm()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), Camera(options.video), bundles, options.find)
        try:
            passed = run(soak, options.minutes, options.calm)
        finally:
            with suppress(psutil.Error):
                soak.process.terminate()
            soak.process.wait()
    print("Passed." if passed else "Failed.", flush=True)
    os._exit(not passed)  # the camera's thread is inside OpenCV, and would abort Python's shutdown


if __name__ == "__main__":
    main()
