"""The wearable side of edgecap. It runs bundles and never imports PyTorch."""

import importlib
import os
from typing import TYPE_CHECKING

# ONNX Runtime reads this as it loads. Otherwise it stores an identifier, and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from edgecap_runtime.captioner import Caption, Captioner
    from edgecap_runtime.errors import EdgecapError
    from edgecap_runtime.judgement.description import Description, describe
    from edgecap_runtime.photos import read_photo

__all__ = ["Caption", "Captioner", "Description", "EdgecapError", "describe", "read_photo"]
_MODULES = {
    "Caption": "captioner",
    "Captioner": "captioner",
    "Description": "judgement.description",
    "EdgecapError": "errors",
    "describe": "judgement.description",
    "read_photo": "photos",
}


def __getattr__(name: str) -> object:
    """Imported on first use, so that each of the running program's processes loads only its own libraries."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
