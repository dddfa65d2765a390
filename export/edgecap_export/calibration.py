"""Measures the range of each of the encoder's activations on real photos."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch
from torch import Tensor, nn

from edgecap.models.captioner import ActivationRanges, CaptionModel
from edgecap.progress import note, track
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.photos import read_photo
from edgecap_runtime.preprocess import preprocess

MAX_PHOTOS = 128
_FEW_PHOTOS = 16
# A range holds the extremes of this share of the photos. The rest are clipped a little, which costs less
# than the coarser steps that the rarest outlier would force on every value.
_COVERED_SHARE = 0.9


@torch.inference_mode()
def calibrate(model: CaptionModel, photos: Sequence[Path]) -> ActivationRanges:
    """Uses at most MAX_PHOTOS of the photos, spread evenly over them."""
    count = min(len(photos), MAX_PHOTOS)
    if count < _FEW_PHOTOS:
        note(f"Calibration has few photos ({count}). {_FEW_PHOTOS} or more varied ones are safer.")
    extremes: dict[str, list[Tensor]] = defaultdict(list)
    with ExitStack() as hooks:

        def watch(module: nn.Module, name: str, view: Callable[[Tensor], Tensor] = torch.detach) -> None:
            def record(_module: nn.Module, _inputs: object, output: Tensor) -> None:
                values = view(output)
                extremes[name].append(torch.stack([-values.amin(), values.amax()]))

            hooks.enter_context(module.register_forward_hook(record))

        for name, block in model.encoder.named_blocks():
            watch(block.conv1, f"{name}.conv1", torch.relu)
            watch(block.conv2, f"{name}.conv2", torch.relu)
            watch(block.conv3, f"{name}.conv3")
            if not block.gate.is_identity:
                watch(block.conv2, f"{name}.gate.mean", lambda output: output.relu().mean(dim=(2, 3)))
                watch(block.gate.expand, f"{name}.gate.gains", lambda output: 2 * output.sigmoid())
                watch(block.gate, f"{name}.gate")
            if block.shortcut is not None:
                watch(block.shortcut, f"{name}.shortcut")
            watch(block, name)
        for index in track(range(count), "Calibrating"):
            try:
                pixels = preprocess(read_photo(photos[index * len(photos) // count]), model.config.image_size)
            except EdgecapError as error:
                note(f"Left out of calibration: {error}")
                continue
            model.encoder(torch.from_numpy(pixels)[None].to(model.encoder.stem.weight.device))
    if not extremes:
        raise EdgecapError("None of the calibration photos can be read. Collect some with `edgecap calibrate`.")

    ranges = {}
    for name, per_photo in extremes.items():
        below, above = torch.stack(per_photo).quantile(_COVERED_SHARE, dim=0).tolist()
        ranges[name] = (min(0.0, -below), max(0.0, above))
    return ranges
