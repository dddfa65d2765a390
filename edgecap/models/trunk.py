"""The pretrained weights, which checkpoints name and do not hold."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from edgecap.models.encoders.se_resnet import SEResNet
from edgecap.models.encoders.vit import Dinov2
from edgecap.models.hub import download
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.storage import sha256_of

_BATCH_NORM_EPSILON = 1e-5


def is_local_trunk(name: str) -> bool:
    return name.endswith(".safetensors")


def load_trunk(encoder: SEResNet | Dinov2, name: str, expected_sha256: str | None = None) -> str:
    """Fill the encoder's frozen layers, and return the hash of their file."""
    path = Path(name) if is_local_trunk(name) else download(name)
    if not path.is_file():
        raise EdgecapError(f"The trunk {path} does not exist.", "Put it back, or name another.")
    sha256 = sha256_of(path)
    if expected_sha256 not in (None, sha256):
        raise EdgecapError(
            f"{path} is not the trunk that this checkpoint was trained on (SHA-256 {expected_sha256}).",
            "Delete it to download it again, or put the original there.",
        )
    try:
        if isinstance(encoder, Dinov2):
            encoder.fill(load_file(path))
        else:
            _fill_resnet(encoder, load_file(path))
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise EdgecapError(
            f"{name} is not a trunk of this model's shape ({error}).",
            "Check `encoder`, `trunk_blocks` and `trunk_width`.",
        ) from None
    return sha256


def _fill_resnet(encoder: SEResNet, weights: dict[str, Tensor]) -> None:
    """From a file in timm's layout."""

    def fold(target: nn.Conv2d, conv: str, norm: str, readers: Sequence[nn.Conv2d | None] = ()) -> None:
        """Load `target`. Its `readers`, if it has any, must be loaded first."""
        gamma, beta = weights[f"{norm}.weight"], weights[f"{norm}.bias"]
        scale = gamma / torch.sqrt(weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
        bias = beta - weights[f"{norm}.running_mean"] * scale
        size = _channel_sizes(gamma, beta) if readers else torch.ones_like(gamma)
        weight = weights[f"{conv}.weight"] * (scale / size).view(-1, 1, 1, 1)
        target.load_state_dict({"weight": weight, "bias": bias / size})
        for reader in filter(None, readers):
            reader.weight.mul_(size.view(1, -1, 1, 1))

    blocks = encoder.named_blocks()
    for name, block in blocks:
        _, stage, index = name.split(".")
        source = f"layer{int(stage) + 1}.{index}"
        fold(block.conv3, f"{source}.conv3", f"{source}.bn3")
        fold(block.conv2, f"{source}.conv2", f"{source}.bn2", readers=[block.conv3])
        fold(block.conv1, f"{source}.conv1", f"{source}.bn1", readers=[block.conv2])
        if block.shortcut is not None:
            fold(block.shortcut, f"{source}.downsample.0", f"{source}.downsample.1")
    weights["conv1.weight"] = weights["conv1.weight"].flip(1)  # trained on RGB; cameras give BGR
    _, first_block = blocks[0]
    fold(encoder.stem, "conv1", "bn1", readers=[first_block.conv1, first_block.shortcut])


def _channel_sizes(gamma: Tensor, beta: Tensor) -> Tensor:
    """Cross-layer equalisation (Nagel et al. 2019): what to divide each channel by, and multiply back after.

    That passes through a ReLU, so the network's output is unchanged. But some channels peak thirty times higher
    than others, and in INT8, where they share one scale, the small ones would be rounded away. Checkpoints
    store ranges of the equalised activations, so these numbers are part of their format.
    """
    peak = (beta + 4 * gamma.abs()).clamp(min=1e-6)
    return (peak / peak.median()).clamp(min=0.1) ** 0.6
