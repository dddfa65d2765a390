"""What the scripts beside this one share: SigLIP 2's embeddings of photos and of text."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from edgecap.data.feature_cache import FeatureCache
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.text_encoder import TextEncoder
from edgecap.progress import in_chunks
from edgecap.training.loop import training_dtype
from edgecap.weights import SHIPPED
from edgecap_export.graphs import Int8Features
from edgecap_runtime.system.files import cache_folder

CPU = torch.device("cpu")


def embed_photos(paths: Sequence[Path]) -> Tensor:
    """Through the trainer's cache. The encoder is frozen, so any checkpoint on SigLIP 2 would give the same."""
    model = load_checkpoint(SHIPPED["siglip2-base"])
    cache = FeatureCache(cache_folder() / "features", Int8Features(model))
    cache.fill(paths)
    return torch.cat([model.encoder.embedding_of(cache.load(chunk, CPU, regions=1)) for chunk in in_chunks(paths)])


def embed_texts(texts: Sequence[str]) -> Tensor:
    return TextEncoder().to(training_dtype(CPU)).encode(texts)
