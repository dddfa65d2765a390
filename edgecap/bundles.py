"""Turns `--model` into a bundle, exporting a checkpoint on its first use."""

import math
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import msgspec

from edgecap.progress import note
from edgecap.weights import CHECKPOINT_CONFIG, DEFAULT_MODEL, SHIPPED, find_checkpoint
from edgecap_runtime.errors import DownloadNeededError, EdgecapError, NonFatalError
from edgecap_runtime.language.en.refusal_messages import FIXES, Refusal
from edgecap_runtime.model.bundle import TEXT_ENCODER, Bundle, Precision, is_bundle, open_bundle
from edgecap_runtime.system.child import Child
from edgecap_runtime.system.files import cache_folder, decode_json, default_bundle_folder
from edgecap_runtime.system.storage import sha256_of, to_json, write_file, writing


def find_bundle(
    model: str | None, may_export: bool = True, precision: Precision = "int8", tensorrt: bool = False
) -> Bundle:
    """`precision` and `tensorrt` say how to export a checkpoint. A bundle is taken as it is."""
    if model is None and default_bundle_folder().exists():
        note(f"Using your export in {default_bundle_folder()}")
        return open_bundle(default_bundle_folder())
    model = os.path.expanduser(model or DEFAULT_MODEL)  # noqa: PTH111 - Path raises for an unknown user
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
    name = f"{sha256_of(checkpoint / CHECKPOINT_CONFIG)[:16]}-{precision}-{'tensorrt' if tensorrt else 'cpu'}"
    cached = (cache_folder() / "bundles" / name).absolute()
    record = cached.with_name(f"{name}.sources")
    if _sources_are_unchanged(record):
        with suppress(EdgecapError):  # a copy of ours that is missing or damaged is made again
            return open_bundle(cached)
    if not may_export and find_spec("torch"):
        raise NonFatalError(f"{model} is not exported yet.", "The first `edgecap run` exports it, while online.")
    with writing(record):
        record.unlink(missing_ok=True)
    what = f"{model} to {precision.upper()}"
    modules = _export_in_child(what, "export_for_first_use", checkpoint, cached, precision, tensorrt)
    _record_sources(record, modules)
    for outdated in cached.parent.glob(f"{name}-*"):  # as earlier releases named them
        shutil.rmtree(outdated, ignore_errors=True)
    return open_bundle(cached)


def find_text_encoder(may_download: bool = True) -> Path:
    """The folder of SigLIP 2's text tower in INT8, which is downloaded and exported at its first need."""
    folder = (cache_folder() / "text-encoder").absolute()
    with suppress(EdgecapError):
        TEXT_ENCODER.open(folder)
        return folder
    if not may_download and find_spec("torch"):  # without it no download would help, as the export's error says
        raise DownloadNeededError(Refusal.DOWNLOAD_NEEDED.value, FIXES[Refusal.DOWNLOAD_NEEDED])
    _export_in_child("the text encoder", "export_text_encoder", folder)
    return folder


def _export_in_child(what: str, function: str, *arguments: object) -> list[str]:
    """Returns the files of our modules that it used. PyTorch's memory is only given back when its process ends."""
    if not find_spec("torch"):
        raise EdgecapError(f"Exporting {what} needs the package torch.", "Install edgecap in full, or use a bundle.")
    note(f"Exporting {what}. This happens once.")
    with closing(Child("The export", "edgecap_export")) as child:
        child.start(math.inf)
        return child.ask(math.inf, function, *arguments)


def _record_sources(record: Path, modules: Iterable[str]) -> None:
    """Store the checksums of all that shaped a bundle, so that an upgrade does not keep old graphs.

    That is each module that the export loaded, and the data in those modules' packages. No list is kept by hand.
    """
    sources = {Path(module) for module in modules}
    for package in {source.parent for source in sources}:
        sources.update(_data_files(package))
    checksums = {
        f"{name}/{source.relative_to(folder)}": sha256_of(source)
        for name, folder in _package_folders().items()
        for source in sorted(sources)
        if source.is_relative_to(folder)
    }
    write_file(record, to_json(checksums))


def _data_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name == "__pycache__" or path.suffix == ".py":
            continue
        if path.is_file():
            yield path
        elif not (path / "__init__.py").exists() and not (path / CHECKPOINT_CONFIG).exists():
            yield from _data_files(path)  # but no subpackage, and no checkpoint, which the bundle's name covers


def _sources_are_unchanged(record: Path) -> bool:
    folders = _package_folders()
    try:
        checksums = decode_json(record.read_bytes(), dict[str, str])
        for source, checksum in checksums.items():
            package, _, name = source.partition("/")
            if sha256_of(folders[package] / name) != checksum:
                return False
    except (OSError, KeyError, msgspec.DecodeError):
        return False
    return bool(checksums)


def _package_folders() -> dict[str, Path]:
    return {name: Path(str(files(name))) for name in ("edgecap", "edgecap_export", "edgecap_runtime")}
