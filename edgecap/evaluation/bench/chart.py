"""The chart of accuracy against latency."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from edgecap.evaluation.bench.results import Report
from edgecap_runtime.system.storage import writing

_MARKERS = "osD^vP*X"


def draw_chart(report: Report, path: Path) -> None:
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    axes = figure.subplots()
    colours: dict[object, int] = {}
    shapes: dict[object, int] = {}
    for result in report.results:
        variant = result.variant
        total = result.latency_ms["total"]
        cider = result.cider
        assert cider
        colour = colours.setdefault((variant.model, variant.backend, variant.precision), len(colours))
        shape = shapes.setdefault((variant.beam, variant.threads), len(shapes))
        axes.errorbar(
            total.median,
            cider.value,
            xerr=[[0.0], [total.p95 - total.median]],
            yerr=[[max(0, cider.value - cider.low)], [max(0, cider.high - cider.value)]],
            marker=_MARKERS[shape % len(_MARKERS)],
            color=f"C{colour}",
            elinewidth=0.6,
            label=" " + str(variant).replace("$", r"\$"),  # a name is text: not a formula, nor hidden by a leading _
        )
    axes.set(
        xscale="log", xlabel="milliseconds a caption: median, to the 95th percentile", ylabel="CIDEr, 95% interval"
    )
    axes.set_title(report.machine.board or report.machine.processor, fontsize="medium")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", fontsize="small")
    with writing(path):
        figure.savefig(path, dpi=100)
