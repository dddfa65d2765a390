"""Where frames come from: a camera, a stream, or a video that plays in real time."""

import logging
import os
import re
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import CameraSettings
from edgecap_runtime.system.worker import Backoff

_log = logging.getLogger(__name__)
CAMERAS_BY_ID = Path("/dev/v4l/by-id")
NO_GSTREAMER = ("This OpenCV has no GStreamer, so it cannot open a pipeline.", "Use the system's OpenCV, not pip's.")
OPEN_TIMEOUT_S = 10
STALLED_S = 2.0  # with no new picture
_STREAM_READ_TIMEOUT_S = 5
_FLAT = 8  # grey levels
_LONGEST_RETRY_S = 4.0
# FFmpeg keeps several frames for each thread, and by default starts a thread for each core.
_DECODER_THREADS = 2


class Source(Protocol):
    @property
    def no_picture(self) -> EdgecapError | None:
        """The error for when no first frame comes; None to wait for ever."""

    def frames(self, stopping: threading.Event) -> Iterator[Pixels | None]:
        """Yield each frame when it is due, and None after each failed try. May end with no frame at all."""


@dataclass(frozen=True)
class _Address:
    location: str
    api: int
    no_picture: EdgecapError
    parameters: Sequence[int] = ()


def _resolve(name: int | str) -> _Address:
    """Raises if it is plain, without opening it, that this camera cannot work."""
    location = f"/dev/video{name}" if str(name).isdecimal() else str(name)
    if re.match(r"\w+://", location):
        shown = re.sub(r"(?<=://)\S*@|\?\S*", "", location)  # without passwords and tokens
        parameters = [
            *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_S * 1000),
            *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, _STREAM_READ_TIMEOUT_S * 1000),
            *_thread_limit(1),  # each further thread would delay frames by one
        ]
        no_picture = EdgecapError(f"The stream {shown} gives no picture.", "Check the address, and that it is on.")
        return _Address(location, cv2.CAP_FFMPEG, no_picture, parameters)
    if "!" in location:
        if not has_gstreamer():
            raise EdgecapError(*NO_GSTREAMER)
        no_picture = EdgecapError("The pipeline gives no picture.", "Try it with gst-launch-1.0.")
        return _Address(location, cv2.CAP_GSTREAMER, no_picture)
    if location == "usb":  # on a board, /dev/video0 is often the CSI port's raw sensor data
        webcam = min(CAMERAS_BY_ID.glob("usb-*-video-index0"), default=None)
        if webcam is None:
            raise EdgecapError("There is no USB camera.", "Plug one in.")
        location = str(webcam.resolve())
    _check_device(Path(location))
    no_picture = EdgecapError(
        f"The camera {location} gives no picture: it is busy, or is no capture device.",
        f"Close the program that `fuser -v {location}` names, or choose another --camera.",
    )
    return _Address(location, cv2.CAP_V4L2, no_picture)


def has_gstreamer() -> bool:
    return cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER)


def _thread_limit(count: int) -> list[int]:
    # Debian 12's OpenCV 4.6 is too old to be told.
    return [cv2.CAP_PROP_N_THREADS, count] if hasattr(cv2, "CAP_PROP_N_THREADS") else []


