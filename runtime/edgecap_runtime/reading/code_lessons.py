"""Teaches a thing with the code that it bears."""

from collections.abc import Sequence

from edgecap_runtime.language.en import thing_messages
from edgecap_runtime.reading.code import Scan, stored_form
from edgecap_runtime.scene.own_things import Sample, teach
from edgecap_runtime.scene.thing_store import ThingStore

_CLOSE_UP = 0.25  # of the view's longer side


def teach_with_codes(store: ThingStore, name: str, samples: Sequence[Sample], scans: Sequence[Scan]) -> str:
    """`scans` are of the same views as `samples`. Returns what to tell the wearer."""
    seen = [code for scan in scans for code in scan.codes if code.text and code.is_held]
    products = [code for code in seen if code.gtin]  # a whole brand may share a QR code
    codes = list(dict.fromkeys(map(stored_form, products or seen)))
    if len(codes) == 1:
        samples = [_unless_close_up(sample, scan) for sample, scan in zip(samples, scans, strict=True)]
    return teach(store, name, samples, codes)


def _unless_close_up(sample: Sample, scan: Scan) -> Sample:
    """All barcodes look alike, so such a view would lend the name to every other pack."""
    if sample.embedding is not None and scan.extent >= _CLOSE_UP:
        return Sample(sample.encoder_id, refusal=thing_messages.NOTHING_TO_LEARN)
    return sample
