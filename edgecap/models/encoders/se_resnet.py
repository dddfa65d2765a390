"""SE-ResNet-50: ResNet-50 (He et al. 2016) with squeeze-and-excitation gates (Hu et al. 2018).

The convolutions are pretrained and frozen. A frozen batch norm only scales and shifts each channel, so
`trunk.py` folds each one into the convolution before it, and none appears here.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# ImageNet's statistics, for pixels from 0 to 255 in BGR order.
PIXEL_MEAN = (103.53, 116.28, 123.675)
PIXEL_STD = (57.375, 57.12, 58.395)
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
        if not self.expand.weight.requires_grad and self.is_identity:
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


class SEResNet(nn.Module):
    def __init__(self, blocks_per_stage: Sequence[int], width: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width, 7, stride=2, padding=3)
        self.stages = nn.ModuleList()
        channels = width
        for stage, count in enumerate(blocks_per_stage):
            blocks = nn.Sequential()
            for index in range(count):
                blocks.append(Bottleneck(channels, width << stage, stride=2 if stage and not index else 1))
                channels = (width << stage) * _EXPANSION
            self.stages.append(blocks)
        self.requires_grad_(False)

    def named_blocks(self) -> list[tuple[str, Bottleneck]]:
        return [(name, module) for name, module in self.named_modules() if isinstance(module, Bottleneck)]

    def gates(self, stages: Sequence[int] = (1, 2, 3, 4)) -> list[SqueezeExcitation]:
        modules = (module for stage in stages for module in self.stages[stage - 1].modules())
        return [module for module in modules if isinstance(module, SqueezeExcitation)]

    def forward(self, pixels: Tensor) -> Tensor:  # uint8 [photos, 224, 224, 3]
        x = pixels.float()
        x = ((x - x.new_tensor(PIXEL_MEAN)) / x.new_tensor(PIXEL_STD)).permute(0, 3, 1, 2)
        x = nn.functional.max_pool2d(self.stem(x).relu_(), 3, stride=2, padding=1)  # [photos, 64, 56, 56]
        for stage in self.stages:
            x = stage(x)
        return x.flatten(2).transpose(1, 2)  # [photos, 49, 2048]
