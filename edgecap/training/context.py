"""What the models of one run share: the photos, the team and the feature cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from edgecap.data.feature_cache import FeatureCache, FeatureEncoder
from edgecap.models.captioner import Calibration, CaptionModel
from edgecap.training.corpus import Corpus
from edgecap.training.distributed import ProcessGroup
from edgecap.training.loop import training_dtype
from edgecap.training.objective import Photos

FeatureSource = Callable[[Photos], Tensor]


@dataclass(frozen=True)
class Quantiser:
    """What the trainer borrows from export, which is a layer above it."""

    calibrate: Callable[[CaptionModel, Sequence[Path]], Calibration]
    encoder: Callable[[CaptionModel], FeatureEncoder]


@dataclass(frozen=True)
class TrainContext:
    corpus: Corpus
    team: ProcessGroup
    cache_root: Path
    quantiser: Quantiser

    def alone(self) -> "TrainContext":
        """For work that the leader does while the others wait."""
        return replace(self, team=ProcessGroup(self.team.device))

    def cache(self, model: CaptionModel, photos: Photos) -> FeatureCache:
        """Filled for these photos. Calibrates the model, if it is not yet."""
        if not model.calibration.ranges:
            paths = [photo.path for photo in self.corpus.train]
            model.calibration = self.team.from_leader(lambda: self.quantiser.calibrate(model, paths))
        cache = FeatureCache(self.cache_root, self.quantiser.encoder(model))
        cache.fill(self.team.share_on_machine(list(dict.fromkeys(photo.path for photo in photos))))
        self.team.wait()
        return cache

    def reader(self, cache: FeatureCache) -> FeatureSource:
        device = self.team.device
        return lambda photos: cache.load([photo.path for photo in photos], device, training_dtype(device))
