"""The child process that exports a model on its first use."""

from contextlib import nullcontext
from typing import Any

from edgecap_export import exporter
from edgecap_runtime.system.child import serve


def _export(function: str, *arguments: Any) -> None:
    getattr(exporter, function)(*arguments)  # a report stays here: reading it would make the parent import PyTorch


serve(lambda: nullcontext(_export))
