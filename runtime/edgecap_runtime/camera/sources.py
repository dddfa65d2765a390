"""Where frames come from: a camera, a stream, or a video that plays in real time."""

import itertools
import logging
import math
import os
import re
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Protocol, cast

import cv2
import numpy as np

from edgecap_runtime.camera.addresses import ARGUS_FIX, Address, at_host, may_be_address, resolve
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError, StuckError
from edgecap_runtime.settings import CameraSettings
from edgecap_runtime.system import systemd
from edgecap_runtime.system.worker import Backoff

_log = logging.getLogger(__name__)
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".ts", ".3gp", ".h264")
OPEN_TIMEOUT_S = 10
STALLED_S = 2.0  # with no new picture
_KEY_FRAME_WITHIN_S = 30.0  # x264 by default sends one in 250 frames
# As FFmpeg's four letters name them, and a pipeline's elements.
_VIDEO_CODEC = re.compile(
    r"[hx]26[345]|avc[13]|hev[c1]|hvc1|vp[089]|av0?1|f?mp4|mpe?g|xvid|divx|rtspsrc", re.IGNORECASE
)
_READ_TIMEOUT_S = 5
_BLOCKED_S = _READ_TIMEOUT_S + 3
_ARGUS_ATTEMPTS = 3
_USB_FPS = 30  # an exposure may last a whole frame, which blurs a walk at 15
_HALVED_FROM_FPS = 24  # decoding every frame would cost too much
_FLAT = 8  # grey levels
_LONGEST_RETRY_S = 4.0
# FFmpeg keeps several frames for each thread, and by default starts a thread for each core.
_DECODER_THREADS = 2
_SEEK_FROM = 60  # frames. A seek decodes from the key frame before, so a shorter gap is quicker read through
_OPENCV = tuple(map(int, cv2.__version__.split(".")[:2]))
_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class Source(Protocol):
    @property
    def no_picture(self) -> EdgecapError | None:
        """The error for when no first frame comes; None to wait for ever."""

    def frames(self, stopping: threading.Event) -> Iterator[Pixels | None]:
        """Yield each frame when it is due, and None after each failed try. May end with no frame at all."""


class Camera:
    """The first that works of some indices, device paths, stream URLs or pipelines. It is reopened if it fails."""

    def __init__(self, settings: CameraSettings) -> None:
        self._settings = settings
        self._pipeline_read_at = math.inf
        self._errors: dict[str, EdgecapError] = {}  # by cause, so that each is logged once
        self._logged = 0
        self._last: Pixels | None = None
        self._changed_at = -math.inf  # when the picture last differed from the one before
        addresses = list(self._addresses())
        errors = [*self._errors.values(), *(address.no_picture for address in addresses)]
        joined = EdgecapError(" ".join(each.cause for each in errors), " ".join(each.fix for each in errors))
        if not addresses and not settings.wait:
            raise joined
        self.no_picture = None if settings.wait else joined

    def frames(self, stopping: threading.Event) -> Iterator[Pixels | None]:
        keep_trying = self.no_picture is None
        backoff = Backoff(_LONGEST_RETRY_S)
        working = None
        failed_rounds = 0
        while True:
            for address in self._addresses():
                for pixels in self._live_frames(address):
                    keep_trying = True
                    working = address
                    failed_rounds = -1
                    self._log_errors()
                    yield pixels
                self._record(address.no_picture)
                yield None
            if not keep_trying:
                return
            self._log_errors()
            failed_rounds += 1
            if working and working.uses_argus and failed_rounds >= _ARGUS_ATTEMPTS and systemd.is_service():
                raise StuckError("The CSI camera cannot be opened again.", ARGUS_FIX)  # the unit restarts the daemon
            yield None
            if stopping.wait(backoff.next_delay_s()):
                return

    def check_not_blocked(self) -> None:
        """From another thread. Before OpenCV 4.7, a stalled pipeline's read never returns, and keeps the camera."""
        if time.monotonic() - self._pipeline_read_at > _BLOCKED_S:
            raise StuckError("The camera's pipeline is stuck.", "Check the camera's cable.")

    def _live_frames(self, address: Address) -> Iterator[Pixels]:
        """Some drivers repeat their last frame for ever once the camera is gone. A live sensor never does.

        But a video codec drops a still scene's noise, and so repeats its picture until the next key frame.
        """
        capture = _open(address, self._settings.size)
        may_repeat_for_s = _KEY_FRAME_WITHIN_S if _has_video_codec(capture, address) else 0.0
        opened_at = time.monotonic()
        is_halved = address.api == cv2.CAP_V4L2 and capture.get(cv2.CAP_PROP_FPS) >= _HALVED_FROM_FPS
        with closing(_read_all(capture)) as frames:
            for pixels, _ in frames:
                if address.api == cv2.CAP_GSTREAMER:
                    self._pipeline_read_at = time.monotonic()
                if not _is_repeat(pixels, self._last):
                    self._last = pixels
                    self._changed_at = time.monotonic()
                    yield pixels
                elif time.monotonic() - self._changed_at < may_repeat_for_s:
                    yield pixels
                elif time.monotonic() - max(self._changed_at, opened_at) > STALLED_S:
                    self._record(EdgecapError("The camera repeats one frame, so it is opened again."))
                    break
                if is_halved and not capture.grab():  # which does not decode
                    break
        self._pipeline_read_at = math.inf

    def _addresses(self) -> Iterator[Address]:
        for name in self._settings.names:
            try:
                yield resolve(name)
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
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises, with the name, if that is very long)
            if may_be_address(str(path)):
                raise EdgecapError(f"There is no video file{at_host(str(path))}.", "For a stream, use --camera.")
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

    def spread_frames(self, count: int) -> Iterator[Pixels]:
        """About `count` frames, evenly spaced. It seeks, so a long video takes little more time than a short one."""
        capture = cv2.VideoCapture(str(self._path), cv2.CAP_FFMPEG, _thread_limit(_DECODER_THREADS))
        step = math.ceil(capture.get(cv2.CAP_PROP_FRAME_COUNT) / count)
        frames = 0
        for frames, (pixels, _) in enumerate(itertools.islice(_read_all(capture), count), start=1):
            yield pixels
            if step > _SEEK_FROM:
                capture.set(cv2.CAP_PROP_POS_FRAMES, frames * step)
            else:
                for _ in range(step - 1):
                    capture.grab()
        if not frames:
            raise self.no_picture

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


