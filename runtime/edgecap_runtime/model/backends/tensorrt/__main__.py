"""The child process in which `edgecap run` builds a bundle's engines. A crash in the builder ends only this."""

import os
import sys
from pathlib import Path

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.model.bundle import open_bundle

os.nice(10)  # the wearer's captions come first
try:
    EngineCache(open_bundle(Path(sys.argv[1]))).build()
except EdgecapError as error:
    sys.exit(str(error))
