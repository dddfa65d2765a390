"""What a benchmark finds. As JSON it is also the baseline that a later run is held to."""

from pathlib import Path
from typing import Literal

import msgspec

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.bundle import Precision
from edgecap_runtime.system.files import read_text

FORMAT_VERSION = 1
BenchBackend = Literal["cpu", "tensorrt", "tensorrt-on-cpu", "pytorch"]


class Estimate(msgspec.Struct, frozen=True):
    """A score times 100, and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.1f} to {self.high:.1f})"


class Latency(msgspec.Struct, frozen=True):
    median: float
    p95: float


class Variant(msgspec.Struct, frozen=True):
    model: str
    backend: BenchBackend
    precision: Precision
    beam: int
    threads: int

    def __str__(self) -> str:
        return f"{self.model} {self.backend} {self.precision}, beam {self.beam}, threads {self.threads}"


class Live(msgspec.Struct, frozen=True):
    utterances: int
    first_sound_ms: float  # from the capture of a frame, at the 95th percentile
    still_cpu_percent: float  # of one core, once a still scene has been described


class Result(msgspec.Struct, frozen=True):
    variant: Variant
    latency_ms: dict[str, Latency]  # total, resize, encoder and decoder
    latency_ratio: float  # to the yardstick, in the same run
    startup_ms: float
    peak_memory_mb: float
    size_mb: float
    watts: float | None = None
    cider: Estimate | None = None
    bleu_4: Estimate | None = None
    live: Live | None = None


class Machine(msgspec.Struct, frozen=True):
    board: str
    processor: str
    power_mode: str


class Data(msgspec.Struct, frozen=True):
    photos: int
    fingerprint: str  # of the photos' names and captions


class Report(msgspec.Struct, frozen=True):
    format_version: int
    machine: Machine
    data: Data | None
    results: list[Result]


def read_report(path: Path) -> Report:
    try:
        report = msgspec.json.decode(read_text(path), type=Report)
    except msgspec.DecodeError as error:
        raise EdgecapError(
            f"{path} is not a baseline ({error}).", "Name a bench.json from `edgecap bench -o`."
        ) from None
    if report.format_version > FORMAT_VERSION:
        raise EdgecapError(f"{path} is from a newer edgecap.", "Upgrade, or record the baseline again.")
    return report
