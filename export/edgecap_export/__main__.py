"""The child process that exports a model on its first use."""

from contextlib import nullcontext
from typing import Any

from edgecap_export import exporter, vlm
from edgecap_runtime.system.child import serve


def _export(function: str, *arguments: Any) -> None:
    """A report stays here: reading it would make the parent import PyTorch."""
    getattr(vlm if function == "export_vlm" else exporter, function)(*arguments)


serve(lambda: nullcontext(_export))
