"""The wearable side of edgecap. It runs bundles and never imports PyTorch."""

from edgecap_runtime.captioner import Caption, Captioner
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.photos import read_photo

__all__ = ["Caption", "Captioner", "EdgecapError", "read_photo"]
