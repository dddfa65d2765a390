"""The child process in which `edgecap run` builds a bundle's engines. A crash in the builder ends only this."""

import os
from contextlib import nullcontext, suppress
from pathlib import Path

from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.system.child import serve

os.nice(10)  # the wearer's captions come first
with suppress(OSError):
    Path("/proc/self/oom_score_adj").write_text("1000")  # and if memory runs out, this is the process to kill
serve(lambda bundle: nullcontext(EngineCache(bundle).attempt))
