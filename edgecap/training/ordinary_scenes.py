"""Made-up encoder features of ordinary scenes, which let fine-tuning rehearse with no photos but the user's.

For each shipped encoder, recipes/ordinary_scenes.py stores the mean features of some training photos, reduced by
principal component analysis (PCA). No photo can be recovered from them.
"""

from dataclasses import dataclass, fields
from pathlib import Path

import msgspec
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from edgecap.models.captioner import CaptionModel
from edgecap_runtime.system.storage import write_file

FOLDER = Path(__file__).with_name("scenes")
_MOST_NUMBERS = 720_000  # in half precision, a file stays under 1.5 MB
_PARTS = 4  # other scenes, which show through in a scene's regions
_PARTS_SHARE = 0.5  # of the variance between regions. The rest is noise in each channel


class Yardstick(msgspec.Struct):
    """For the last scenes, which are never rehearsed."""

    references: list[list[str]]  # the captions that other models gave each photo
    model: str  # the shipped one
    score: float = 0.0  # its own


@dataclass(frozen=True)
class OrdinaryScenes:
    centre: Tensor  # [channels]
    basis: Tensor  # [components, channels]
    codes: Tensor  # [scenes, components]
    left_out: Tensor  # [channels]: the deviation that the basis does not hold
    region_gain: Tensor  # [channels]: the deviation between a photo's regions, over that between photos
    yardstick: Yardstick

    @classmethod
    def fit(cls, means: Tensor, variances: Tensor, yardstick: Yardstick) -> "OrdinaryScenes":
        """From the mean and the variance over each photo's regions, both [photos, channels]."""
        centre = means.mean(dim=0)
        count = _MOST_NUMBERS // sum(means.shape)
        basis = torch.linalg.svd(means - centre, full_matrices=False).Vh[:count]
        codes = (means - centre) @ basis.T
        gain = (variances.mean(dim=0) / means.var(dim=0).clamp(min=1e-6)).sqrt()
        return cls(centre, basis, codes, (means - centre - codes @ basis).std(dim=0), gain, yardstick)

    @classmethod
    def of(cls, model: CaptionModel) -> "OrdinaryScenes | None":
        """None for an encoder that we do not ship."""
        if not (path := _file_of(model)).exists():
            return None
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
            return cls(**tensors, yardstick=msgspec.json.decode(file.metadata()["yardstick"], type=Yardstick))

    def save(self, model: CaptionModel) -> None:
        tensors = {each.name: getattr(self, each.name).half().contiguous() for each in fields(self)[:-1]}
        write_file(_file_of(model), save(tensors, {"yardstick": msgspec.json.encode(self.yardstick).decode()}))

    @property
    def rehearsed(self) -> Tensor:
        return torch.arange(len(self.codes) - len(self.yardstick.references))

    @property
    def held_out(self) -> Tensor:
        return torch.arange(len(self.rehearsed), len(self.codes))

    def means(self, scenes: Tensor) -> Tensor:
        """[scenes, channels], with fresh noise for what the basis leaves out."""
        noise = torch.randn(len(scenes), len(self.centre)) * self.left_out
        return self.centre + self.codes[scenes] @ self.basis + noise

    def features(self, scenes: Tensor, grid: int) -> Tensor:
        """[scenes, regions, channels]. Regions vary smoothly about the mean, by as much as real ones do."""
        means = self.means(scenes)
        count = len(scenes)
        others = self.codes[torch.randint(len(self.rehearsed), (count, _PARTS))] @ self.basis
        own = (means - self.centre)[:, None] * torch.randn_like(others)
        parts = (_PARTS_SHARE**0.5 * others + (1 - _PARTS_SHARE) ** 0.5 * own) * self.region_gain / _PARTS**0.5
        maps = nn.functional.interpolate(torch.randn(count, _PARTS, 3, 3), grid, mode="bilinear").flatten(2)
        return torch.baddbmm(means[:, None], nn.functional.layer_norm(maps, [grid**2]).mT.float(), parts.float())


def _file_of(model: CaptionModel) -> Path:
    return FOLDER / f"{model.encoder_id()}.safetensors"
