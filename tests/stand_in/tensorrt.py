"""TensorRT's builder and runtime, on ONNX Runtime. See README.md."""

import enum
import os
import signal
import time

import numpy as np
from pycuda import driver
from pycuda.driver import has_fault, require

from edgecap_runtime.model.backends.onnxruntime import open_session

__version__ = os.environ.get("STAND_IN_VERSION", "10.3.0")
_IS_10, _IS_RTX = __version__.startswith("10."), __version__.startswith("1.")
history = []  # each finished build: its network, its config, and whether it began with timings (RTX: its target)

DataType = enum.Enum("DataType", "FLOAT HALF INT32 UINT8")
BuilderFlag = enum.Enum("BuilderFlag", "TF32 FP16 INT8 PREFER_PRECISION_CONSTRAINTS" if _IS_10 else "TF32")
MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
LayerType = enum.Enum(
    "LayerType",
    "ACTIVATION CONCATENATION CONVOLUTION ELEMENTWISE GATHER MATRIX_MULTIPLY NORMALIZATION POOLING REDUCE SELECT "
    "SHUFFLE SLICE SOFTMAX TOPK UNARY",
)
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": int(_IS_10)})
if _IS_RTX:
    ComputeCapability = enum.Enum("ComputeCapability", "CURRENT SM75 SM86")
float16 = DataType.HALF
float32 = DataType.FLOAT
_TYPES = dict(zip(("float", "float16", "int32", "uint8"), DataType, strict=True))


def nptype(trt_type):
    return dict(zip(DataType, (np.float32, np.float16, np.int32, np.uint8), strict=True))[trt_type]


class ILogger:
    Severity = enum.IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", start=0)

    def __init__(self):
        self._ready = True

    def log(self, severity, msg):
        raise NotImplementedError


class _Object:
    """Must be made, used and destroyed in a current context, and before whatever made it."""

    def __init__(self, logger, parent=None):
        driver.require_context()
        require(logger._ready, "ILogger.__init__ was not called")
        self._logger, self._parent_id = logger, parent and id(parent)
        driver.live_objects.add(id(self))

    def __setattr__(self, name, value):
        require(name.startswith("_") or name in vars(type(self)), f"there is no attribute {name} to set")
        super().__setattr__(name, value)

    def __del__(self):
        if id(self) in driver.live_objects:
            driver.live_objects.remove(id(self))
            driver.require_context(can_raise=False)
            outlived = self._parent_id and self._parent_id not in driver.live_objects
            require(not outlived, f"{type(self).__name__} outlived what made it", can_raise=False)

    def _fail(self, message, result=None):
        self._logger.log(ILogger.Severity.VERBOSE, "chatter")
        self._logger.log(ILogger.Severity.ERROR, message)
        return result


class ITensor:
    __slots__ = ("dtype",)


class ILayer:
    __slots__ = ("_output", "_output_type", "name", "type", *["precision"] * _IS_10)

    def get_output(self, index):
        return self._output

    if _IS_10:

        def set_output_type(self, index, dtype):
            self._output_type = dtype


class INetworkDefinition(_Object):
    @property
    def num_layers(self):
        return len(self._layers)

    def get_layer(self, index):
        return self._layers[index]


class ParserError:
    def node_name(self):
        return "Conv_7"

    def node_operator(self):
        return "Conv"

    def desc(self):
        return "Assertion failed: the stand-in was told to refuse this"


class OnnxParser(_Object):
    def __init__(self, network, logger):
        super().__init__(logger)
        self._network = network

    def parse(self, model):
        """The layers are a sketch: one in FP16, then some in FP32 for a step's scores or an encoder's heads."""
        self._network._graph, self._network._layers = bytes(model), []
        sketch = [("trunk", LayerType.MATRIX_MULTIPLY, DataType.HALF)]
        if b"next_scores" in model:
            sketch += [("scores", LayerType.SOFTMAX, float32), ("best", LayerType.TOPK, float32)]
        if b"presence.onnx:" in model:
            sketch += [
                ("presence.onnx:/1", LayerType.SHUFFLE, float32),
                ("unnamed", LayerType.MATRIX_MULTIPLY, float32),
            ]
        for name, kind, dtype in sketch:
            layer = ILayer()
            layer.name, layer.type, layer._output, layer._output_type = name, kind, ITensor(), None
            layer._output.dtype = dtype
            self._network._layers.append(layer)
        return not self.num_errors

    @property
    def num_errors(self):
        return int(has_fault("parse"))

    def get_error(self, index):
        return ParserError()


class ITimingCache:
    def serialize(self):
        return memoryview(self._content)


class IBuilderConfig(_Object):
    def set_flag(self, flag):
        self._flags.add(BuilderFlag(flag).name)

    def clear_flag(self, flag):
        self._flags.discard(BuilderFlag(flag).name)

    def set_memory_pool_limit(self, pool, pool_size):
        require(isinstance(pool, MemoryPoolType) and isinstance(pool_size, int), "a bad memory pool limit")

    if _IS_RTX:
        num_compute_capabilities = 0

        def set_compute_capability(self, compute_capability, index):
            self._target = ComputeCapability(compute_capability).name
            return index < self.num_compute_capabilities

    def create_timing_cache(self, serialized_timing_cache):
        require(not _IS_RTX, "TensorRT for RTX has deprecated the timing cache")
        cache = ITimingCache()
        cache._content = bytes(memoryview(serialized_timing_cache))
        return cache

    def set_timing_cache(self, cache, ignore_mismatch):
        self._timings = cache
        return not (cache._content and has_fault("foreign-timings"))

    def get_timing_cache(self):
        return self._timings


