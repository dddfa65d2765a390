"""The child process that exports a model on its first use."""

import gc
import importlib
import os
import sys
from contextlib import nullcontext
from typing import Any

from edgecap_runtime.system.child import serve


def _export(function: str, *arguments: Any) -> list[str]:
    """Returns the files of every module of edgecap's that took part."""
    # Only the one, so that a change to the vision-language model does not count as one to every bundle.
    module = importlib.import_module("edgecap_export.vlm" if function == "export_vlm" else "edgecap_export.exporter")
    getattr(module, function)(*arguments)
    own = [module for name, module in list(sys.modules.items()) if name.startswith("edgecap")]
    return [file for module in own if (file := getattr(module, "__file__", None))]


os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch's tensors in huge pages, which spares most page faults
gc.set_threshold(100_000)  # tracing makes millions of small objects, and little garbage
serve(lambda: nullcontext(_export))
