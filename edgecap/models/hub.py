"""Pretrained files from Hugging Face."""

from contextlib import suppress
from pathlib import Path

from edgecap_runtime.errors import EdgecapError


def download(name: str, file: str = "model.safetensors") -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        with suppress(FileNotFoundError):  # a copy in the cache needs no network
            return Path(hf_hub_download(name, file, local_files_only=True))
        get_hf_file_metadata(hf_hub_url(name, file))  # fails at once offline, where a download retries in silence
        return Path(hf_hub_download(name, file))
    except Exception as error:  # the hub's HTTP client has its own exceptions, which differ by version
        raise EdgecapError(
            f"Cannot download {name} from huggingface.co ({type(error).__name__}).",
            "The first use needs the network, once: connect and try again, "
            "or run a bundle that was exported on another machine.",
        ) from None
