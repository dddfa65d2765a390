"""A bundle's engines on this machine: built, checked against the bundle's FP32 outputs, and kept."""

import hashlib
from contextlib import suppress

from edgecap_runtime.model.backends.tensorrt.backend import TensorRtBackend
from edgecap_runtime.model.backends.tensorrt.builder import WORKSPACE_BYTES, build_plan, read_graph_files, typing_modes
from edgecap_runtime.model.backends.tensorrt.gpu import Gpu, TensorRtError
from edgecap_runtime.model.bundle import (
    TENSORRT_DECODER_STEP,
    TENSORRT_ENCODER,
    TENSORRT_REFERENCE,
    Bundle,
    verify_tensorrt_files,
)
from edgecap_runtime.model.parity import Parity, compare, load_references, rules_out_repeats
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.system.files import cache_folder
from edgecap_runtime.system.storage import read_checksummed, write_checksummed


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
        options = (self._graphs.precision, typing_modes(self.gpu), WORKSPACE_BYTES)
        root = cache_folder() / "engines"
        self.folder = root / _key(graphs, machine, options)
        self._plans = (self.folder / "encoder.plan", self.folder / "decoder_step.plan")
        self._failure = self.folder / "failure"
        self._timings = root / f"timings-{_key(machine)}"
        self.parity: Parity | None = None  # of the engines that were last checked

    @property
    def remembered_failure(self) -> str | None:
        failure = read_checksummed(self._failure)
        return None if failure is None else failure.decode()

    def remember_failure(self, text: str) -> None:
        write_checksummed(self._failure, text.encode())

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

    def build(self) -> None:
        """Takes minutes. Engines that fail the check are never written."""
        graphs = read_graph_files(self._bundle.folder, self._graphs.precision)
        try:
            encoder, step = (build_plan(self.gpu, graph, self._timings) for graph in graphs)
            del graphs  # a Jetson needs the memory for loading the engines
            self._checked(encoder, step).close()
        except TensorRtError as error:
            self.remember_failure(str(error))
            raise
        for path, plan in zip(self._plans, (encoder, step), strict=True):
            write_checksummed(path, plan)
        self._failure.unlink(missing_ok=True)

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
                raise TensorRtError(
                    f"The engines failed their self-check ({violations}).", "Try `edgecap export --fp16`."
                )
        except BaseException:
            with suppress(TensorRtError):  # the first error is the one that explains
                backend.close()
            raise
        return backend
