"""What the models of one run share: the photos, the group and the feature cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from edgecap.data.feature_cache import FeatureCache
from edgecap.models.captioner import CaptionModel
from edgecap.training.corpus import Corpus
from edgecap.training.distributed import ProcessGroup
from edgecap.training.loop import training_dtype
from edgecap.training.objective import Photos
from edgecap.training.ordinary_scenes import OrdinaryScenes
from edgecap_export.calibration import calibrate
from edgecap_export.graphs import Int8Features
from edgecap_runtime.system.memory import release_memory

FeatureSource = Callable[[Photos], Tensor]


@dataclass(frozen=True)
class TrainContext:
    corpus: Corpus
    group: ProcessGroup
    cache_root: Path
    known_words: Sequence[str] = ()  # of the model that is fine-tuned
    scenes: OrdinaryScenes | None = None  # if the run rehearses

    def alone(self) -> "TrainContext":
        """For work that the leader does while the others wait."""
        return replace(self, group=ProcessGroup(self.group.device))

    def cache(self, model: CaptionModel, photos: Photos) -> FeatureCache:
        """Filled for these photos. Calibrates the model, if it is not yet."""
        if not model.calibration.ranges:
            paths = [photo.path for photo in self.corpus.train]
            model.calibration = self.group.from_leader(lambda: calibrate(model, paths))
        release_memory()
        cache = FeatureCache(self.cache_root, Int8Features(model))
        cache.fill(self.group.share_on_machine(list(dict.fromkeys(photo.path for photo in photos))))
        release_memory()  # exporting the encoder takes several copies of it
        self.group.wait()
        return cache

    def reader(self, cache: FeatureCache) -> FeatureSource:
        device = self.group.device
        return lambda photos: cache.load([photo.path for photo in photos], device, training_dtype(device))
