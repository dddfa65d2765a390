"""The child process in which `edgecap run` builds a bundle's engines. A crash in the builder ends only this."""

import os
from contextlib import nullcontext

from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.system.child import serve

os.nice(10)  # the wearer's captions come first
serve(lambda bundle: nullcontext(EngineCache(bundle).build))
