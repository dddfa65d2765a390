"""SE-ResNet-50: ResNet-50 (He et al. 2016) with squeeze-and-excitation gates (Hu et al. 2018).

The convolutions are pretrained and frozen. A frozen batch norm only scales and shifts each channel, so
`load_pretrained` folds each one into the convolution before it, and none appears here.
"""

import copy
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from edgecap.models.config import ModelConfig
from edgecap.models.encoders import Encoder

_BATCH_NORM_EPSILON = 1e-5
_REDUCTION = 16
_EXPANSION = 4


class SqueezeExcitation(nn.Module):
    """Rescales each channel by what the whole image shows (Hu et al., equations 2 to 4).

    The paper's sigmoid is doubled and the last layer starts at zero, so a new gate multiplies by exactly 1
    and leaves the pretrained trunk as it was.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(channels, channels // _REDUCTION)
        self.expand = nn.Linear(channels // _REDUCTION, channels)
        self.reset()

    def reset(self) -> None:
        nn.init.zeros_(self.expand.weight)
        nn.init.zeros_(self.expand.bias)

    @property
    def is_identity(self) -> bool:
        return not (self.expand.weight.any() or self.expand.bias.any())

    def forward(self, u: Tensor) -> Tensor:  # [photos, channels, height, width]
        if not (torch.compiler.is_exporting() or self.expand.weight.requires_grad) and self.is_identity:
            return u
        z = u.mean(dim=(2, 3))  # squeeze: [photos, channels]
        s = 2 * torch.sigmoid(self.expand(torch.relu(self.reduce(z))).float())  # excite
        return u * s.to(u.dtype)[:, :, None, None]


class Bottleneck(nn.Module):
    def __init__(self, in_channels: int, width: int, stride: int) -> None:
        super().__init__()
        out_channels = width * _EXPANSION
        self.conv1 = nn.Conv2d(in_channels, width, 1)
        self.conv2 = nn.Conv2d(width, width, 3, stride, padding=1)
        self.conv3 = nn.Conv2d(width, out_channels, 1)
        self.gate = SqueezeExcitation(out_channels)
        reshapes = stride != 1 or in_channels != out_channels
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1, stride) if reshapes else None

    def forward(self, x: Tensor) -> Tensor:
        residual = self.conv1(x).relu_()
        residual = self.conv2(residual).relu_()
        residual = self.gate(self.conv3(residual))
        return (residual + (x if self.shortcut is None else self.shortcut(x))).relu_()


class SEResNet(Encoder):
    defaults: ClassVar = {"trunk": ModelConfig().trunk}
    revision = "767268603ca0cb0bfe326fa87277f19c419566ef"
    region_pixels = 32
    stage_count = 4

    def __init__(self, config: ModelConfig) -> None:
        width = config.trunk_width
        super().__init__(config)
        self.feature_width = 32 * width
        self.stem = nn.Conv2d(3, width, 7, stride=2, padding=3)
        self.stages = nn.ModuleList()
        channels = width
        for stage, count in enumerate(config.trunk_blocks):
            blocks = nn.Sequential()
            for index in range(count):
                blocks.append(Bottleneck(channels, width << stage, stride=2 if stage and not index else 1))
                channels = (width << stage) * _EXPANSION
            self.stages.append(blocks)

    def named_blocks(self) -> list[tuple[str, Bottleneck]]:
        return [(name, module) for name, module in self.named_modules() if isinstance(module, Bottleneck)]

    def gates(self, stages: Sequence[int] = (1, 2, 3, 4)) -> list[SqueezeExcitation]:
        modules = (module for stage in stages for module in self.stages[stage - 1].modules())
        return [module for module in modules if isinstance(module, SqueezeExcitation)]

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        x = self.stem(self.normalise(pixels).permute(0, 3, 1, 2)).relu_()
        x = nn.functional.max_pool2d(x, 3, stride=2, padding=1)  # [photos, 64, 56, 56]
        for stage in self.stages:
            x = stage(x)
        return {"features": x.flatten(2).transpose(1, 2)}  # [photos, 49, 2048]

    def own_tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if ".gate." in name}

    def parts(self) -> list[str]:
        return ["stem", *(name for name, _ in self.named_blocks())]

    def traceable(self) -> Encoder:
        """Without the gates that have not been trained."""
        encoder = copy.deepcopy(self)
        for _, block in encoder.named_blocks():
            if block.gate.is_identity:
                block.add_module("gate", nn.Identity())
        return encoder

    def load_pretrained(self, weights: dict[str, Tensor]) -> None:
        """From a file in timm's layout."""

        def fold(target: nn.Conv2d, conv: str, norm: str, readers: Sequence[nn.Conv2d | None] = ()) -> None:
            """Load `target`. Its `readers`, if it has any, must be loaded first."""
            gamma = weights[f"{norm}.weight"]
            beta = weights[f"{norm}.bias"]
            scale = gamma / torch.sqrt(weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
            bias = beta - weights[f"{norm}.running_mean"] * scale
            size = _channel_sizes(gamma, beta) if readers else torch.ones_like(gamma)
            weight = weights[f"{conv}.weight"] * (scale / size).view(-1, 1, 1, 1)
            target.load_state_dict({"weight": weight, "bias": bias / size})
            for reader in filter(None, readers):
                reader.weight.mul_(size.view(1, -1, 1, 1))

        blocks = self.named_blocks()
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
        fold(self.stem, "conv1", "bn1", readers=[first_block.conv1, first_block.shortcut])


def _channel_sizes(gamma: Tensor, beta: Tensor) -> Tensor:
    """Cross-layer equalisation (Nagel et al. 2019): what to divide each channel by, and multiply back after.

    That passes through a ReLU, so the network's output is unchanged. But some channels peak thirty times higher
    than others, and in INT8, where they share one scale, the small ones would be rounded away. Checkpoints
    store ranges of the equalised activations, so these numbers are part of their format.
    """
    peak = (beta + 4 * gamma.abs()).clamp(min=1e-6)
    return (peak / peak.median()).clamp(min=0.1) ** 0.6