class Builder(_Object):
    def __init__(self, logger):
        if has_fault("old-driver"):
            raise TypeError("pybind11::init(): factory function returned nullptr")
        super().__init__(logger)

    def create_network(self, flags=0):
        require(flags in (0, 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED), "an unknown network flag")
        network = INetworkDefinition(self._logger)
        network._strongly_typed = bool(flags) or not _IS_10
        return network

    def create_builder_config(self):
        config = IBuilderConfig(self._logger)
        config._flags = {"TF32"}
        return config

    def build_serialized_network(self, network, config):
        driver.require_context()
        while has_fault("slow-build"):
            time.sleep(0.02)
        if has_fault("abort-typed") and network._strongly_typed:
            os.abort()
        if has_fault("crash"):
            os.kill(os.getpid(), signal.SIGKILL)
        if has_fault("build-memory"):
            return self._fail("Error Code 2: OutOfMemory (Requested size was 536870912 bytes.)")
        if network._strongly_typed:
            if config._flags - {"TF32"}:
                return self._fail("Error Code 3: precision flags cannot be set on a strongly typed network")
            if has_fault("strong-typing"):
                return self._fail("Error Code 9: Could not infer output types for operation: dequantize")
        elif b"DequantizeLinear" in network._graph and "INT8" not in config._flags:
            return self._fail("Error Code 4: int8 precision has been set for a layer, but int8 is not configured")
        elif "FP16" in config._flags:
            loose = [layer for layer in network._layers if layer._output.dtype == float32 and not layer._output_type]
            obeyed = "PREFER_PRECISION_CONSTRAINTS" in config._flags
            require(obeyed and not loose, "beam scores or heads were left free to run in FP16")
        if _IS_RTX:
            history.append((network._strongly_typed, set(config._flags), config._target))
        else:
            history.append((network._strongly_typed, set(config._flags), bool(config._timings._content)))
            config._timings._content += b"timed;"
        in_fp32 = all(getattr(layer, "precision", None) == float32 for layer in network._layers)
        mode = "typed" if network._strongly_typed else "fp32" if in_fp32 else "flags"
        return memoryview(f"{__version__}\n{mode}\n".encode() + network._graph)


class Runtime(_Object):
    def __init__(self, logger):
        super().__init__(logger)

    def deserialize_cuda_engine(self, serialized_engine):
        version, mode, graph = bytes(serialized_engine).split(b"\n", 2)
        if version != __version__.encode():
            return self._fail("Error Code 1: Serialization assertion failed. Version tag does not match.")
        engine = ICudaEngine(self._logger, self)
        engine._mode = mode.decode()
        try:
            engine._session = open_session(graph, threads=1, for_tensorrt=True)
        except Exception:
            require(False, "a damaged plan was loaded, which runs native code")
        engine._tensors = {each.name: each for each in (*engine._session.get_inputs(), *engine._session.get_outputs())}
        return engine


class ICudaEngine(_Object):
    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_shape(self, name):
        return [side if isinstance(side, int) else -1 for side in self._tensors[name].shape]

    def get_tensor_dtype(self, name):
        return _TYPES[self._tensors[name].type[len("tensor(") : -1]]

    def create_execution_context(self):
        context = IExecutionContext(self._logger, self)
        context._session, context._addresses = self._session, {}
        context._mode = self._mode
        context._layout = {
            name: (self.get_tensor_shape(name), np.dtype(nptype(self.get_tensor_dtype(name)))) for name in self._tensors
        }
        return context


class IExecutionContext(_Object):
    def set_tensor_address(self, name, memory):
        require(type(memory) is int, "an address must be an int")
        if name not in self._layout or memory % 256:
            return self._fail(f"Error Code 3: {name} is unknown, or its address is not aligned", False)
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        driver.require_context()
        require(stream_handle in driver.Stream.queues, "the default stream, or an unknown one, was used")
        if missing := self._layout.keys() - self._addresses.keys():
            return self._fail(f"Error Code 3: no address is set for {sorted(missing)}", False)
        if has_fault("execute"):
            return self._fail("Error Code 1: Cuda Runtime (unspecified launch failure)", False)
        session, layout, addresses = self._session, self._layout, dict(self._addresses)
        is_miscompiled = has_fault(f"wrong-{self._mode}")
        sizes = {name: int(np.prod(shape)) * dtype.itemsize for name, (shape, dtype) in layout.items()}
        names = sorted(addresses, key=addresses.get)
        for name, after in zip(names, names[1:]):  # noqa: B905, RUF007
            require(addresses[name] + sizes[name] <= addresses[after], "two tensors share memory")

        def tensor(name):
            shape, dtype = layout[name]
            return driver.device_bytes(addresses[name], sizes[name]).view(dtype).reshape(shape)

        def run():
            results = session.run(None, {each.name: tensor(each.name) for each in session.get_inputs()})
            for output, values in zip(session.get_outputs(), results, strict=True):
                if has_fault(f"reverse-{output.name}") or (is_miscompiled and output.name == "regions"):
                    values = values[..., ::-1]
                tensor(output.name)[...] = np.nan if has_fault(f"nan-{output.name}") else values

        driver.Stream.queues[stream_handle].append(run)
        return True
