"""What a captioner needs from an image encoder. docs/architecture.md says how to add one."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from edgecap.models import hub
from edgecap.models.config import ModelConfig
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.storage import sha256_of


def is_local_trunk(name: str) -> bool:
    return name.endswith(".safetensors")


class Encoder(nn.Module):
    """A frozen, pretrained trunk. A checkpoint names it, and stores only `own_tensors`."""

    defaults: ClassVar[dict[str, Any]]  # for [model]: the pretrained `trunk`, its sizes and `image_size`
    revision: ClassVar[str | None] = None  # of that trunk
    trunk_prefix: ClassVar[str] = ""  # if set, only the tensors named so are downloaded
    # For pixels from 0 to 255, in BGR order. These are ImageNet's.
    pixel_mean: ClassVar[tuple[float, float, float]] = (103.53, 116.28, 123.675)
    pixel_std: ClassVar[tuple[float, float, float]] = (57.375, 57.12, 58.395)
    per_token_int8: ClassVar[bool] = False  # whether outliers need an activation scale for each token
    merges_tokens: ClassVar[bool] = False  # whether `forward` also takes `merging`
    region_pixels: ClassVar[int]  # along a region's side
    stage_count: ClassVar[int] = 1  # the length of `trunk_blocks`
    feature_width: int
    embedding_width = 0  # of `embedding_of`, if the encoder has one
    whole_width = 0  # this many of the last channels describe the whole photo, and repeat in each region

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        region_pixels = self.region_pixels
        stages = self.stage_count
        if config.image_size % region_pixels or len(config.trunk_blocks) != stages:
            raise EdgecapError(
                f"The sizes in [model] do not fit a {config.encoder} encoder.",
                f"image_size must be a multiple of {region_pixels}, and trunk_blocks must have length {stages}.",
            )
        self.config = config
        self.grid = config.image_size // region_pixels  # regions along each side of the photo

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        """From uint8 [photos, size, size, 3]. The output "features" is [photos, grid * grid, feature_width]."""
        raise NotImplementedError

    def load_pretrained(self, weights: dict[str, Tensor]) -> None:
        raise NotImplementedError

    def embedding_of(self, features: Tensor) -> Tensor:
        """Each photo's own embedding in SigLIP 2's space, from its features. Most encoders have none."""
        raise NotImplementedError

    def own_tensors(self) -> dict[str, Tensor]:
        return {}

    def fit(self, photos: Iterator[Pixels]) -> None:
        """Measure any statistics that it needs on training photos, once, before a new model is trained."""

    def parts(self) -> list[str]:
        """The modules that an accuracy budget may keep out of INT8."""
        return [name for name, _ in self.named_children()]

    def traceable(self) -> "Encoder":
        """Itself, or a copy whose `forward` has no branch that depends on a tensor's values."""
        return self

    def normalise(self, pixels: Tensor) -> Tensor:
        x = pixels.float()
        # Whole rows at a time: in ONNX Runtime, broadcasting over three channels is several times slower.
        mean, std = (x.new_tensor([values] * x.shape[2]) for values in (self.pixel_mean, self.pixel_std))
        return (x - mean) / std

    def load_trunk(self, expected_sha256: str | None = None) -> str:
        """Fill the frozen layers, and return the hash of their file."""
        name = self.config.trunk
        revision = self.revision if name == self.defaults.get("trunk") else None
        if is_local_trunk(name):
            path = Path(name)
        elif self.trunk_prefix:
            path = hub.download_tensors(name, self.trunk_prefix, revision)
        else:
            path = hub.download(name, revision=revision)
        if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
            raise EdgecapError(f"The trunk {path} does not exist.", "Put it back, or name another.")
        sha256 = sha256_of(path)
        if expected_sha256 not in (None, sha256):
            raise EdgecapError(
                f"{path} is not the trunk that this checkpoint was trained on (SHA-256 {expected_sha256}).",
                "Delete it to download it again, or put the original there.",
            )
        try:
            self.requires_grad_(False).load_pretrained(load_file(path))
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise EdgecapError(
                f"{name} is not a trunk of this model's shape ({error}).",
                "Check `encoder`, `trunk_blocks` and `trunk_width`.",
            ) from None
        return sha256
