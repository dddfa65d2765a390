"""Holds a bundle's files open, so that a running program keeps its model when the folder is replaced or removed."""

import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from edgecap_runtime.errors import StuckError
from edgecap_runtime.model.bundle import MANIFEST, Bundle


class PinnedBundle:
    """`bundle` is a folder of links to our descriptors, for graphs that load late and for a restarted child."""

    def __init__(self, bundle: Bundle) -> None:
        self._changed = StuckError(
            f"The files in {bundle.folder} were overwritten while in use.",
            "Start again. Replace a bundle with `edgecap export` or `mv`, which leave the old files whole.",
        )
        self._stamps: dict[Path, tuple[int, int]] = {}
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edgecap-bundle-")))
            for name in (*bundle.checksums, MANIFEST):
                if (bundle.folder / name).is_file():
                    file = stack.enter_context((bundle.folder / name).open("rb", buffering=0))
                    link = folder / name
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(f"/proc/{os.getpid()}/fd/{file.fileno()}")
                    self._stamps[link] = _stamp(link)
            # The manifest was opened last, so it shows a replacement at any time since the bundle was verified.
            if msgspec.json.decode((folder / MANIFEST).read_bytes())["checksums"] != bundle.checksums:
                raise self._changed
            self.bundle = replace(bundle, folder=folder)
            self.close = stack.pop_all().close

    def check(self) -> None:
        """`cp` writes into the very files that we hold. Only a fresh start then gives a whole model."""
        if any(_stamp(link) != stamp for link, stamp in self._stamps.items()):
            raise self._changed


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
