"""Turns `--model` into a bundle, exporting a checkpoint on its first use."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import typer

from edgecap.progress import note
from edgecap.weights import CHECKPOINT_CONFIG, DEFAULT_MODEL, SHIPPED, find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.bundle import FORMAT_VERSION, Bundle, Precision, is_bundle, open_bundle
from edgecap_runtime.system.files import cache_folder, default_bundle_folder
from edgecap_runtime.system.storage import sha256_of

_TIDY_S = 0.5  # for a stopped export to remove its half-written bundle


def find_bundle(
    model: str | None, may_export: bool = True, precision: Precision = "int8", tensorrt: bool = False
) -> Bundle:
    """`precision` and `tensorrt` say how to export a checkpoint. A bundle is taken as it is."""
    if model is None and default_bundle_folder().exists():
        note(f"Using your export in {default_bundle_folder()}")
        return open_bundle(default_bundle_folder())
    model = model or DEFAULT_MODEL
    if model not in SHIPPED and is_bundle(Path(model)):
        return open_bundle(Path(model))
    try:
        checkpoint = find_checkpoint(model).absolute()
    except EdgecapError:
        raise EdgecapError(
            f"No bundle or checkpoint at {model}.",
            f"Name a folder made by `edgecap export`, or a shipped model: {', '.join(SHIPPED)}.",
        ) from None
    # The config holds the checksums of the checkpoint's other files, so new weights get a new folder.
    name = f"{sha256_of(checkpoint / CHECKPOINT_CONFIG)[:16]}-{FORMAT_VERSION}-{precision}"
    cached = cache_folder() / "bundles" / (f"{name}-tensorrt" if tensorrt else name)
    with suppress(EdgecapError):  # a copy of ours that is missing or damaged is made again
        return open_bundle(cached)
    if not may_export:
        raise EdgecapError(
            f"{model} is not exported yet.", "Run `edgecap export --int8` while online, or pass --model."
        )
    note(f"Exporting {model} to {precision.upper()}. This happens once.")
    _export_in_child(checkpoint, cached.absolute(), [f"--{precision}", *["--target=tensorrt"] * tensorrt])
    return open_bundle(cached)


def _export_in_child(checkpoint: Path, bundle: Path, options: list[str]) -> None:
    """PyTorch's memory is only given back when its process ends."""
    command = [
        sys.executable,
        "-m",
        "edgecap",
        "export",
        f"--checkpoint={checkpoint}",
        f"--output={bundle}",
        "--no-build",
        *options,
    ]
    # `-m` imports from the working folder, so it must be neither the user's nor the checkpoint's.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd="/") as child:
        try:
            status = child.wait()
        finally:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_TIDY_S)
            child.kill()
    if status < 0:
        raise EdgecapError("The export was killed, perhaps for lack of memory.", "Export on another machine.")
    if status:
        raise typer.Exit(status)  # it has printed the reason
