"""Trains the presence head, then calibrates the confidence that rests on it."""

import math
from pathlib import Path

import torch
from msgspec.structs import replace

from edgecap.data.boxes import boxes_of
from edgecap.data.caption_sets import spread
from edgecap.data.things import things_to_learn
from edgecap.models.captioner import CaptionModel
from edgecap.models.presence import PresenceHead
from edgecap.progress import note
from edgecap.training.confidence_fit import fit_confidence
from edgecap.training.loop import Loop
from edgecap.training.presence_loss import PresenceLoss
from edgecap.training.recipe import Recipe
from edgecap.training.run_folder import RunFolder
from edgecap.training.workshop import Workshop
from edgecap_runtime.judgement.confidence import Curve

_CENTRE_PHOTOS = 256
_FEWEST_STEPS = 150  # a small set is shown more often, since rare things need this many to leave their start
_FEWEST_BOXES = 10  # for a thing's side to be spoken


def train_presence(
    model: CaptionModel, recipe: Recipe, shop: Workshop, folder: RunFolder, inherited: PresenceHead | None
) -> None:
    corpus, stage = shop.corpus, recipe.presence
    photos = corpus.for_epoch(stage.photos, recipe.empty_room_weight)
    boxes = boxes_of([Path(name) for name in recipe.boxes], [*corpus.train, *corpus.val])
    labels = [box.label for photo in corpus.train for box in boxes.get(photo.path, [])]
    things = [
        replace(thing, located=thing.located or labels.count(thing.box or "") >= _FEWEST_BOXES)
        for thing in things_to_learn(corpus.train, inherited.things if inherited else ())
    ]
    if not things and not inherited:
        note("The captions name no thing often enough to check it, so this model will hedge all that it says.")
        return
    features = shop.reader(shop.cache(model, photos))
    torch.manual_seed(recipe.seed)
    if inherited:  # only the rows of things in this data move, so that a few photos cannot erase the rest
        head = inherited.with_things(things).to(shop.team.device)
        for layer in (head.project, head.surroundings, head.norm):
            layer.requires_grad_(False)
    else:
        head = PresenceHead(model.config.feature_width, things).to(shop.team.device)
        head.centre.copy_(features(spread(photos, _CENTRE_PHOTOS)).float().mean(dim=(0, 1)))
    loss = PresenceLoss(head, {thing.name for thing in things}, boxes, model.config.grid)
    repeats = math.ceil(_FEWEST_STEPS * stage.batch_photos / (stage.epochs * len(photos)))
    identity = [recipe.for_captioner(), stage, recipe.boxes, things]
    loop = Loop(head, folder, shop.team, identity, recipe.seed, 0.0 if inherited else recipe.weight_decay)
    loop.run_stage("presence", stage, photos * repeats, lambda own, batch: loss(features(own), own) / len(batch))
    model.presence = head.half().float().eval()  # as a checkpoint stores it
    head.curve = inherited.curve if inherited else Curve()
    encoder = shop.quantiser.encoder(model)
    head.curve = shop.team.from_leader(lambda: fit_confidence(model, encoder, corpus.val, boxes))
