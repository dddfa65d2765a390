"""The libraries, the CUDA context and TensorRT's log. Both libraries are typed as Any: neither has usable stubs."""

import importlib
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from edgecap_runtime.errors import EdgecapError

T = TypeVar("T")
RTX = "tensorrt_rtx"
# By module: its name, the oldest version, the newest major version, and those two in words.
_LIBRARIES = {
    "tensorrt": ("TensorRT", (10, 3), 11, "10.3 to 11.x, as in JetPack 6.1 and later"),
    RTX: ("TensorRT for RTX", (1, 7), 1, "1.7 or a later 1.x"),
}
_INSTALL = "On a Jetson, run device/install.sh; elsewhere, pip install '.[rtx]' pycuda in the checkout."


class TensorRtError(EdgecapError):
    """Its details are TensorRT's own words, in full."""


class GpuMemoryError(TensorRtError):
    """Another try may succeed, once other programs have let go."""


def has_module(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def is_installed() -> bool:
    """TensorRT for RTX without pycuda is there only to check exports, so it is no sign of a GPU."""
    return has_module("tensorrt") or (has_module(RTX) and has_module("pycuda"))


def is_usable() -> bool:
    if not is_installed():
        return False
    try:
        Gpu()
    except TensorRtError:
        return False
    return True


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise TensorRtError(f"The package {error.name} is not installed.", _INSTALL) from None
    except (ImportError, OSError) as error:
        raise TensorRtError(f"{name} cannot be loaded ({error}).", "Install NVIDIA's driver, or JetPack.") from None


class Library:
    """TensorRT, or TensorRT for RTX, which has the same interface and can build without a GPU."""

    compute_capability: tuple[int, int] | None = None  # of the GPU to build for

    def __init__(self, module: str) -> None:
        name, oldest, newest_major, supported = _LIBRARIES[module]
        self.trt = _import(module)
        self.is_rtx = module == RTX
        self.title = f"{name} {self.trt.__version__}"
        self.version: tuple[int, ...] = tuple(int(part) for part in self.trt.__version__.split(".")[:2])
        if self.version < oldest or self.version[0] > newest_major:
            raise TensorRtError(f"{self.title} is not supported.", f"Use {supported}.")


class Gpu(Library):
    """The first CUDA device. It holds nothing that needs releasing."""

    def __init__(self) -> None:
        super().__init__(RTX if has_module(RTX) and not has_module("tensorrt") else "tensorrt")
        # Never pycuda.autoinit: TensorRT works in the primary context, and that makes another.
        self.cuda = _import("pycuda.driver")
        try:
            self.cuda.init()
            self.device = self.cuda.Device(0)
            major, minor = self.compute_capability = self.device.compute_capability()
            self.name = f"{self.device.name()} (sm_{major}{minor})"
        except (self.cuda.Error, UnicodeDecodeError) as error:  # the second is pycuda's answer to a stub driver
            raise TensorRtError(
                f"CUDA finds no GPU ({error}).", "Check NVIDIA's driver, and that you are in the video group."
            ) from None
        # It would build engines for such a GPU, as for an H100, and then refuse to load them.
        if self.is_rtx and not hasattr(self.trt.ComputeCapability, f"SM{major}{minor}"):
            raise TensorRtError(f"{self.title} cannot run on {self.name}.", "Run pip install '.[tensorrt]'.")


class Log:
    """What TensorRT has said, kept to explain its failures."""

    def __init__(self, library: Library) -> None:
        self._said: list[str] = []
        self.logger = _make_logger(library.trt, self._said)

    def check(self, result: T | None, action: str, *details: str, fix: str = "") -> T:
        """TensorRT reports failure with None or False, and gives the reason only to the log."""
        if result is None or result is False:
            said = [*details, *self._said]
            if any("outofmemory" in line.lower().replace(" ", "") for line in said):
                cause = f"TensorRT could not {action}: the GPU is out of memory."
                raise GpuMemoryError(cause, "Close other programs.", "\n".join(said))
            raise TensorRtError(f"TensorRT could not {action}.", fix, "\n".join(said))
        return result

    def create(self, factory: Any) -> Any:
        """A Builder or a Runtime. Their constructors fail with TypeError when there is no usable driver."""
        try:
            return factory(self.logger)
        except TypeError as error:
            return self.check(None, "start", str(error), fix="Check that NVIDIA's driver fits this TensorRT.")


class Session(Log):
    """A hold on the primary context, with the log of what TensorRT said in it."""

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu)
        self._cuda = gpu.cuda
        with self._translating():
            self._context = gpu.device.retain_primary_context()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Every CUDA and TensorRT call goes in here: each thread has its own current context."""
        with self._translating():
            self._context.push()
            try:
                yield
            finally:
                self._cuda.Context.pop()

    def close(self) -> None:
        """Only after everything that was made in the context is gone."""
        with self._translating():
            self._context.detach()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except self._cuda.MemoryError as error:
            raise GpuMemoryError(f"The GPU is out of memory ({error}).", "Close other programs.") from None
        except self._cuda.Error as error:
            raise TensorRtError(f"CUDA failed ({error}).", "Restart the machine if it happens again.") from None


def _make_logger(trt: Any, said: list[str]) -> Any:
    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, msg: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.WARNING) and msg not in said:
                said.append(msg)

    return Logger()
