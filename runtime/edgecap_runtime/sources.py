"""Where frames come from: a camera, a stream, or a video that plays in real time."""

import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, cast

import cv2

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.preprocess import Pixels

OPEN_TIMEOUT_S = 10
_STREAM_READ_TIMEOUT_S = 5
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 4.0
# FFmpeg keeps several frames for each thread, and by default starts a thread for each core.
_DECODER_THREADS = 2


class Source(Protocol):
    no_picture: str  # the message for when no first frame comes

    def frames(self, stopping: threading.Event) -> Iterator[Pixels]:
        """Yield each frame when it is due. Ends with no frame at all if the source cannot be opened."""


class Camera:
    """An index, a device path, a stream URL or a GStreamer pipeline. Once it has worked, it is reopened."""

    def __init__(self, source: int | str) -> None:
        self._source = f"/dev/video{source}" if str(source).isdecimal() else str(source)
        self._parameters: list[int] = []
        shown = re.sub(r"(?<=://)\S*@|\?\S*", "", self._source)  # without passwords and tokens
        if re.match(r"\w+://", self._source):
            self._api = cv2.CAP_FFMPEG
            self._parameters = [
                *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_S * 1000),
                *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, _STREAM_READ_TIMEOUT_S * 1000),
                *(cv2.CAP_PROP_N_THREADS, 1),  # each further thread would delay frames by one
            ]
            self.no_picture = f"The stream {shown} gives no picture. Check the address, and that it is on."
        elif "!" in self._source:
            if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
                raise EdgecapError(
                    "This OpenCV has no GStreamer, so it cannot open a pipeline. Use the system's OpenCV, not pip's."
                )
            self._api = cv2.CAP_GSTREAMER
            self.no_picture = "The GStreamer pipeline gives no picture. Try it with gst-launch-1.0."
        else:
            _check_device(Path(self._source))
            self._api = cv2.CAP_V4L2
            self.no_picture = (
                f"The camera {shown} gives no picture: it is busy, or is no capture device. "
                f"Close the program that `fuser -v {shown}` names, or choose another --camera."
            )

    def frames(self, stopping: threading.Event) -> Iterator[Pixels]:
        has_worked, retry_s = False, _FIRST_RETRY_S
        while True:
            for pixels, _ in _read_all(cv2.VideoCapture(self._source, self._api, self._parameters)):
                has_worked, retry_s = True, _FIRST_RETRY_S
                yield pixels
            if not has_worked or stopping.wait(retry_s):
                return
            retry_s = min(retry_s * 2, _LONGEST_RETRY_S)


class Video:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise EdgecapError(f"There is no video at {path}. Check the path.")
        self._path = path.absolute()  # FFmpeg would take the start of "12:30.mp4" for a protocol
        self.no_picture = f"{path} is not a video that can be read. Check that it is whole, or convert it to MP4."

    def frames(self, stopping: threading.Event) -> Iterator[Pixels]:
        capture = cv2.VideoCapture(str(self._path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, _DECODER_THREADS])
        interval_s = 1 / max(capture.get(cv2.CAP_PROP_FPS), 1.0)
        started, due_s = None, -interval_s
        for pixels, position_s in _read_all(capture):
            started = started or time.monotonic()
            due_s = position_s if position_s > due_s else due_s + interval_s  # raw streams have no timestamps
            if stopping.wait(started + due_s - time.monotonic()):
                return
            yield pixels


def _check_device(device: Path) -> None:
    if not device.exists():
        others = ", ".join(sorted(str(path) for path in Path("/dev").glob("video*")))
        cure = f"Choose one of {others} with --camera." if others else "Plug one in, or use --video FILE."
        raise EdgecapError(f"There is no camera at {device}. {cure}")
    if not device.is_char_device():
        raise EdgecapError(f"{device} is not a camera. To play a file, use --video.")
    if not os.access(device, os.R_OK | os.W_OK):
        raise EdgecapError(f"You may not use {device}. Run `sudo usermod -aG video $USER` and log in again.")


def _read_all(capture: cv2.VideoCapture) -> Iterator[tuple[Pixels, float]]:
    try:
        while True:
            got_frame, pixels = capture.read()
            if not got_frame:
                return
            yield cast(Pixels, pixels), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
    finally:
        capture.release()
