"""Frozen vision transformers: DINOv2 (Oquab et al. 2023) and SigLIP 2 (Tschannen et al. 2025).

Both load from the layout of Hugging Face's transformers.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from edgecap.models.config import ModelConfig
from edgecap.models.encoders import Encoder
from edgecap.models.encoders.token_merging import SCHEDULES, Merging, run_merging
from edgecap_runtime.camera.preprocess import Pixels

Weights = dict[str, Tensor]
_HEAD_WIDTH = 64
_NORM_EPSILON = 1e-6
_MANY_TOKENS = 1024  # from here the heads attend one at a time, since all their logits would take 50 MB at once


def layer(weights: Weights, name: str) -> Weights:
    return {part: weights[f"{name}.{part}"] for part in ("weight", "bias")}


def _fold(norm: nn.LayerNorm, *linears: nn.Linear) -> None:
    """Move the norm's gain and shift into the layers after it."""
    for linear in linears:
        linear.bias.add_(linear.weight @ norm.bias)
        linear.weight.mul_(norm.weight)
    norm.reset_parameters()


def _scaled(linear: Weights, gains: Tensor) -> Weights:
    return {"weight": linear["weight"] * gains.view(-1, 1), "bias": linear["bias"] * gains}


class Mlp(nn.Module):
    """With the layer norm before it."""

    def __init__(self, width: int, gelu: str) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, _NORM_EPSILON)
        self.fc1 = nn.Linear(width, 4 * width)
        self.gelu = nn.GELU(gelu)
        self.fc2 = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.gelu(self.fc1(self.norm(x))))

    def load(self, weights: Weights, name: str, norm: str) -> None:
        self.norm.load_state_dict(layer(weights, norm))
        self.fc1.load_state_dict(layer(weights, f"{name}.fc1"))
        self.fc2.load_state_dict(layer(weights, f"{name}.fc2"))


