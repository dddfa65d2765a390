"""Captions cached photos in batches, and scores an epoch on the validation photos."""

from collections.abc import Iterator, Sequence

import torch
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from torch import Tensor

from edgecap.data.feature_cache import FeatureCache
from edgecap.models.backend import caption_batch
from edgecap.models.captioner import CaptionModel
from edgecap.progress import track
from edgecap.training.distributed import ProcessGroup
from edgecap.training.objective import Photos, caption_loss, count_words
from edgecap.training.run_folder import EpochScores
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.settings import DEFAULT_BEAM

_BATCH_PHOTOS = 24


def _batches(
    photos: Photos, cache: FeatureCache, group: ProcessGroup, title: str
) -> Iterator[tuple[int, Photos, Tensor]]:
    for start in track(group.share(range(0, len(photos), _BATCH_PHOTOS)), title):
        batch = photos[start : start + _BATCH_PHOTOS]
        yield start, batch, cache.load([photo.path for photo in batch], group.device)


def caption_all(
    model: CaptionModel, photos: Photos, cache: FeatureCache, group: ProcessGroup, beam: int = DEFAULT_BEAM
) -> Sequence[str]:
    batches = _batches(photos, cache, group, "Captioning")
    own = [(start, caption_batch(model.eval(), features, beam)) for start, _, features in batches]
    return [text for _, texts in sorted(group.gather(own)) for text in texts]


@torch.inference_mode()
def validate(model: CaptionModel, photos: Photos, cache: FeatureCache, group: ProcessGroup) -> EpochScores:
    """Uses our own tokeniser, so that training needs no Java. `edgecap eval` differs by a few tenths."""
    candidates = {
        index: [" ".join(tokenise(text))] for index, text in enumerate(caption_all(model, photos, cache, group))
    }
    references = {index: [" ".join(tokenise(text)) for text in photos[index].captions] for index in candidates}
    batches = _batches(photos, cache, group, "Validating")
    losses = group.gather([caption_loss(model, features, batch).item() for _, batch, features in batches])
    return EpochScores(
        loss=sum(losses) / count_words(model, photos),
        cider=100 * float(Cider().compute_score(references, candidates)[0]),
        bleu_4=100 * float(Bleu().compute_score(references, candidates, verbose=0)[0][3]),
    )
