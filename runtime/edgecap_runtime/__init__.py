"""The wearable side of edgecap. It runs bundles and never imports PyTorch."""

import importlib
import os
from typing import TYPE_CHECKING

# ONNX Runtime reads this as it loads. Otherwise it stores an identifier, and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from edgecap_runtime.camera.photos import read_photo
    from edgecap_runtime.errors import EdgecapError
    from edgecap_runtime.model.captioner import Caption, Captioner
    from edgecap_runtime.scene.describe import Description, describe

__all__ = ["Caption", "Captioner", "Description", "EdgecapError", "describe", "read_photo"]
_MODULES = {
    "Caption": "model.captioner",
    "Captioner": "model.captioner",
    "Description": "scene.describe",
    "EdgecapError": "errors",
    "describe": "scene.describe",
    "read_photo": "camera.photos",
}


def __getattr__(name: str) -> object:
    """Imported on first use, so that each of the running program's processes loads only its own libraries."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
