"""The wearable side of edgecap. It runs bundles and never imports PyTorch."""

import importlib
import os
from typing import TYPE_CHECKING

# ONNX Runtime reads this as it loads. Otherwise it stores an identifier, and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from edgecap_runtime.assistant import Answer as Answer
    from edgecap_runtime.assistant import Assistant as Assistant
    from edgecap_runtime.camera.photos import read_photo as read_photo
    from edgecap_runtime.errors import EdgecapError as EdgecapError
    from edgecap_runtime.model.captioner import Caption as Caption
    from edgecap_runtime.model.captioner import Captioner as Captioner
    from edgecap_runtime.reading.displays import DisplayReader as DisplayReader
    from edgecap_runtime.reading.ocr import TextReader as TextReader
    from edgecap_runtime.reading.own_things import OwnThings as OwnThings
    from edgecap_runtime.scene.describe import Description as Description
    from edgecap_runtime.scene.describe import describe as describe
    from edgecap_runtime.scene.find import Finder as Finder
    from edgecap_runtime.scene.photo_index import PhotoSearch as PhotoSearch
    from edgecap_runtime.scene.search import find_closely as find_closely

_MODULES = {
    "Answer": "assistant",
    "Assistant": "assistant",
    "Caption": "model.captioner",
    "Captioner": "model.captioner",
    "Description": "scene.describe",
    "DisplayReader": "reading.displays",
    "EdgecapError": "errors",
    "Finder": "scene.find",
    "OwnThings": "reading.own_things",
    "PhotoSearch": "scene.photo_index",
    "TextReader": "reading.ocr",
    "describe": "scene.describe",
    "find_closely": "scene.search",
    "read_photo": "camera.photos",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    """Imported on first use, so that each of the running program's processes loads only its own libraries."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
