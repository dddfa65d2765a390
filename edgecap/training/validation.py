"""Scores an epoch on the validation photos."""

from collections.abc import Sequence

import torch
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.feature_cache import FeatureCache
from edgecap.models.backend import TorchBackend
from edgecap.models.captioner import CaptionModel
from edgecap.progress import track
from edgecap.training.objective import caption_loss, count_words
from edgecap.training.run_folder import EpochScores
from edgecap.training.team import Team
from edgecap_runtime.search import beam_search
from edgecap_runtime.vocabulary import tokenise


@torch.inference_mode()
def validate(model: CaptionModel, photos: Sequence[CaptionedPhoto], cache: FeatureCache, team: Team) -> EpochScores:
    """Uses our own tokeniser, so that training needs no Java. `edgecap eval` differs by a few tenths."""
    model.eval()
    backend = TorchBackend(model)
    own_results = []
    for index in track(team.share(range(len(photos))), "Validating"):
        features = cache.load([photos[index].path], team.device)
        backend.start(features)
        text = model.vocabulary.decode(beam_search(backend, model.vocabulary).words)
        own_results.append((index, text, caption_loss(model, features, [photos[index]]).item()))
    results = sorted(team.gather(own_results))
    candidates = {index: [text] for index, text, _ in results}
    references = {index: [" ".join(tokenise(text)) for text in photos[index].captions] for index in candidates}
    return EpochScores(
        loss=sum(loss for _, _, loss in results) / count_words(model, photos),
        cider=100 * float(Cider().compute_score(references, candidates)[0]),
        bleu_4=100 * float(Bleu().compute_score(references, candidates, verbose=0)[0][3]),
    )
