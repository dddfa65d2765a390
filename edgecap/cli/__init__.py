"""The `edgecap` command. Each command imports its work late, so that starting one loads no PyTorch."""

import io
import os
import signal
import sys
import threading


def main() -> None:
    if os.name != "posix":
        sys.exit("edgecap: It needs Linux, which on Windows means WSL.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # while importing there is nothing to tidy, or to print
    from edgecap_runtime.system.board import hide_offline_cores

    hide_offline_cores()
    # Our own messages name the cause of a camera's failure. OpenCV's and FFmpeg's would bury them.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "5")  # seconds until a stalled camera is reopened
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Text that was read need not fit the locale's encoding, and a file name need not be UTF-8.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")

    from edgecap.cli.app import run_app
    from edgecap_runtime.camera.pipeline import is_still_reading
    from edgecap_runtime.system.worker import WorkerThread

    status = run_app()
    if is_still_reading() or any(isinstance(thread, WorkerThread) for thread in threading.enumerate()):
        # It is stuck in a native call, such as a stalled camera's read, and would abort Python's shutdown if it woke.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
