"""Pretrained files from Hugging Face, by name and revision."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from edgecap.progress import note, track
from edgecap_runtime.errors import EdgecapError

WEIGHTS = "model.safetensors"
_CHUNK_BYTES = 16 << 20


@contextmanager
def _online(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's HTTP client has its own exceptions, which differ by version
        if isinstance(error, OSError) and error.filename:  # the disk's fault, and not the network's
            raise
        raise EdgecapError(
            f"Cannot download {name} from huggingface.co ({type(error).__name__}).",
            "The first use needs the network, once: connect and try again, or use a bundle from another machine.",
        ) from None


def download(name: str, file: str = WEIGHTS, revision: str | None = None) -> Path:
    with _online(name):
        with suppress(FileNotFoundError):  # a copy in the cache needs no network
            return Path(hub.hf_hub_download(name, file, revision=revision, local_files_only=True))
        # This fails at once offline, where a download retries in silence.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision))
        return Path(hub.hf_hub_download(name, file, revision=revision))


def download_tensors(name: str, prefix: str, revision: str | None = None) -> Path:
    """A safetensors file of the tensors whose names start with `prefix`, fetched by range requests."""
    path = hub.cached_assets_path("edgecap", name, revision or "main") / f"{prefix}safetensors"
    if path.exists():
        return path

    def fetch(start: int, end: int) -> bytes:
        with _online(name):
            url, headers = hub.hf_hub_url(name, WEIGHTS, revision=revision), {"Range": f"bytes={start}-{end - 1}"}
            response = hub.get_session().get(url, headers=build_hf_headers() | headers, timeout=60)
            if len(response.raise_for_status().content) != end - start:
                raise ConnectionError
            return response.content

    data_start = 8 + int.from_bytes(fetch(0, 8), "little")
    tensors = {key: entry for key, entry in json.loads(fetch(8, data_start)).items() if key.startswith(prefix)}
    offsets = [offset for entry in tensors.values() for offset in entry["data_offsets"]]
    first, last = min(offsets, default=0), max(offsets, default=0)  # the format orders tensors by name
    for entry in tensors.values():
        entry["data_offsets"] = [offset - first for offset in entry["data_offsets"]]
    header = json.dumps(tensors, sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            if shutil.disk_usage(path.parent).free < last - first:
                raise EdgecapError(f"{path.parent} has no room for {name}.", "Free space, or move HF_HOME.")
            note(f"Downloading {(last - first) / 1e6:.0f} MB of {name}. This happens once.")
            with path.with_suffix(".part").open("wb") as file:
                file.write(len(header).to_bytes(8, "little") + header)
                for start in track(range(data_start + first, data_start + last, _CHUNK_BYTES), "Downloading"):
                    file.write(fetch(start, min(start + _CHUNK_BYTES, data_start + last)))
            path.with_suffix(".part").replace(path)
    return path