def _has_video_codec(capture: cv2.VideoCapture, address: Address) -> bool:
    """Whether it sends only what has changed between frames. Raw frames and MJPEG keep a sensor's noise."""
    if address.api == cv2.CAP_FFMPEG:
        fourcc = (int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little")
        return bool(_VIDEO_CODEC.search(fourcc.decode("latin-1")))
    return address.api == cv2.CAP_GSTREAMER and bool(_VIDEO_CODEC.search(address.location))


def _is_repeat(pixels: Pixels, last: Pixels | None) -> bool:
    """Darkness and glare can drown a working sensor's noise. They get a hint, and are no fault."""
    if last is None or last.shape != pixels.shape or not np.array_equal(pixels[::16], last[::16]):
        return False
    return np.array_equal(pixels, last) and _FLAT < pixels[::16].mean() < 255 - _FLAT


def rotate(pixels: Pixels, degrees_clockwise: int) -> Pixels:
    turn = _ROTATIONS.get(degrees_clockwise)
    return pixels if turn is None else cast(Pixels, cv2.rotate(pixels, turn))


def _thread_limit(count: int) -> list[int]:
    return [cv2.CAP_PROP_N_THREADS, count] if _OPENCV >= (4, 7) else []


def _open(address: Address, size: tuple[int, int]) -> cv2.VideoCapture:
    timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_S * 1000]
    timeouts += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, _READ_TIMEOUT_S * 1000]
    if address.api == cv2.CAP_FFMPEG:  # each further thread would delay frames by one
        return cv2.VideoCapture(address.location, address.api, timeouts + _thread_limit(1))
    if address.api == cv2.CAP_GSTREAMER:  # before 4.7, a timeout makes the opening fail
        return cv2.VideoCapture(address.location, address.api, timeouts if _OPENCV >= (4, 7) else [])
    capture = cv2.VideoCapture(address.location, address.api)
    capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # USB 2 cannot carry large raw frames
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    capture.set(cv2.CAP_PROP_FPS, _USB_FPS)
    return capture


def _read_all(capture: cv2.VideoCapture) -> Generator[tuple[Pixels, float], None, None]:
    """Upright by a video's own metadata. Left to itself, OpenCV 4.11 ignores that, and 4.6 has the wrong sign."""
    try:
        degrees = 0
        if capture.isOpened() and capture.getBackendName() == "FFMPEG":
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
            degrees = round(capture.get(cv2.CAP_PROP_ORIENTATION_META)) * (-1 if _OPENCV == (4, 6) else 1) % 360
        while True:
            got_frame, pixels = capture.read()
            if not got_frame:
                return
            yield rotate(cast(Pixels, pixels), degrees), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
    finally:
        capture.release()
