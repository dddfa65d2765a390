"""The encoder's features on disk, a file for each photo, so that memory does not grow with the set."""

import hashlib
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edgecap.progress import track_with
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.pipeline import map_photos
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.system.storage import writing


class FeatureEncoder(Protocol):
    fingerprint: str  # differs whenever the features would
    image_size: int
    shape: tuple[int, int]  # regions, channels
    scale: float  # a feature is its stored level, less the zero point, times this
    zero_point: int

    def __call__(self, pixels: Pixels) -> NDArray[np.uint8]: ...


def dequantise(encoder: FeatureEncoder, levels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    return levels.to(dtype).sub_(encoder.zero_point).mul_(encoder.scale)


class FeatureCache:
    def __init__(self, root: Path, encoder: FeatureEncoder) -> None:
        self.encoder = encoder
        self._folder = root / encoder.fingerprint

    def fill(self, photos: Sequence[Path]) -> None:
        missing = [photo for photo in photos if not self._has(photo)]
        for _ in track_with(missing, map_photos(self._compute, missing, torch.get_num_threads()), "Caching features"):
            pass

    def load(
        self,
        photos: Sequence[Path],
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        regions: int | None = None,
    ) -> Tensor:
        """Returns [photos, regions, channels], with only the first `regions` if that is given."""
        shape = (regions or self.encoder.shape[0], self.encoder.shape[1])
        for photo in photos:
            if not self._has(photo):  # the cache may be cleared at any time
                self._compute(photo)
        levels = np.stack([np.fromfile(self._entry(photo), np.uint8, math.prod(shape)) for photo in photos])
        features = dequantise(self.encoder, torch.from_numpy(levels).to(device), dtype)
        return features.view(len(photos), *shape)

    def _entry(self, photo: Path) -> Path:
        status = photo.stat()
        key = hashlib.sha256(b"%s %d %d" % (bytes(photo), status.st_size, status.st_mtime_ns)).hexdigest()
        return self._folder / key[:2] / key[2:32]

    def _has(self, photo: Path) -> bool:
        entry = self._entry(photo)
        return entry.exists() and entry.stat().st_size == math.prod(self.encoder.shape)

    def _compute(self, photo: Path) -> None:
        entry = self._entry(photo)
        levels = self.encoder(preprocess(read_photo(photo, size := self.encoder.image_size), size))
        draft = entry.with_suffix(f".{os.getpid()}")
        with writing(entry):
            entry.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(levels.tobytes())
            draft.replace(entry)
