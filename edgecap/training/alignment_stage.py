"""Trains the alignment model by its ranking loss."""

import torch
from msgspec.structs import replace
from torch import Tensor

from edgecap.data.caption_sets import CaptionedPhoto, spread
from edgecap.evaluation.retrieval import retrieval_figures
from edgecap.models.captioner import CaptionModel
from edgecap.models.directions import reduced
from edgecap.models.heads.alignment import AlignmentModel, pair_scores, ranking_loss
from edgecap.progress import in_chunks
from edgecap.training.context import FeatureSource, TrainContext
from edgecap.training.loop import Loop, Loss
from edgecap.training.objective import Photos
from edgecap.training.recipe import Recipe, Stage
from edgecap.training.run_folder import RunFolder
from edgecap_runtime.model.bundle import Alignment
from edgecap_runtime.model.vocabulary import UNKNOWN, Vocabulary

_VALIDATION_PHOTOS = 500
_LONGEST = 20
_NEW_WORDS = Stage(epochs=5, learning_rate=5e-2, batch_photos=16)


def sentences_of(vocabulary: Vocabulary, photos: Photos) -> tuple[list[list[int]], Tensor]:
    """Each caption's word ids, and the index of its photo."""
    pairs = [(index, vocabulary.ids(text)[:_LONGEST]) for index, photo in enumerate(photos) for text in photo.captions]
    return [ids or [UNKNOWN] for _, ids in pairs], torch.tensor([index for index, _ in pairs])


def train_alignment(model: CaptionModel, recipe: Recipe, context: TrainContext, folder: RunFolder) -> None:
    stage = recipe.alignment
    device = context.group.device
    photos = context.corpus.for_epoch(stage.photos, recipe.empty_room_weight)
    val = spread(context.corpus.val, _VALIDATION_PHOTOS)
    features = context.reader(context.cache(model, [*photos, *val]))
    torch.manual_seed(recipe.seed)
    aligner = _first_model(model).to(device)
    aligner.dropout.p = recipe.dropout
    aligner.feature_dropout.p = recipe.feature_dropout
    identity = [recipe.for_captioner(), stage]
    loop = Loop(aligner, folder, context.group, identity, recipe.seed, recipe.weight_decay)
    loop.run_stage("alignment", stage, photos, _loss(aligner, features), lambda: _validate(aligner, val, features))
    aligner.half().float().eval()  # as a checkpoint stores it
    model.heads["alignment"] = aligner


def add_words(model: CaptionModel, recipe: Recipe, context: TrainContext, folder: RunFolder) -> None:
    """Train only the vectors of the words that it lacks, so that it ranks all other sentences as before."""
    earlier = model.heads["alignment"]
    photos = context.corpus.train
    known = earlier.config.words
    aligner = AlignmentModel(replace(earlier.config, words=len(model.vocabulary)), model.encoder, model.vocabulary)
    aligner.requires_grad_(False).to(context.group.device).inherit(earlier)
    table = aligner.embedding.weight
    table[known:] = table[UNKNOWN]
    is_new = torch.arange(len(table), device=table.device)[:, None] >= known
    table.requires_grad_(True).register_hook(lambda gradient: gradient * is_new)
    loop = Loop(aligner, folder, context.group, [recipe.for_captioner(), _NEW_WORDS], recipe.seed)
    loop.run_stage("new words", _NEW_WORDS, photos, _loss(aligner, context.reader(context.cache(model, photos))))
    model.heads["alignment"] = aligner.half().float().eval()


def _loss(aligner: AlignmentModel, features: FeatureSource) -> Loss[CaptionedPhoto]:
    def loss(own: Photos, batch: Photos) -> Tensor:
        """Under torchrun, each process ranks within its own share."""
        sentences, owners = sentences_of(aligner.vocabulary, own)
        scores = pair_scores(aligner.train().regions(features(own)), aligner.words(sentences))
        return ranking_loss(scores, owners.to(scores.device)) / sum(len(photo.captions) for photo in batch)

    return loss


@torch.no_grad()
def _first_model(model: CaptionModel) -> AlignmentModel:
    aligner = AlignmentModel(Alignment(model.encoder.grid, len(model.vocabulary), []), model.encoder, model.vocabulary)
    # Where the paper starts from word2vec, we start from the main directions of the captioner's word vectors.
    aligner.embedding.weight.copy_(reduced(model.decoder.embedding.cpu(), aligner.embedding.embedding_dim) / 2)
    if earlier := model.head("alignment"):
        aligner.inherit(earlier)
    return aligner


@torch.inference_mode()
def _validate(aligner: AlignmentModel, photos: Photos, features: FeatureSource) -> str:
    regions = torch.cat([aligner.eval().regions(features(chunk).float()) for chunk in in_chunks(photos)])
    sentences, owners = sentences_of(aligner.vocabulary, photos)
    scores = torch.cat([pair_scores(regions, aligner.words(chunk)) for chunk in in_chunks(sentences)], dim=1)
    found = retrieval_figures(scores.cpu().numpy(), owners.numpy())
    return f"; validation R@10 {found['photo_to_sentence_R@10']:.1f} and {found['sentence_to_photo_R@10']:.1f}"
