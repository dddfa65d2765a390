"""Runs `edgecap run` on a looped video while its camera, model, speech engine and sound card keep failing.

Usage: soak.py VIDEO [MINUTES]. Exits with 1 unless every fault is told and mended, and nothing leaks.
"""

import http.server
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil

from edgecap.bundles import find_bundle
from edgecap.evaluation.bench.table import markdown
from edgecap_runtime import messages
from edgecap_runtime.camera.sources import Video

_CALM_S, _PATIENCE_S = 20.0, 60.0  # a fault of speech shows only when there is something to say
_SOUND_CARD = "pcm.!default { type null }"
_GROWTH = {"MB": 0.05, "threads": 0.0, "files": 0.0}  # allowed, from the first third of the run to the last


class Camera(http.server.ThreadingHTTPServer):
    """MJPEG on loopback, with a sensor's noise."""

    def __init__(self, video: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Viewer)
        self.trouble, self.jpeg = "", b""
        self.new_frame = threading.Condition()
        for work in (self.serve_forever, lambda: self._film(video)):
            threading.Thread(target=work, daemon=True).start()

    def _film(self, video: Path) -> None:
        random = np.random.default_rng(0)
        while True:
            for pixels in Video(video).frames(threading.Event()):
                if self.trouble != "frozen":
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
            while self.server.trouble != "unplugged":
                with self.server.new_frame:
                    self.server.new_frame.wait()
                if self.server.trouble != "stalled":
                    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n"
                    self.wfile.write(part % (len(self.server.jpeg), self.server.jpeg))

    def log_message(self, *_: object) -> None:
        pass


class Soak:
    def __init__(self, process: psutil.Popen, camera: Camera, sound_card: Path) -> None:
        self._process, self._camera, self._sound_card = process, camera, sound_card
        self.lines: list[str] = []
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in self._process.stdout:
            self.lines.append(line)

    def faults(self) -> Iterator[tuple[str, Callable[[], object], str, str]]:
        """Each with what causes it, the words that tell of it, and those that tell of its end."""
        for trouble in ("unplugged", "stalled", "frozen"):
            cause = lambda trouble=trouble: setattr(self._camera, "trouble", trouble)  # noqa: E731
            yield f"camera {trouble}", cause, messages.CAMERA_STOPPED.text, messages.CAMERA_BACK.text
        for name, number in (("killed", signal.SIGKILL), ("hung", signal.SIGSTOP)):
            yield (
                f"model {name}",
                self._signal("model_server", number),
                messages.MODEL_STOPPED.text,
                messages.MODEL_BACK.text,
            )
            yield f"speech {name}", self._signal("engine_process", number), messages.SPEECH_STOPPED.text, ""
        yield "sound card unplugged", lambda: self._sound_card.write_text(""), "Waiting for it", messages.READY.text

    def suffer(self, cause: Callable[[], object], told: str, mended: str) -> tuple[float | None, float | None]:
        """The seconds until it was told, and from the repair until a description was heard again."""
        since = len(self.lines)
        cause()
        told_s = self.wait_for(told, since)
        since = next((index for index in range(since, len(self.lines)) if told in self.lines[index]), since)
        self._camera.trouble = ""
        self._sound_card.write_text(_SOUND_CARD)
        mended_s = self.wait_for(mended or '"kind": "caption"', since)
        return told_s, mended_s if self.wait_for('"kind": "caption"', since) is not None else None

    def wait_for(self, text: str, since: int) -> float | None:
        started = time.monotonic()
        while not any(text in line for line in self.lines[since:]):
            if time.monotonic() - started > _PATIENCE_S:
                return None
            time.sleep(0.02)
        return time.monotonic() - started

    def usage(self) -> dict[str, float]:
        """The least of a few looks, since a sentence being spoken has a player and a timer of its own."""
        looks = []
        for _ in range(10):
            with suppress(psutil.Error):
                family = [self._process, *self._process.children(recursive=True)]
                looks.append([(each.memory_info().rss / 1e6, each.num_threads(), each.num_fds()) for each in family])
            time.sleep(_CALM_S / 10)
        return dict(zip(_GROWTH, np.min([np.sum(look, axis=0) for look in looks], axis=0).tolist(), strict=True))

    def _signal(self, module: str, number: int) -> Callable[[], object]:
        return lambda: [each.send_signal(number) for each in self._process.children() if module in str(each.cmdline())]


def main(video: Path, minutes: float) -> bool:
    camera, outcomes, usage = Camera(video), dict[str, list[tuple[float | None, float | None]]](), []
    with tempfile.TemporaryDirectory() as folder:
        sound_card = Path(folder, "alsa.conf")
        sound_card.write_text(_SOUND_CARD)
        url, bundle = f"http://127.0.0.1:{camera.server_port}/", find_bundle(None).folder
        command = [sys.executable, "-m", "edgecap", "run", "--json", "--camera", url, "--model", str(bundle)]
        env = {**os.environ, "ALSA_CONFIG_PATH": str(sound_card)}
        with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env) as process:
            try:
                soak, ends_at = Soak(process, camera, sound_card), time.monotonic() + 60 * minutes
                for name, *fault in itertools.cycle(soak.faults()):
                    if time.monotonic() > ends_at or process.poll() is not None:
                        break
                    usage.append(soak.usage())
                    outcomes.setdefault(name, []).append(soak.suffer(*fault))  # type: ignore[arg-type]
                    print(name, json.dumps([outcomes[name][-1], usage[-1]]), file=sys.stderr, flush=True)
                survived = process.poll() is None
            finally:
                process.terminate()
    return report(outcomes, usage) and survived


def report(outcomes: dict[str, list[tuple[float | None, float | None]]], usage: list[dict[str, float]]) -> bool:
    def slowest(seconds: tuple[float | None, ...]) -> str:
        return "never" if None in seconds else f"{max(filter(None, seconds), default=0):.1f} s"

    rows = []
    for name, each in outcomes.items():
        told, mended = zip(*each, strict=True)
        rows.append(
            {"Fault": name, "Times": str(len(each)), "Told within": slowest(told), "Mended within": slowest(mended)}
        )
    print(markdown(rows))
    third, is_flat = max(1, len(usage) // 3), True
    for name, growth in _GROWTH.items():
        first, last = (statistics.median(each[name] for each in part) for part in (usage[:third], usage[-third:]))
        print(f"{name}: {first:.0f} in the first third, and {last:.0f} in the last")
        is_flat &= last <= first * (1 + growth)
    return is_flat and not any("never" in row.values() for row in rows)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 30))
