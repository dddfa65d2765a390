"""The file of `edgecap doctor --report`: a board's checks and timings, fit to be sent to strangers."""

import dataclasses
import os
import platform
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import msgspec

from edgecap.evaluation.bench.results import Report
from edgecap.progress import note
from edgecap_runtime.camera.addresses import at_host
from edgecap_runtime.live.doctor import CheckResult, Doctor
from edgecap_runtime.model.backends.tensorrt import gpu
from edgecap_runtime.model.bundle import Precision
from edgecap_runtime.system import board
from edgecap_runtime.system.child import PythonProcess
from edgecap_runtime.system.storage import to_json, write_file

FORMAT_VERSION = 1


def write_report(path: Path, doctor: Doctor, checks: Sequence[CheckResult], checkpoint: str | None) -> bool:
    """A `checkpoint` is exported at every precision; a bundle has its own. Returns whether nothing failed."""
    timings = list(_timings(doctor, checkpoint))
    # Timing has built the engines, which the first check may have missed.
    checks = [doctor.check(each.check) if each.check == "tensorrt" else each for each in checks]
    report = {
        "format_version": FORMAT_VERSION,
        "machine": {
            "board": board.board_name(),
            "processor": board.processor(),
            "cores": os.cpu_count(),
            "memory_mb": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 10**6,
            "power_mode": board.power_mode(),
            "system": board.operating_system(),
            "kernel": platform.release(),
            "celsius_after_timing": board.hottest_celsius(),
        },
        "checks": [dataclasses.asdict(each) for each in checks],
        "timings": timings,
    }
    private = {at_host(str(name)): "" for name in doctor.settings.camera.names if not str(name).isdecimal()}
    private |= {str(Path.home()): "~"} if Path.home().name else {}
    write_file(path, to_json(_redact(report, private)))
    return not any(each.status == "fail" for each in checks) and not any("error" in each for each in timings)


def _timings(doctor: Doctor, checkpoint: str | None) -> Iterator[dict[str, object]]:
    """One `edgecap bench` for each, so that a backend that crashes costs only its own row."""
    if not (bundle := doctor.bundle):
        return
    variants = [("cpu", each) for each in (("int8", "fp32") if checkpoint else [bundle.model.precision])]
    if gpu.is_installed() and (checkpoint or bundle.model.tensorrt):
        variants += [
            ("tensorrt", each) for each in (get_args(Precision) if checkpoint else [bundle.tensorrt.precision])
        ]
    for backend, precision in variants:
        note(f"Timing {backend} in {precision}. Exporting and building engines can take minutes.")
        options = [f"--model={checkpoint or bundle.folder.absolute()}", f"--backend={backend}"]
        options += [f"--precision={precision}", f"--beam={doctor.settings.model.beam}"]
        options += [f"--threads={threads}"] if (threads := doctor.settings.model.threads) else []
        with PythonProcess(
            "edgecap", "bench", "--json", *options, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as bench:
            output, errors = bench.communicate()
        variant = {"model": bundle.model.name, "backend": backend, "precision": precision}
        if bench.returncode:
            error = errors.decode(errors="replace").strip() or f"It ended with status {bench.returncode}."
            note(error)
            yield {"variant": variant, "error": error}
        else:
            result = msgspec.to_builtins(msgspec.json.decode(output, type=Report).results[0])
            yield result | {"variant": result["variant"] | variant}


def _redact(value: object, replacements: dict[str, str]) -> object:
    if isinstance(value, dict):
        return {key: _redact(each, replacements) for key, each in value.items()}
    if isinstance(value, list):
        return [_redact(each, replacements) for each in value]
    if isinstance(value, str):
        for old in sorted(filter(None, replacements), key=len, reverse=True):
            value = value.replace(old, replacements[old])
        return value.encode(errors="replace").decode()  # a path need not be UTF-8
    return value
