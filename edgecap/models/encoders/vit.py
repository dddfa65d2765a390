"""DINOv2's vision transformer (Oquab et al. 2023), frozen.

As in the ResNet, whatever only scales and shifts is folded into the layer beside it when the weights are loaded.
"""

import math

import torch
from torch import Tensor, nn

from edgecap.models.encoders.se_resnet import PIXEL_MEAN, PIXEL_STD

PATCH = 14
HEAD_WIDTH = 64
NORM_EPSILON = 1e-6


def _normalise(x: Tensor) -> Tensor:
    return nn.functional.layer_norm(x, x.shape[-1:], eps=NORM_EPSILON)


class TransformerBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = max(1, width // HEAD_WIDTH)
        self.queries_keys_values = nn.Linear(width, 3 * width)
        self.mix_heads = nn.Linear(width, width)
        self.widen = nn.Linear(width, 4 * width)
        self.narrow = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:  # [photos, tokens, width]
        parts = self.queries_keys_values(_normalise(x)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)  # each [photos, heads, tokens, 64]
        attended = nn.functional.scaled_dot_product_attention(queries, keys, values, scale=1.0)
        x = x + self.mix_heads(attended.transpose(1, 2).flatten(2))
        return x + self.narrow(nn.functional.gelu(self.widen(_normalise(x))))


class Dinov2(nn.Module):
    def __init__(self, depth: int, width: int, image_size: int) -> None:
        super().__init__()
        self.side = image_size // PATCH
        self.stem = nn.Conv2d(3, width, PATCH, stride=PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, width))  # with its position added
        self.position = nn.Parameter(torch.zeros(self.side**2, width))
        self.blocks = nn.Sequential(*(TransformerBlock(width) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, eps=NORM_EPSILON)
        self.requires_grad_(False)

    def named_blocks(self) -> list[tuple[str, TransformerBlock]]:
        return [(name, module) for name, module in self.named_modules() if isinstance(module, TransformerBlock)]

    def forward(self, pixels: Tensor) -> Tensor:  # uint8 [photos, 196, 196, 3]
        """A region is the mean of four patches, beside the class token, which sums up the photo."""
        x = pixels.float()
        x = ((x - x.new_tensor(PIXEL_MEAN)) / x.new_tensor(PIXEL_STD)).permute(0, 3, 1, 2)
        x = self.stem(x).flatten(2).transpose(1, 2) + self.position
        x = self.norm(self.blocks(torch.cat([self.class_token.expand(len(x), 1, -1), x], dim=1)))
        patches = x[:, 1:].unflatten(1, (self.side // 2, 2, self.side // 2, 2))
        regions = patches.mean(dim=(2, 4)).flatten(1, 2)  # [photos, 49, 384]
        return torch.cat([regions, x[:, :1].expand_as(regions)], dim=2)

    @torch.no_grad()
    def fill(self, weights: dict[str, Tensor]) -> None:
        """From a file in the layout of Hugging Face's transformers."""

        def layer(name: str) -> dict[str, Tensor]:
            return {part: weights[f"{name}.{part}"] for part in ("weight", "bias")}

        def after_norm(name: str, norm: str) -> dict[str, Tensor]:
            (weight, bias), (gain, shift) = layer(name).values(), layer(norm).values()
            return {"weight": weight * gain, "bias": bias + weight @ shift}

        def scaled(linear: dict[str, Tensor], gains: Tensor) -> dict[str, Tensor]:
            return {"weight": linear["weight"] * gains.view(-1, 1), "bias": linear["bias"] * gains}

        stem = layer("embeddings.patch_embeddings.projection")
        self.stem.load_state_dict({**stem, "weight": stem["weight"].flip(1)})  # trained on RGB; cameras give BGR
        positions = weights["embeddings.position_embeddings"][0]
        self.class_token.copy_(weights["embeddings.cls_token"][0] + positions[0])
        grid = positions[1:].T.unflatten(1, (math.isqrt(len(positions) - 1), -1))
        self.position.copy_(nn.functional.interpolate(grid[None], self.side, mode="bicubic")[0].flatten(1).T)
        self.norm.load_state_dict(layer("layernorm"))
        if f"encoder.layer.{len(self.blocks)}.norm1.weight" in weights:
            raise KeyError("it has more blocks")
        for index, (_, block) in enumerate(self.named_blocks()):
            source = f"encoder.layer.{index}"
            query, key, value = (
                after_norm(f"{source}.attention.attention.{role}", f"{source}.norm1")
                for role in ("query", "key", "value")
            )
            query = scaled(query, torch.tensor(len(query["bias"]) / block.heads).rsqrt())
            block.queries_keys_values.load_state_dict({k: torch.cat([query[k], key[k], value[k]]) for k in query})
            gains = [weights[f"{source}.layer_scale{number}.lambda1"] for number in (1, 2)]
            block.mix_heads.load_state_dict(scaled(layer(f"{source}.attention.output.dense"), gains[0]))
            block.widen.load_state_dict(after_norm(f"{source}.mlp.fc1", f"{source}.norm2"))
            block.narrow.load_state_dict(scaled(layer(f"{source}.mlp.fc2"), gains[1]))
