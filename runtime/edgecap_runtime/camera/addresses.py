"""What a camera's name means. An address may hold a password anywhere, so only its host is ever printed."""

import ctypes
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import cv2

from edgecap_runtime.errors import EdgecapError

CAMERAS_BY_ID = Path("/dev/v4l/by-id")
NO_GSTREAMER = ("This OpenCV has no GStreamer, so it cannot open a pipeline.", "Use the system's OpenCV, not pip's.")
ARGUS_FIX = "Run `sudo systemctl restart nvargus-daemon`, which can refuse all programs after one has died."
_GST_FATAL_ERRORS = 1  # in gstparse.h
# An @ after the first slash leaves it unclear where a password ends, so such an address does not match.
_HOST = re.compile(r"(?:\w*:?//+|\w+:/)?(?:[^/?#]*@)?([\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?(?:[/?][^@]*)?")
_NOT_IN_A_PATH = re.compile(r"[@?=&]|:\d*/|^\s*//|^\s*[\w-]+(\.[\w-]+)+/")


@dataclass(frozen=True)
class Address:
    location: str
    api: int
    no_picture: EdgecapError

    @property
    def uses_argus(self) -> bool:
        return "nvarguscamerasrc" in self.location


def resolve(name: int | str) -> Address:
    """Raises if it is plain, without opening it, that this camera cannot work."""
    location = str(name).strip()
    if re.match(r"\w+://", location):
        cause = f"The stream{at_host(location)} gives no picture."
        return Address(location, cv2.CAP_FFMPEG, EdgecapError(cause, "Check the address, and that it is on."))
    if "!" in location:
        if not has_gstreamer():
            raise EdgecapError(*NO_GSTREAMER)
        fix = "Try it with gst-launch-1.0."
        if _is_malformed(location):
            raise EdgecapError("A pipeline has a mistake, or an element or property that this GStreamer lacks.", fix)
        if "nvarguscamerasrc" in location:
            fix = f"{ARGUS_FIX} Then check the camera's cable."
        return Address(location, cv2.CAP_GSTREAMER, EdgecapError("The pipeline gives no picture.", fix))
    if location == "usb":  # on a board, /dev/video0 is often the CSI port's raw sensor data
        webcam = min(CAMERAS_BY_ID.glob("usb-*-video-index0"), default=None)
        if webcam is None:
            raise EdgecapError("There is no USB camera.", "Plug one in.")
        location = str(webcam.resolve())
    elif location.isdecimal():
        location = f"/dev/video{location}"
    _check_device(location)
    no_picture = EdgecapError(
        f"The camera {location} gives no picture: it is busy, or is no capture device.",
        f"Close the program that `fuser -v {location}` names, or choose another --camera.",
    )
    return Address(location, cv2.CAP_V4L2, no_picture)


def has_gstreamer() -> bool:
    return cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER)


@cache
def _is_malformed(pipeline: str) -> bool:
    """OpenCV runs whatever part of such a pipeline GStreamer could make, and 4.6 then waits for ever."""
    try:
        gstreamer = ctypes.CDLL("libgstreamer-1.0.so.0", os.RTLD_NOLOAD)  # only OpenCV's own can speak for it
    except OSError:
        return False
    gstreamer.gst_init(None, None)
    gstreamer.gst_parse_launch_full.restype = ctypes.c_void_p
    parsed = ctypes.c_void_p(gstreamer.gst_parse_launch_full(os.fsencode(pipeline), None, _GST_FATAL_ERRORS, None))
    if parsed:
        gstreamer.gst_object_unref(parsed)
    return not parsed


def at_host(address: str) -> str:
    """The words " at HOST", or none if the host cannot be told from the rest."""
    match = _HOST.fullmatch(address.strip())
    return f" at {match[1]}" if match else ""


def may_be_address(path: str) -> bool:
    """For a file that does not exist: whether its name is unsafe to print."""
    return bool(_NOT_IN_A_PATH.search(path))


def reads_file(name: int | str, file: Path) -> bool:
    """Whether a URL or a pipeline names this file, by any of its paths."""
    for candidate in _possible_paths(str(name)):
        with suppress(OSError, ValueError):
            if file.samefile(candidate):
                return True
    return False


def _possible_paths(name: str) -> Iterator[str]:
    """FFmpeg and GStreamer have many ways to name a file, so every run of text between delimiters is one."""
    for text in {name, unquote(name), name.replace("\\", "")}:
        ends = [match.start() for match in re.finditer(r"""[\s"'!|?]|$""", text)]
        for start in re.finditer(r"""^|(?<=[:=|"'])|(?<=file://)|(?<=//localhost)""", text):
            yield from (text[start.start() : end] for end in ends if end > start.start())


def _check_device(location: str) -> None:
    device = Path(location)
    if not os.path.exists(location):  # noqa: PTH110 (Path.exists raises on a very long name)
        if not location.startswith("/dev/") or may_be_address(location):
            raise EdgecapError(
                f"The camera{at_host(location)} is no device, and its address is not a whole URL.",
                "Give an index, a path in /dev, usb, a pipeline, or a URL such as rtsp://host/path.",
            )
        others = ", ".join(sorted(str(path) for path in Path("/dev").glob("video*")))
        fix = (
            f"Choose one of {others} with --camera."
            if others
            else "Plug one in. `edgecap run --video FILE` needs none."
        )
        raise EdgecapError(f"There is no camera at {device}.", fix)
    if not device.is_char_device():
        raise EdgecapError(f"{device} is not a camera.", "To play a file, use `edgecap run --video FILE`.")
    if not os.access(device, os.R_OK | os.W_OK):
        raise EdgecapError(f"You may not use {device}.", "Run `sudo usermod -aG video $USER` and log in again.")
