"""Trains the presence head and distils its embedding, then fits what rests on them to the validation photos."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor

from edgecap.data.boxes import boxes_of
from edgecap.data.caption_sets import spread
from edgecap.data.things import held_things, things_to_learn
from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.heads.open_vocabulary import WIDTH
from edgecap.models.heads.presence import PresenceConfig, PresenceHead
from edgecap.progress import in_chunks, note
from edgecap.training.added_names_fit import add_names
from edgecap.training.confidence_fit import fit_confidence, fit_open_vocabulary
from edgecap.training.context import TrainContext
from edgecap.training.loop import Loop
from edgecap.training.objective import Photos
from edgecap.training.presence_loss import PresenceLoss
from edgecap.training.recipe import Recipe
from edgecap.training.run_folder import RunFolder
from edgecap.weights import find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.heads.presence import Curve

_CENTRE_PHOTOS = 2000
_FEWEST_STEPS = 150  # a small set is shown more often, since rare things need this many to leave their start
_FEWEST_BOXES = 10  # for a thing's side to be spoken
_FEWEST_TO_DISTIL = 100  # photos
_WIDTH = 320


def train_presence(model: CaptionModel, recipe: Recipe, context: TrainContext, folder: RunFolder) -> None:
    corpus = context.corpus
    stage = recipe.presence
    device = context.group.device
    photos = [*corpus.for_epoch(stage.photos, recipe.empty_room_weight), *corpus.uncaptioned]
    has_embedding = model.encoder.embedding_width == WIDTH
    can_open = has_embedding or (bool(recipe.embedding_teacher) and len(set(photos)) >= _FEWEST_TO_DISTIL)
    inherited = model.head("presence") if recipe.inherit_presence else None
    if inherited and inherited.open and context.scenes:
        if recipe.boxes:
            note("The boxes are not used, since this model knows sides already. To use them, set rehearse = false.")
        torch.manual_seed(recipe.seed)
        new_words = set(model.vocabulary.words[len(context.known_words) :])
        model.heads["presence"] = add_names(model, new_words, context.scenes, context).half().float().eval()
        return
    earlier = inherited.config if inherited else PresenceConfig([], Curve(), _WIDTH, open_vocabulary=can_open)
    boxes = boxes_of([Path(name) for name in recipe.boxes], [*corpus.train, *corpus.val])
    labels = [box.label for photo in corpus.train for box in boxes.get(photo.path, [])]
    things = [
        replace(thing, located=thing.located or labels.count(thing.box or "") >= _FEWEST_BOXES)
        for thing in things_to_learn(corpus.train, earlier.things)
    ]
    if not things and not inherited:
        note("The captions name no thing often enough to check it, so this model will hedge all that it says.")
        return
    if not earlier.open_vocabulary:
        note(
            "This model will name and find only what its captions do. An open vocabulary needs an `embedding_teacher`, "
            f"{_FEWEST_TO_DISTIL} photos or more and, for a model stored without one, inherit_presence = false."
        )
    cache = context.cache(model, [*photos, *corpus.val])
    features = context.reader(cache)
    torch.manual_seed(recipe.seed)
    merged = list({thing.name: thing for thing in (*earlier.things, *things)}.values())
    rows = len(merged) if earlier.rows or not inherited else 0
    config = replace(earlier, things=merged, rows=rows, held=held_things(corpus.train) | earlier.held)
    head = PresenceHead(config, model.encoder, model.vocabulary).to(device)
    teacher = None
    if inherited:  # only the rows of things in this data move, so that a few photos cannot erase the rest
        head.inherit(inherited)
        for module in filter(None, (head.project, head.surroundings, head.norm, head.open)):
            module.requires_grad_(False)
    elif head.open:
        teacher = _teacher(model if has_embedding else None, recipe, context, photos)
        head.open.mean.copy_(torch.cat(list(map(teacher, in_chunks(spread(photos, _CENTRE_PHOTOS))))).mean(dim=0))
    else:
        means = [features(chunk).float().mean(dim=1) for chunk in in_chunks(spread(photos, 256), 16)]
        head.centre.copy_(torch.cat(means).mean(dim=0))
    loss = PresenceLoss(head, {thing.name for thing in things}, boxes, corpus.subjects, model.encoder.grid)

    def mean_loss(own: Photos, batch: Photos) -> Tensor:
        return loss(features(own), own, teacher(own) if teacher else None) / len(batch)

    repeats = math.ceil(_FEWEST_STEPS * stage.batch_photos / (stage.epochs * len(photos)))
    identity = [recipe.for_captioner(), stage, recipe.boxes, things, recipe.labels, recipe.embedding_teacher]
    loop = Loop(head, folder, context.group, identity, recipe.seed, 0.0 if inherited else recipe.weight_decay)
    loop.run_stage("presence", stage, photos * repeats, mean_loss)
    if teacher:
        fit_open_vocabulary(head.eval(), corpus.val, features, boxes)
    model.heads["presence"] = head.half().float().eval()  # as a checkpoint stores it
    curve = context.group.from_leader(lambda: fit_confidence(model, cache, corpus.val, boxes))
    head.config = replace(head.config, curve=curve)


def _teacher(
    own: CaptionModel | None, recipe: Recipe, context: TrainContext, photos: Photos
) -> Callable[[Photos], Tensor]:
    """Gives photos' embeddings in SigLIP 2's space."""
    model = own or load_checkpoint(find_checkpoint(recipe.embedding_teacher)).to(context.group.device)
    if model.encoder.embedding_width != WIDTH:
        raise EdgecapError(f"{recipe.embedding_teacher} has no embedding to teach.", "Name a SigLIP 2 model.")
    cache = context.cache(model, photos)
    return lambda some: model.encoder.embedding_of(
        cache.load([each.path for each in some], context.group.device, regions=1)
    )
