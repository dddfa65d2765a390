"""Builds TensorRT graphs with NVIDIA's own parser and compiler: TensorRT for RTX, which needs no GPU for that.

It runs in a child process, which keeps it apart from any other TensorRT and gives its memory back.
"""

import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from functools import partial

from edgecap_runtime.model.backends.tensorrt.builder import GraphFile, build_without_gpu, read_graph_files
from edgecap_runtime.model.backends.tensorrt.gpu import RTX, Library
from edgecap_runtime.model.bundle import Bundle, verify_tensorrt_files
from edgecap_runtime.system.child import Child, serve

_DEADLINE_S = 1800.0


def build_bundle(bundle: Bundle) -> dict[str, float]:
    return build_graphs(read_graph_files(bundle.folder, verify_tensorrt_files(bundle).precision))


def build_graphs(graphs: Sequence[GraphFile]) -> dict[str, float]:
    """The processor seconds that each took, by name. The engines are dropped. A refusal names the node."""
    with closing(Child("TensorRT for RTX", "edgecap_export.tensorrt_build", quiet=True)) as child:
        return {graph.name: child.ask(_DEADLINE_S, graph) for graph in graphs}


def _time_build(rtx: Library, graph: GraphFile) -> float:
    started = time.process_time()
    build_without_gpu(rtx, graph)
    return time.process_time() - started


if __name__ == "__main__":
    serve(lambda: nullcontext(partial(_time_build, Library(RTX))))
