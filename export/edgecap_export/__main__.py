"""The child process that exports a checkpoint on its first use."""

from contextlib import nullcontext
from typing import Any

from edgecap_export.exporter import export
from edgecap_runtime.system.child import serve


def _export(*arguments: Any) -> None:
    export(*arguments)  # its report stays here, since reading it would make the parent import PyTorch


serve(lambda: nullcontext(_export))
