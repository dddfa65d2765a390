"""Pretrained files from Hugging Face, by name and revision."""

import hashlib
import json
import re
import shutil
import time
import urllib.request
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from edgecap.progress import note, track
from edgecap_runtime.camera.addresses import at_host
from edgecap_runtime.errors import EdgecapError

WEIGHTS = "model.safetensors"
_STEP_BYTES = 4 << 20  # of the progress bar
_TIMEOUT_S = 60
_RETRY_AFTER_S = (1, 2, 4, 8)  # one after another, for as long as no byte comes
_PARTIAL_CONTENT = 206
_REFUSALS = (401, 403, 404)
_URL = re.compile(r"\w+://\S+")


def download(name: str, file: str = WEIGHTS, revision: str | None = None) -> Path:
    with _online(name):
        with suppress(FileNotFoundError):  # a copy in the cache needs no network
            return Path(hub.hf_hub_download(name, file, revision=revision, local_files_only=True))
        # This fails at once offline, where a download retries in silence.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision))
        return Path(hub.hf_hub_download(name, file, revision=revision))


def download_tensors(name: str, prefix: str, revision: str | None = None) -> Path:
    """A safetensors file of the tensors whose names start with `prefix`. A download that was cut off is resumed."""
    path = hub.cached_assets_path("edgecap", name, revision or "main") / f"{prefix}safetensors"
    if path.exists():
        return path
    with _online(name):
        url = hub.hf_hub_url(name, WEIGHTS, revision=revision)
        # Its tag changes with the file, so that the start of one version never gets the end of another.
        tag = hub.get_hf_file_metadata(url, timeout=_TIMEOUT_S).etag or ""
    data_start = 8 + int.from_bytes(b"".join(_fetch(name, url, 0, 8)), "little")
    listed = json.loads(b"".join(_fetch(name, url, 8, data_start)))
    tensors = {key: entry for key, entry in listed.items() if key.startswith(prefix)}
    offsets = [offset for entry in tensors.values() for offset in entry["data_offsets"]]
    first = min(offsets, default=0)  # the format orders tensors by name
    last = max(offsets, default=0)
    for entry in tensors.values():
        entry["data_offsets"] = [offset - first for offset in entry["data_offsets"]]
    header = json.dumps(tensors, sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    header = len(header).to_bytes(8, "little") + header
    part = path.with_suffix(f".{hashlib.sha256(tag.encode() + header).hexdigest()[:16]}.part")
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            for outdated in set(path.parent.glob(f"{path.stem}.*part")) - {part}:
                outdated.unlink()
            if not part.exists() or part.stat().st_size < len(header):
                part.write_bytes(header)
            start = data_start + first + part.stat().st_size - len(header)
            _append(part, name, url, start, data_start + last)
            part.replace(path)
    return path


def _append(part: Path, name: str, url: str, start: int, end: int) -> None:
    if shutil.disk_usage(part.parent).free < end - start:
        raise EdgecapError(f"{part.parent} has no room for {name}.", "Free space, or move HF_HOME.")
    note(f"Downloading {(end - start) / 1e6:.0f} MB of {name}. This happens once, and resumes if it is cut off.")
    position = start
    with part.open("ab") as file, closing(_fetch(name, url, start, end)) as pieces:
        for step_start in track(range(start, end, _STEP_BYTES), "Downloading"):
            while position < min(step_start + _STEP_BYTES, end):
                position += file.write(next(pieces))


def _fetch(name: str, url: str, start: int, end: int) -> Generator[bytes, None, None]:
    """Those bytes of the file, as they come. After a failure it asks for the rest."""
    failures = 0
    while start < end:
        try:
            with _online(name):
                for piece in _stream(url, start, end):
                    start += len(piece)
                    failures = 0
                    yield piece
        except _DownloadError as error:
            if error.is_refusal or failures == len(_RETRY_AFTER_S):
                raise
            note(f"{error.cause} Trying again.")
            time.sleep(_RETRY_AFTER_S[failures])
            failures += 1


def _stream(url: str, start: int, end: int) -> Iterator[bytes]:
    headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    with hub.get_session().stream("GET", url, headers=headers, timeout=_TIMEOUT_S) as response:
        response.raise_for_status()
        position = start if response.status_code == _PARTIAL_CONTENT else 0  # a mirror may send the whole file
        for piece in response.iter_bytes():
            if wanted := piece[max(start - position, 0) : end - position]:
                yield wanted
            position += len(piece)
            if position >= end:
                return
    raise ConnectionError("the file came short")


class _DownloadError(EdgecapError):
    is_refusal = False  # which another try would only repeat


@contextmanager
def _online(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's HTTP client has its own exceptions, which differ by version
        if isinstance(error, OSError) and error.filename:  # the disk's fault, and not the network's
            raise
        raise _explain(name, error) from None


def _explain(name: str, error: Exception) -> _DownloadError:
    """Of an address, only the host is given: a redirect's query holds a signature, and a proxy's a password."""
    response = getattr(error, "response", None)
    host = urlsplit(hub.constants.ENDPOINT).hostname or ""
    with suppress(AttributeError, RuntimeError):  # not every error has a request
        host = (error if response is None else response).request.url.host  # type: ignore[union-attr]
    proxies = urllib.request.getproxies()
    proxy = proxies.get(urlsplit(hub.constants.ENDPOINT).scheme) or proxies.get("all")
    route = f", through the proxy{at_host(proxy)}" if proxy and not urllib.request.proxy_bypass(host) else ""
    if response is None:
        reason = _URL.sub("its address", str(error)).partition("\n")[0].rstrip(".") or type(error).__name__
    else:
        reason = f"it answered {response.status_code} {response.reason_phrase}"
    is_refusal = response is not None and response.status_code in _REFUSALS
    if is_refusal:
        fix = "Check the model's name, and that HF_ENDPOINT and HF_TOKEN give access to it."
    elif route:
        fix = "Check the proxy and try again, or use a bundle from another machine."
    else:
        fix = "The first use needs the network, once: try again when it works, or use a bundle from another machine."
    explained = _DownloadError(f"Cannot download {name} from {host}{route} ({reason}).", fix)
    explained.is_refusal = is_refusal
    return explained