class Camera:
    """The first that works of some indices, device paths, stream URLs or pipelines. It is reopened if it fails."""

    def __init__(self, settings: CameraSettings) -> None:
        self._names = settings.source if isinstance(settings.source, list) else [settings.source]
        self._errors: dict[str, EdgecapError] = {}  # by cause, so that each is logged once
        self._logged = 0
        self._last: Pixels | None = None
        addresses = list(self._addresses())
        errors = [*self._errors.values(), *(address.no_picture for address in addresses)]
        joined = EdgecapError(" ".join(each.cause for each in errors), " ".join(each.fix for each in errors))
        if not addresses and not settings.wait:
            raise joined
        self.no_picture = None if settings.wait else joined

    def frames(self, stopping: threading.Event) -> Iterator[Pixels | None]:
        keep_trying, backoff = self.no_picture is None, Backoff(_LONGEST_RETRY_S)
        while True:
            for address in self._addresses():
                for pixels in self._distinct_frames(address):
                    keep_trying = True
                    self._log_errors()
                    yield pixels
                self._record(address.no_picture)
                yield None
            if not keep_trying:
                return
            self._log_errors()
            yield None
            if stopping.wait(backoff.next_delay_s()):
                return

    def _distinct_frames(self, address: _Address) -> Iterator[Pixels]:
        """Some drivers repeat their last frame for ever once the camera is gone. A live sensor never does."""
        changed_at = time.monotonic()
        with closing(_read_all(cv2.VideoCapture(address.location, address.api, address.parameters))) as frames:
            for pixels, _ in frames:
                if not _is_repeat(pixels, self._last):
                    self._last, changed_at = pixels, time.monotonic()
                    yield pixels
                elif time.monotonic() - changed_at > STALLED_S:
                    self._record(EdgecapError("The camera repeats one frame, so it is opened again."))
                    return

    def _addresses(self) -> Iterator[_Address]:
        for name in self._names:
            try:
                yield _resolve(name)
            except EdgecapError as error:
                self._record(error)

    def _record(self, error: EdgecapError) -> None:
        self._errors.setdefault(error.cause, error)

    def _log_errors(self) -> None:
        for error in list(self._errors.values())[self._logged :]:
            _log.warning("%s", error)
        self._logged = len(self._errors)


class Video:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise EdgecapError(f"There is no video at {path}.", "Check the path.")
        self._path = path.absolute()  # FFmpeg would take the start of "12:30.mp4" for a protocol
        self.no_picture = EdgecapError(
            f"{path} is not a video that can be read.", "Check that it is whole, or convert it to MP4."
        )

    def frames(self, stopping: threading.Event) -> Iterator[Pixels]:
        started = None
        for pixels, due_s in self.timed_frames():
            started = started or time.monotonic()
            if stopping.wait(started + due_s - time.monotonic()):
                return
            yield pixels

    def length_s(self) -> float:
        """An estimate, in some containers."""
        capture = cv2.VideoCapture(str(self._path), cv2.CAP_FFMPEG)
        return capture.get(cv2.CAP_PROP_FRAME_COUNT) / max(capture.get(cv2.CAP_PROP_FPS), 1.0)

    def timed_frames(self) -> Iterator[tuple[Pixels, float]]:
        """Each frame and its second, without waiting."""
        capture = cv2.VideoCapture(str(self._path), cv2.CAP_FFMPEG, _thread_limit(_DECODER_THREADS))
        interval_s = 1 / max(capture.get(cv2.CAP_PROP_FPS), 1.0)
        due_s = -interval_s
        for pixels, position_s in _read_all(capture):
            due_s = position_s if position_s > due_s else due_s + interval_s  # raw streams have no timestamps
            yield pixels, due_s
        if due_s >= 0 and due_s + 1 < 0.9 * (length_s := self.length_s()):
            _log.warning("%s ended after %.0f of its %.0f seconds. It may be cut short.", self._path, due_s, length_s)


def open_source(video: Path | None, settings: CameraSettings) -> Source:
    return Video(video) if video else Camera(settings)


def _is_repeat(pixels: Pixels, last: Pixels | None) -> bool:
    """Darkness and glare can drown a working sensor's noise. They get a hint, and are no fault."""
    if last is None or last.shape != pixels.shape or not np.array_equal(pixels[::16], last[::16]):
        return False
    return np.array_equal(pixels, last) and _FLAT < pixels[::16].mean() < 255 - _FLAT


def _check_device(device: Path) -> None:
    if not device.exists():
        others = ", ".join(sorted(str(path) for path in Path("/dev").glob("video*")))
        fix = f"Choose one of {others} with --camera." if others else "Plug one in, or use --video FILE."
        raise EdgecapError(f"There is no camera at {device}.", fix)
    if not device.is_char_device():
        raise EdgecapError(f"{device} is not a camera.", "To play a file, use --video.")
    if not os.access(device, os.R_OK | os.W_OK):
        raise EdgecapError(f"You may not use {device}.", "Run `sudo usermod -aG video $USER` and log in again.")


def _read_all(capture: cv2.VideoCapture) -> Generator[tuple[Pixels, float], None, None]:
    try:
        while True:
            got_frame, pixels = capture.read()
            if not got_frame:
                return
            yield cast(Pixels, pixels), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
    finally:
        capture.release()