class TransformerBlock(nn.Module):
    def __init__(self, width: int, gelu: str = "none") -> None:
        super().__init__()
        self.heads = max(1, width // _HEAD_WIDTH)
        self.norm = nn.LayerNorm(width, _NORM_EPSILON)
        self.query, self.key, self.value, self.proj = (nn.Linear(width, width) for _ in range(4))
        self.mlp = Mlp(width, gelu)
        self.original_norm: nn.LayerNorm | None = None  # once `norm` has been rescaled for INT8

    def merging_norm(self, x: Tensor) -> Tensor:
        """What tokens are compared by. The pretrained gains stress the channels that matter."""
        return (self.original_norm or self.norm)(x)

    def forward(self, x: Tensor, log_sizes: Tensor | None = None) -> Tensor:  # [photos, tokens, width]
        """A merged token draws the attention of all its patches, by `log_sizes`, [photos, 1, tokens]."""
        (photos, tokens, width) = x.shape
        normed = self.norm(x)

        def by_head(linear: nn.Linear) -> Tensor:
            # Heads and photos share one axis, which ONNX Runtime's matrix product reads in place, with no copy.
            y = linear(normed)
            return (y if photos == 1 else y.transpose(0, 1)).reshape(tokens, photos * self.heads, -1).transpose(0, 1)

        if photos == 1 and tokens >= _MANY_TOKENS and log_sizes is None:
            heads = (
                linear(normed)[0].split(width // self.heads, dim=1) for linear in (self.query, self.key, self.value)
            )
            attended = torch.cat([(q @ k.T).softmax(dim=1) @ v for q, k, v in zip(*heads, strict=True)], dim=1)
        else:
            logits = by_head(self.query) @ by_head(self.key).mT  # [photos * heads, tokens, tokens]
            if log_sizes is not None:
                logits = logits + (log_sizes if photos == 1 else log_sizes.repeat_interleave(self.heads, dim=0))
            attended = (logits.softmax(dim=2) @ by_head(self.value)).unflatten(0, (photos, -1)).transpose(1, 2)
        x = x + self.proj(attended.reshape(photos, tokens, width))
        return x + self.mlp(x)

    def load(self, weights: Weights, source: str, attention: Sequence[str], norms: Sequence[str]) -> None:
        """`attention` names the query, key, value and output layers."""
        query, *others = (layer(weights, f"{source}.{name}") for name in attention)
        self.norm.load_state_dict(layer(weights, f"{source}.{norms[0]}"))
        self.query.load_state_dict(_scaled(query, torch.tensor(len(query["bias"]) / self.heads).rsqrt()))
        for linear, tensors in zip((self.key, self.value, self.proj), others, strict=True):
            linear.load_state_dict(tensors)
        self.mlp.load(weights, f"{source}.mlp", f"{source}.{norms[1]}")

    def drop_biases(self) -> None:
        """The softmax cancels the keys' bias, and passes the values' on unchanged. Each would cost a pass."""
        self.proj.bias.add_(self.proj.weight @ self.value.bias)
        for linear in (self.key, self.value):
            linear.register_parameter("bias", None)


def siglip_blocks(depth: int, width: int) -> nn.Sequential:
    return nn.Sequential(*(TransformerBlock(width, gelu="tanh") for _ in range(depth)))


def load_siglip_blocks(blocks: nn.Sequential, weights: Weights, tower: str) -> None:
    attention = [f"self_attn.{role}_proj" for role in ("q", "k", "v", "out")]
    for source, block in _sources(blocks, weights, f"{tower}.encoder.layers"):
        block.load(weights, source, attention, ("layer_norm1", "layer_norm2"))
        block.drop_biases()


def _sources(blocks: nn.Sequential, weights: Weights, prefix: str) -> list[tuple[str, Any]]:
    if any(name.startswith(f"{prefix}.{len(blocks)}.") for name in weights):
        raise KeyError("it has more blocks")
    return [(f"{prefix}.{index}", block) for index, block in enumerate(blocks)]


class VisionTransformer(Encoder):
    """A region is the mean of 2x2 patches, beside a vector for the whole photo."""

    def __init__(self, config: ModelConfig, blocks: nn.Sequential) -> None:
        super().__init__(config)
        width = config.trunk_width
        patch = self.region_pixels // 2
        self.feature_width = 2 * width
        self.whole_width = width
        self.patch = patch
        self.side = 2 * self.grid
        self.stem = nn.Linear(3 * patch**2, width)  # patches do not overlap, so their convolution is a matrix product
        self.position = nn.Parameter(torch.zeros(self.side**2, width))
        self.blocks = blocks
        self.norm = nn.LayerNorm(width, _NORM_EPSILON)

    def parts(self) -> list[str]:
        return ["stem", *(f"blocks.{index}" for index in range(len(self.blocks)))]

    def embed_patches(self, pixels: Tensor) -> Tensor:
        rows = self.normalise(pixels).reshape(-1, self.side, self.patch, self.side, 3 * self.patch)
        return self.stem(rows.transpose(2, 3).reshape(len(rows), self.side**2, -1)) + self.position

    def to_features(self, patches: Tensor, whole: Tensor) -> Tensor:  # [photos, patches, width], [photos, 1, width]
        regions = patches.unflatten(1, (self.grid, 2, self.grid, 2)).mean(dim=(2, 4)).flatten(1, 2)
        return torch.cat([regions, whole.expand_as(regions)], dim=2)

    def load_stem(self, convolution: Weights, positions: Tensor) -> None:
        kernels = convolution["weight"].flip(1).permute(0, 2, 3, 1)  # trained on RGB; cameras give BGR
        self.stem.load_state_dict({**convolution, "weight": kernels.flatten(1)})
        grid = positions.T.unflatten(1, (math.isqrt(len(positions)), -1))
        self.position.copy_(nn.functional.interpolate(grid[None], self.side, mode="bicubic")[0].flatten(1).T)


class Dinov2(VisionTransformer):
    defaults: ClassVar = {"trunk": "facebook/dinov2-small", "trunk_blocks": [12], "trunk_width": 384, "image_size": 196}
    revision = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    region_pixels = 28

    def __init__(self, config: ModelConfig) -> None:
        blocks = (TransformerBlock(config.trunk_width) for _ in range(config.trunk_blocks[0]))
        super().__init__(config, nn.Sequential(*blocks))
        self.class_token = nn.Parameter(torch.zeros(1, config.trunk_width))  # with its position added

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        x = torch.cat([self.class_token.expand(len(pixels), 1, -1), self.embed_patches(pixels)], dim=1)
        whole, patches = self.norm(self.blocks(x)).split([1, self.side**2], dim=1)
        return {"features": self.to_features(patches, whole)}

    def load_pretrained(self, weights: Weights) -> None:
        positions = weights["embeddings.position_embeddings"][0]
        self.load_stem(layer(weights, "embeddings.patch_embeddings.projection"), positions[1:])
        self.class_token.copy_(weights["embeddings.cls_token"][0] + positions[0])
        self.norm.load_state_dict(layer(weights, "layernorm"))
        attention = [*(f"attention.attention.{role}" for role in ("query", "key", "value")), "attention.output.dense"]
        for source, block in _sources(self.blocks, weights, "encoder.layer"):
            block.load(weights, source, attention, ("norm1", "norm2"))
            # This evens out DINOv2's channels for INT8, as it would not SigLIP's.
            _fold(block.norm, block.query, block.key, block.value)
            _fold(block.mlp.norm, block.mlp.fc1)
            block.drop_biases()
            for number, linear in enumerate((block.proj, block.mlp.fc2), start=1):
                linear.load_state_dict(_scaled(linear.state_dict(), weights[f"{source}.layer_scale{number}.lambda1"]))


class AttentionPool(nn.Module):
    """SigLIP's pooling head. Its one query is a constant, so the keys and the query are folded into `scores`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = max(1, width // _HEAD_WIDTH)
        self.scores = nn.Linear(width, self.heads, bias=False)
        self.values = nn.Linear(width, width)
        self.proj = nn.Linear(width, width)
        self.mlp = Mlp(width, "tanh")

    def forward(self, x: Tensor) -> Tensor:  # [photos, patches, width] to [photos, 1, width]
        means = self.scores(x).mT.softmax(dim=2) @ x  # [photos, heads, width]: a mean commutes with `values`
        values = self.values(means).unflatten(2, (self.heads, -1))
        x = self.proj((values * torch.eye(self.heads, device=x.device)[:, :, None]).sum(dim=1).flatten(1)[:, None])
        return x + self.mlp(x)

    def load(self, weights: Weights, source: str) -> None:
        matrices, biases = (weights[f"{source}.attention.in_proj_{part}"].chunk(3) for part in ("weight", "bias"))
        query = (matrices[0] @ weights[f"{source}.probe"].flatten() + biases[0]).view(self.heads, 1, -1)
        self.scores.weight.copy_((query @ matrices[1].unflatten(0, (self.heads, -1)))[:, 0] / query.shape[2] ** 0.5)
        self.values.load_state_dict({"weight": matrices[2], "bias": biases[2]})
        self.proj.load_state_dict(layer(weights, f"{source}.attention.out_proj"))
        self.mlp.load(weights, f"{source}.mlp", f"{source}.layernorm")


class Siglip2(VisionTransformer):
    """The whole photo's vector is its embedding, in the space that it shares with text."""

    defaults: ClassVar = {
        "trunk": "google/siglip2-base-patch16-224",
        "trunk_blocks": [12],
        "trunk_width": 768,
        "image_size": 224,
    }
    revision = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
    trunk_prefix = "vision_model."
    region_pixels = 32
    pixel_mean = pixel_std = (127.5, 127.5, 127.5)
    merges_tokens = True
    feature_mean: Tensor
    feature_std: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, siglip_blocks(config.trunk_blocks[0], config.trunk_width))
        self.pool = AttentionPool(config.trunk_width)
        self.embedding_width = config.trunk_width
        # A few channels are tens of times larger than the rest, which would cost the others their 8 bits.
        self.register_buffer("feature_mean", torch.zeros(self.feature_width))
        self.register_buffer("feature_std", torch.ones(self.feature_width))

    def forward(self, pixels: Tensor, merging: Merging = "none") -> dict[str, Tensor]:
        patches = self.norm(run_merging(self.blocks, self.embed_patches(pixels), SCHEDULES[merging]))
        embedding = nn.functional.normalize(self.pool(patches), dim=2)
        features = (self.to_features(patches, embedding) - self.feature_mean) / self.feature_std
        return {"features": features, "embedding": embedding[:, 0]}

    def embedding_of(self, features: Tensor) -> Tensor:
        return (features[:, 0] * self.feature_std + self.feature_mean)[:, -self.embedding_width :]

    def parts(self) -> list[str]:
        return [*super().parts()[1:], "pool.mlp"]  # the stem alone would cause half of INT8's error

    def own_tensors(self) -> dict[str, Tensor]:
        return {"feature_mean": self.feature_mean, "feature_std": self.feature_std}

    def fit(self, photos: Iterator[Pixels]) -> None:
        features = torch.cat([self(torch.from_numpy(each)[None])["features"] for each in itertools.islice(photos, 64)])
        deviations = features.std(dim=(0, 1)) * self.feature_std
        self.feature_mean = (features.mean(dim=(0, 1)) * self.feature_std + self.feature_mean).half().float()
        self.feature_std = deviations.clamp(min=0.01).half().float()

    def load_pretrained(self, weights: Weights) -> None:
        positions = weights["vision_model.embeddings.position_embedding.weight"]
        self.load_stem(layer(weights, "vision_model.embeddings.patch_embedding"), positions)
        load_siglip_blocks(self.blocks, weights, "vision_model")
        self.norm.load_state_dict(layer(weights, "vision_model.post_layernorm"))
        self.pool.load(weights, "vision_model.head")
