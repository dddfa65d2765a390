"""Teaches an inherited presence head the user's things, and leaves all that it knew as it is."""

from collections import Counter
from typing import cast

import torch
from msgspec.structs import replace
from torch import Tensor

from edgecap.data.subjects import FEWEST_PHOTOS, new_names, subject_of
from edgecap.data.things import held_things, mentioned, things_to_learn
from edgecap.models.captioner import CaptionModel
from edgecap.models.heads.added_names import SUBJECT_FROM, AddedNames, centred
from edgecap.models.heads.presence import Addition, PresenceHead
from edgecap.progress import in_chunks, note
from edgecap.training.context import TrainContext
from edgecap.training.ordinary_scenes import OrdinaryScenes
from edgecap_runtime.model.lexicon import OWN_BODY, Lexicon

_RIDGE = 0.05  # chosen on validation photos
_BATCH_PHOTOS = 16
_NEVER = -20.0  # a logit


@torch.no_grad()
def add_names(model: CaptionModel, new_words: set[str], scenes: OrdinaryScenes, context: TrainContext) -> PresenceHead:
    """By ridge regression on each photo's mean feature, in which ordinary scenes show none of the things."""
    inherited = model.heads["presence"]
    photos = context.corpus.train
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

    cache = context.cache(model, photos)
    means = [
        cache.load([photo.path for photo in chunk], scenes.centre.device).mean(dim=1)
        for chunk in in_chunks(photos, _BATCH_PHOTOS)
    ]
    inputs = centred(torch.cat(means), scenes.centre)  # [photos, channels]
    ordinary = centred(torch.cat([scenes.means(some) for some in scenes.rehearsed.split(100)]), scenes.centre)
    there = [mentioned(lexicon, photo.captions) for photo in photos]
    targets = torch.tensor(
        [
            [*(name in each for name in shown), *(name == subject[photo] for name in subjects), False]
            for photo, each in zip(photos, there, strict=True)
        ]
    ).float()
    weight, left_out = fit_ridge(inputs, targets, ordinary)
    mistakes = confusions(left_out[:, len(shown) : -1], [subject[photo] for photo in photos], subjects, lexicon)
    _tell_of(mistakes)

    rows = len(inherited.config.things)
    things = [*inherited.config.things, *own]
    addition = Addition(shown, subjects, sorted({name for pair in mistakes for name in pair}))
    config = replace(
        inherited.config,
        things=things,
        rows=len(things),
        held=held_things(photos) | inherited.config.held,
        additions=(*inherited.config.additions, addition),
    )
    head = PresenceHead(config, model.encoder, model.vocabulary)
    head.inherit(inherited)
    for layer in (head.locate, head.from_whole):  # the classifier alone speaks for the new things
        layer.weight[rows:] = 0
        layer.bias[rows:] = _NEVER
    classifier = cast(AddedNames, head.added[-1])
    classifier.centre.copy_(scenes.centre)
    classifier.weight.copy_(weight.T)
    return head.to(context.group.device)


def fit_ridge(inputs: Tensor, targets: Tensor, ordinary: Tensor) -> tuple[Tensor, Tensor]:
    """The weights, [channels, targets], and each photo's leave-one-out scores, which have a closed form."""
    gram = _RIDGE * torch.eye(inputs.shape[1]) + ordinary.T @ ordinary + inputs.T @ inputs
    solved = torch.linalg.solve(gram, inputs.T)  # [channels, photos]
    weight = solved @ targets
    leverage = (inputs * solved.T).sum(dim=1, keepdim=True)
    return weight, (inputs @ weight - leverage * targets) / (1 - leverage)


def confusions(
    scores: Tensor, truths: list[str | None], subjects: list[str], lexicon: Lexicon
) -> Counter[tuple[str, str]]:
    """How many photos of one subject were taken for another. `scores` is [photos, subjects]."""
    mistakes = Counter[tuple[str, str]]()
    for row, truth in zip(scores, truths, strict=True):
        if truth and truth in subjects and row.max() >= SUBJECT_FROM:
            taken_for = subjects[int(row.argmax())]
            if taken_for not in lexicon.lineage(truth):  # a broader name is no mistake
                mistakes[truth, taken_for] += 1
    return mistakes


def _tell_of(mistakes: Counter[tuple[str, str]]) -> None:
    if not mistakes:
        return
    note("These things are confused, so they will be named only with a doubt. More photos of them may help.")
    for (truth, taken_for), count in mistakes.most_common():
        note(f"  {count} {'photo' if count == 1 else 'photos'} of {truth}: taken for {taken_for}")
