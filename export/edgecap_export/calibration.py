"""Measures the encoder's activations on real photos."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from edgecap.models.captioner import Calibration, CaptionModel
from edgecap.models.encoders.se_resnet import SEResNet
from edgecap.progress import note, track
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.errors import EdgecapError

FEATURES = "features"  # the name of the encoder's output
MAX_PHOTOS = 128
_FEW_PHOTOS = 16
# A range holds the extremes of this share of the photos. The rest are clipped a little, which costs less
# than the coarser steps that the rarest outlier would force on every value.
_COVERED_SHARE = 0.9


class _Probe(NamedTuple):
    module: nn.Module
    name: str
    view: Callable[[Any], Tensor] = torch.detach  # what the graph makes of the module's output
    feeds_convolution: bool = False


@torch.inference_mode()
def calibrate(model: CaptionModel, photos: Sequence[Path]) -> Calibration:
    """Uses at most MAX_PHOTOS of the photos, spread evenly over them."""
    count = min(len(photos), MAX_PHOTOS)
    if count < _FEW_PHOTOS:
        note(f"Calibration has few photos ({count}). {_FEW_PHOTOS} or more varied ones are safer.")
    # No tensor is kept for each photo: small ones would pin the freed activations around them, 10 MB a photo.
    extremes: dict[str, list[tuple[float, float]]] = defaultdict(list)
    totals: dict[str, Tensor] = {}
    with ExitStack() as hooks:
        for probe in _probes(model):

            def record(_module: nn.Module, _inputs: object, output: Tensor, probe: _Probe = probe) -> None:
                values = probe.view(output)  # [1, channels, ...]
                extremes[probe.name].append((-float(values.amin()), float(values.amax())))
                if probe.feeds_convolution:
                    means = values.reshape(values.shape[1], -1).mean(dim=1)
                    totals.setdefault(probe.name, torch.zeros_like(means)).add_(means)

            hooks.enter_context(probe.module.register_forward_hook(record))
        for index in track(range(count), "Calibrating"):
            try:
                pixels = preprocess(read_photo(photos[index * len(photos) // count]), model.config.image_size)
            except EdgecapError as error:
                note(f"Left out of calibration: {error}")
                continue
            model.encoder(torch.from_numpy(pixels)[None].to(model.decoder.embedding.device))
    if not extremes:
        raise EdgecapError("None of the calibration photos can be read.", "Collect some with `edgecap calibrate`.")

    calibration = Calibration()
    for name, per_photo in extremes.items():
        below, above = torch.tensor(per_photo).quantile(_COVERED_SHARE, dim=0).tolist()
        calibration.ranges[name] = (min(0.0, -below), max(0.0, above))
    for name, total in totals.items():
        calibration.channel_means[name] = [round(mean, 3) for mean in (total / len(extremes[name])).tolist()]
    return calibration


def _probes(model: CaptionModel) -> Iterator[_Probe]:
    encoder = model.encoder
    yield _Probe(encoder, FEATURES, lambda outputs: outputs[FEATURES])
    if not isinstance(encoder, SEResNet):  # other graphs measure their activations as they run
        return
    yield _Probe(encoder.stem, "stem", lambda output: nn.functional.max_pool2d(output.relu(), 3, 2, 1), True)
    for name, block in encoder.named_blocks():
        yield _Probe(block.conv1, f"{name}.conv1", torch.relu, True)
        yield _Probe(block.conv2, f"{name}.conv2", torch.relu, True)
        yield _Probe(block.conv3, f"{name}.conv3")
        if not block.gate.is_identity:
            yield _Probe(block.conv2, f"{name}.gate.mean", lambda output: output.relu().mean(dim=(2, 3)), True)
            yield _Probe(block.gate.reduce, f"{name}.gate.reduce", torch.relu, True)
            yield _Probe(block.gate.expand, f"{name}.gate.expand")
            yield _Probe(block.gate.expand, f"{name}.gate.gains", lambda output: 2 * output.sigmoid())
            yield _Probe(block.gate, f"{name}.gate")
        if block.shortcut is not None:
            yield _Probe(block.shortcut, f"{name}.shortcut")
        yield _Probe(block, name, feeds_convolution=True)
