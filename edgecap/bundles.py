"""Turns `--model` into a bundle, exporting a checkpoint on its first use."""

import hashlib
import math
import shutil
from contextlib import closing, suppress
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from edgecap.progress import note
from edgecap.weights import CHECKPOINT_CONFIG, DEFAULT_MODEL, SHIPPED, find_checkpoint
from edgecap_runtime.errors import DownloadNeededError, EdgecapError, NonFatalError
from edgecap_runtime.language.en import refusal_messages
from edgecap_runtime.model.bundle import TEXT_ENCODER, Bundle, Precision, is_bundle, open_bundle
from edgecap_runtime.system.child import Child
from edgecap_runtime.system.files import cache_folder, default_bundle_folder
from edgecap_runtime.system.storage import sha256_of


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
    name = f"{sha256_of(checkpoint / CHECKPOINT_CONFIG)[:16]}-{precision}-{'tensorrt' if tensorrt else 'cpu'}"
    cached = (cache_folder() / "bundles" / f"{name}-{_exporter_fingerprint()}").absolute()
    with suppress(EdgecapError):  # a copy of ours that is missing or damaged is made again
        return open_bundle(cached)
    if not may_export and find_spec("torch"):
        raise NonFatalError(f"{model} is not exported yet.", "The first `edgecap run` exports it, while online.")
    _export_in_child(f"{model} to {precision.upper()}", "export", checkpoint, cached, precision, None, tensorrt)
    for outdated in set(cached.parent.glob(f"{name}-*")) - {cached}:
        shutil.rmtree(outdated, ignore_errors=True)
    return open_bundle(cached)


def find_text_encoder(may_download: bool = True) -> Path:
    """The folder of SigLIP 2's text tower in INT8, which is downloaded and exported at its first need."""
    folder = (cache_folder() / "text-encoder").absolute()
    with suppress(EdgecapError):
        TEXT_ENCODER.open(folder)
        return folder
    if not may_download and find_spec("torch"):  # without it no download would help, as the export's error says
        raise DownloadNeededError(refusal_messages.DOWNLOAD_NEEDED, "`edgecap find` downloads it, with that phrase.")
    _export_in_child("the text encoder", "export_text_encoder", folder)
    return folder


def _export_in_child(what: str, function: str, *arguments: object) -> None:
    """PyTorch's memory is only given back when its process ends."""
    if not find_spec("torch"):
        raise EdgecapError(f"Exporting {what} needs the package torch.", "Install edgecap in full, or use a bundle.")
    note(f"Exporting {what}. This happens once.")
    with closing(Child("The export", "edgecap_export")) as child:
        child.start(math.inf)
        child.ask(math.inf, function, *arguments)


def _exporter_fingerprint() -> str:
    """Of all that shapes a bundle, so that an upgrade does not keep old graphs."""
    own = Path(__file__).parent
    sources = [*Path(str(files("edgecap_export"))).glob("*.py"), *own.glob("models/**/*.py"), *own.glob("names/*.*")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()[:8]
