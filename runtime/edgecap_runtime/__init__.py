"""The wearable side of edgecap. It runs bundles and never imports PyTorch."""

import os

# ONNX Runtime reads this as it loads. Otherwise it stores an identifier, and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from edgecap_runtime.captioner import Caption, Captioner
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.photos import read_photo

__all__ = ["Caption", "Captioner", "EdgecapError", "read_photo"]
