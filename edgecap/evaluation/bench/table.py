"""A benchmark as a Markdown table."""

from collections.abc import Sequence

from edgecap.evaluation.bench.results import Report, Result
from edgecap_runtime.system.files import printable


def markdown(rows: Sequence[dict[str, str]]) -> str:
    """Columns that are empty in every row are left out."""
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0] if any(r[name] for r in rows)}
    lines = [{name: name for name in widths}, {name: "-" * width for name, width in widths.items()}, *rows]
    return "\n".join(f"| {' | '.join(line[name].ljust(width) for name, width in widths.items())} |" for line in lines)


def describe(report: Report) -> str:
    machine = report.machine
    facts = [machine.board, machine.processor, f"power mode {machine.power_mode or 'unknown'}"]
    legend = "Times are the median and the 95th percentile, in ms."
    if report.data:
        legend += f" Scores are on {report.data.photos} photos, with 95% intervals."
    return "\n\n".join(
        [markdown([_row(each) for each in report.results]), f"{legend}\n{'; '.join(filter(None, facts))}"]
    )


def _row(result: Result) -> dict[str, str]:
    variant = result.variant
    return {
        "Model": printable(variant.model).replace("|", "\\|"),
        "Backend": variant.backend,
        "Precision": variant.precision,
        "Beam": str(variant.beam),
        "Threads": str(variant.threads),
        "CIDEr": str(result.cider or ""),
        "BLEU-4": str(result.bleu_4 or ""),
        **{stage.capitalize(): f"{each.median:.1f}, {each.p95:.1f}" for stage, each in result.latency_ms.items()},
        "Ratio": f"{result.latency_ratio:.2f}",
        "Start-up": f"{result.startup_ms / 1000:.2f} s",
        "Memory": f"{result.peak_memory_mb:.0f} MB",
        "Size": f"{result.size_mb:.0f} MB",
        "First sound": f"{result.live.first_sound_ms:.0f}" if result.live else "",
        "CPU when still": f"{result.live.still_cpu_percent:.1f}%" if result.live else "",
        "Watts": "" if result.watts is None else f"{result.watts:.1f}",
    }
