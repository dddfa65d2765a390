"""Teaches an inherited presence head the user's things, and leaves all that it knew as it is."""

from collections import Counter
from typing import cast

import torch
from msgspec.structs import replace
from torch import Tensor

from edgecap.data.subjects import FEWEST_PHOTOS, new_names, subject_of
from edgecap.data.things import held_things, mentioned, things_to_learn
from edgecap.models.captioner import CaptionModel
from edgecap.models.heads.added_names import AddedNames
from edgecap.models.heads.presence import Addition, PresenceHead
from edgecap.progress import in_chunks
from edgecap.training.context import TrainContext
from edgecap.training.ordinary_scenes import OrdinaryScenes
from edgecap_runtime.model.lexicon import OWN_BODY, Lexicon

_RIDGE = 0.05  # chosen on validation photos
_BATCH_PHOTOS = 16
_NEVER = -20.0  # a logit


@torch.no_grad()
def add_names(model: CaptionModel, new_words: set[str], scenes: OrdinaryScenes, context: TrainContext) -> PresenceHead:
    """By ridge regression on each photo's mean feature, in which ordinary scenes show none of the things."""
    inherited, photos = model.heads["presence"], context.corpus.train
    earlier = Lexicon(inherited.things)
    names = new_names(photos, earlier, new_words)
    common = things_to_learn(photos, [*inherited.config.things, *names])
    own = [thing for thing in (*names, *common) if thing.name not in earlier.things]
    own = list({thing.name: thing for thing in own}.values())
    lexicon = Lexicon([*inherited.things, *own])
    subject = {photo: subject_of(photo, earlier, lexicon) for photo in photos}
    subjects = sorted(name for name, count in Counter(subject.values()).items() if name and count >= FEWEST_PHOTOS)
    # A few photos of one place must not sway the checks for people.
    implied = lexicon.with_implied([*subjects, *(thing.name for thing in (*own, *common))]) & lexicon.things.keys()
    shown = sorted(name for name in implied - OWN_BODY if not lexicon.names_a_person([name]))
    if not shown:
        return inherited

    things, rows = [*inherited.config.things, *own], len(inherited.config.things)
    config = replace(
        inherited.config,
        things=things,
        rows=len(things),
        held=held_things(photos) | inherited.config.held,
        additions=(*inherited.config.additions, Addition(shown, subjects)),
    )
    head = PresenceHead(config, model.encoder, model.vocabulary)
    head.inherit(inherited)
    for layer in (head.locate, head.from_whole):  # the classifier alone speaks for the new things
        layer.weight[rows:], layer.bias[rows:] = 0, _NEVER
    classifier, cache = cast(AddedNames, head.added[-1]), context.cache(model, photos)
    classifier.centre.copy_(scenes.centre)
    gram, products = _RIDGE * torch.eye(len(scenes.centre)), torch.zeros_like(classifier.weight.T)

    def count(means: Tensor) -> Tensor:
        inputs = classifier.inputs(means)
        gram.addmm_(inputs.T, inputs)
        return inputs

    for some in scenes.rehearsed.split(100):
        count(scenes.means(some))
    for chunk in in_chunks(photos, _BATCH_PHOTOS):
        there = [mentioned(lexicon, photo.captions) for photo in chunk]
        targets = [
            [*(name in each for name in shown), *(name == subject[photo] for name in subjects), False]
            for photo, each in zip(chunk, there, strict=True)
        ]
        means = cache.load([photo.path for photo in chunk], gram.device).mean(dim=1)
        products += count(means).T @ torch.tensor(targets).float()
    classifier.weight.copy_(torch.linalg.solve(gram, products).T)
    return head.to(context.group.device)
