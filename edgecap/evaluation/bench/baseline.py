"""Holds a benchmark to an earlier one."""

from collections.abc import Iterator, Sequence

from edgecap.evaluation.bench.results import Data, Report, Result, Variant
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError

# Processors differ in how they weigh our mix of work against the yardstick's.
OTHER_PROCESSOR_ALLOWANCE = 1.5


def check_comparable(baseline: Report, variants: Sequence[Variant], data: Data | None) -> None:
    """Before any time is spent. A comparison that left something out would pass for the wrong reason."""
    if baseline.data and baseline.data != data:
        raise EdgecapError(
            f"The baseline was scored on {baseline.data.photos} photos, "
            f"and this run has {('other photos or captions' if data else 'none')}.",
            "Pass the same --data, --split and --photos.",
        )
    pairs = {variant: _counterpart(baseline, variant).variant for variant in variants}
    for now, then in pairs.items():
        if now != then:
            note(f"Holding {now} to the baseline's {then}.")
    for result in baseline.results:
        if result.variant not in pairs.values():
            note(f"Not run, so not checked: {result.variant}.")


def regressions(baseline: Report, report: Report, max_drop: float, max_slowdown: float) -> Iterator[str]:
    if baseline.machine.processor != report.machine.processor:
        max_slowdown *= OTHER_PROCESSOR_ALLOWANCE
    for now in report.results:
        then = _counterpart(baseline, now.variant)
        for name, old, new in (("CIDEr", then.cider, now.cider), ("BLEU-4", then.bleu_4, now.bleu_4)):
            if old and new and old.value - new.value > max_drop:
                yield f"{now.variant}: {name} fell from {old.value:.1f} to {new.value:.1f}, by more than {max_drop:g}."
        if now.latency_ratio > then.latency_ratio * max_slowdown:
            yield (
                f"{now.variant}: the latency ratio rose from {then.latency_ratio:.2f} to {now.latency_ratio:.2f}, "
                f"more than {max_slowdown:.3g} times."
            )


def _counterpart(baseline: Report, variant: Variant) -> Result:
    """The same variant, or else the only one run the same way, so that a new export can be held to an old one."""
    for fields in (variant.__struct_fields__, ("backend", "precision", "beam", "threads")):
        found = [old for old in baseline.results if all(getattr(old.variant, f) == getattr(variant, f) for f in fields)]
        if len(found) == 1:
            return found[0]
    held = "; ".join(str(result.variant) for result in baseline.results)
    raise EdgecapError(f"The baseline has no one match for {variant}.", f"It holds: {held}. Pass the same options.")
