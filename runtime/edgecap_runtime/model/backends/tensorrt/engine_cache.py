"""A bundle's engines on this machine: built, checked against the bundle's FP32 outputs, and kept."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends.tensorrt.backend import TensorRtBackend
from edgecap_runtime.model.backends.tensorrt.builder import (
    WORKSPACE_BYTES,
    Mode,
    build_modes,
    build_plan,
    read_graph_files,
)
from edgecap_runtime.model.backends.tensorrt.gpu import Gpu, GpuMemoryError, TensorRtError
from edgecap_runtime.model.bundle import (
    TENSORRT_DECODER_STEP,
    TENSORRT_ENCODER,
    TENSORRT_REFERENCE,
    Bundle,
    verify_tensorrt_files,
)
from edgecap_runtime.model.parity import Parity, compare, load_references, rules_out_repeats
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.system.child import ChildFailedError, ChildKilledError
from edgecap_runtime.system.files import cache_folder
from edgecap_runtime.system.storage import read_checksummed, write_checksummed

_log = logging.getLogger(__name__)
_MOST_SHORTAGES = 3  # of memory. One may be chance, but trying at every start would slow the captions for good
_ADVICE = {  # by the graphs' precision
    "int8": "Export with --fp16, or else with --fp32.",
    "fp16": "Export with --fp32.",
    "fp32": "Use --backend cpu, or another version of TensorRT.",
}


class NoEnginesError(TensorRtError):
    """They are missing, damaged or unloadable, and a build may mend that."""


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class EngineCache:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._graphs = verify_tensorrt_files(bundle)
        self.gpu = Gpu()
        machine = (self.gpu.trt.__version__, self.gpu.name)
        graphs = (bundle.checksums[TENSORRT_ENCODER], bundle.checksums[TENSORRT_DECODER_STEP])
        self._modes = build_modes(self.gpu, self._graphs.precision)
        options = (self._graphs.precision, self._modes, WORKSPACE_BYTES)
        root = cache_folder() / "engines"
        self.folder = root / _key(graphs, machine, options)
        self._plans = (self.folder / "encoder.plan", self.folder / "decoder_step.plan")
        self._failure = self.folder / "failure"
        self._shortages = self.folder / "shortages"
        self._timings = root / f"timings-{_key(machine)}"
        self.parity: Parity | None = None  # of the engines that were last checked

    @property
    def remembered_failure(self) -> str | None:
        failure = read_checksummed(self._failure)
        return None if failure is None else failure.decode()

    def load(self) -> TensorRtBackend:
        """Checked at every load, not only after a build: a driver can change under an engine."""
        # Loading a plan runs native code, and TensorRT may accept one that is cut short.
        encoder, step = map(read_checksummed, self._plans)
        if encoder is None or step is None:
            state = "damaged" if any(plan.exists() for plan in self._plans) else "not built"
            raise NoEnginesError(f"The engines for {self._bundle.folder} are {state}.", "Run `edgecap build`.")
        try:
            return self._checked(encoder, step)
        except TensorRtError as error:
            raise NoEnginesError(*error.args) from None

    def build(self, attempt: Callable[[Mode], object] | None = None) -> None:
        """Tries each mode until its engines pass the check, which takes minutes.

        `attempt` stands in for the method of that name, so that it can run in another process.
        """
        failures: list[EdgecapError] = []
        for mode in self._modes:
            try:
                (attempt or self.attempt)(mode)
            except (GpuMemoryError, ChildKilledError) as error:  # the later modes need no less
                self._count_shortage(error)
                raise
            except (TensorRtError, ChildFailedError) as error:
                _log.warning("The build %s failed. %s", mode.value, error.cause)
                failures.append(error)
                self._timings.unlink(missing_ok=True)  # it may be what chose the bad kernels
            else:
                self._failure.unlink(missing_ok=True)
                self._shortages.unlink(missing_ok=True)
                return
        first, *others = failures
        failure = TensorRtError(first.cause, first.fix, "\n".join([first.details, *map(str, others)]).strip())
        write_checksummed(self._failure, str(failure).encode())
        raise failure

    def attempt(self, mode: Mode) -> None:
        """Neither engines that fail the check nor the timings of their kernels are ever written."""
        timings = read_checksummed(self._timings) or b""
        plans = []
        graphs = read_graph_files(self._bundle.folder, self._graphs.precision)
        while graphs:  # each is let go, since a Jetson needs the memory for loading the engines
            plan, timings = build_plan(self.gpu, graphs.pop(0), mode, timings)
            plans.append(plan)
        self._checked(*plans).close()
        for path, plan in zip(self._plans, plans, strict=True):
            write_checksummed(path, plan)
        write_checksummed(self._timings, timings)

    def _count_shortage(self, error: EdgecapError) -> None:
        count = int(read_checksummed(self._shortages) or 0) + 1
        write_checksummed(self._shortages, str(count).encode())
        if count >= _MOST_SHORTAGES:
            write_checksummed(self._failure, str(error).encode())

    def _checked(self, encoder: bytes, step: bytes) -> TensorRtBackend:
        references = load_references(self._bundle.folder / TENSORRT_REFERENCE)
        backend = TensorRtBackend(self.gpu, encoder, step)
        try:
            vocabulary = Vocabulary(self._bundle.model.vocabulary)
            self.parity = compare(backend, vocabulary, references)
            violations = self._graphs.tolerance.violations(self.parity)
            if not (violations or rules_out_repeats(backend, vocabulary)):
                violations = "the wrong words are ruled out as repeats"
            if violations:
                advice = _ADVICE[self._graphs.precision]
                raise TensorRtError(f"The engines failed their self-check ({violations}).", advice)
        except BaseException:
            with suppress(TensorRtError):  # the first error is the one that explains
                backend.close()
            raise
        return backend
