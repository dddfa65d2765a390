"""A training run: the captioner, then the heads that read its encoder's features."""

from pathlib import Path

import torch
from torch import Tensor

from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap.models.registry import head_type
from edgecap.training.alignment_stage import train_alignment
from edgecap.training.caption_stages import CaptionStages
from edgecap.training.context import TrainContext
from edgecap.training.corpus import load_corpus
from edgecap.training.distributed import join_process_group
from edgecap.training.loop import Loop, claim
from edgecap.training.objective import Photos
from edgecap.training.presence_stage import train_presence
from edgecap.training.recipe import Recipe
from edgecap.training.region_stage import train_generator
from edgecap.training.run_folder import Progress, RunFolder
from edgecap.training.sweep import sweep
from edgecap.weights import BEST_OF_RUN, find_checkpoint

# These need more than `Head.loss`: boxes, a validation, or curves that are fitted afterwards.
_OWN_STAGES = {"presence": train_presence, "alignment": train_alignment, "regions": train_generator}


def train(recipe: Recipe, output: Path, cache_root: Path) -> Progress:
    corpus = load_corpus(recipe)
    with join_process_group() as group:
        context = TrainContext(corpus, group, cache_root)

        def train_captioner(recipe: Recipe, path: Path) -> Progress:
            with claim(context.group, path) as folder:
                return CaptionStages(recipe, context, folder).run()

        progress = sweep(recipe, output, group, train_captioner) if recipe.sweep else train_captioner(recipe, output)
        model = group.from_leader(lambda: load_checkpoint(output / BEST_OF_RUN)).to(group.device)
        _train_heads(model, recipe, context, output)
        return progress


def _train_heads(model: CaptionModel, recipe: Recipe, context: TrainContext, output: Path) -> None:
    # Not the model's own heads, which a finished run has replaced.
    earlier = dict(load_checkpoint(find_checkpoint(recipe.start_from or "")).heads) if recipe.keeps_encoder else {}
    model.heads.update({name: head.to(context.group.device) for name, head in earlier.items()})
    stages = {"presence": recipe.presence, "alignment": recipe.alignment, "regions": recipe.regions, **recipe.heads}
    # This run's own are resumed, not inherited, and a later one must not sway the fit of an earlier one.
    for name in [name for name, stage in stages.items() if stage.epochs and name in model.heads]:
        if name not in earlier:
            del model.heads[name]
    for name, stage in stages.items():
        if stage.epochs:
            with claim(context.group, output / name) as folder:
                _OWN_STAGES.get(name, _train_by_loss)(model, recipe, context, folder)
            if context.group.is_leader:
                save_checkpoint(model, output / BEST_OF_RUN)


def _train_by_loss(model: CaptionModel, recipe: Recipe, context: TrainContext, folder: RunFolder) -> None:
    kind, stage = head_type(folder.path.name), recipe.heads[folder.path.name]
    photos = context.corpus.most_captioned(stage.photos)
    features = context.reader(context.cache(model, photos))
    torch.manual_seed(recipe.seed)
    head = (model.head(kind.name) or kind(kind.config_type(), model.encoder, model.vocabulary)).to(context.group.device)

    def loss(own: Photos, batch: Photos) -> Tensor:
        return head.train().loss(features(own), [photo.captions for photo in own]) / len(batch)

    loop = Loop(head, folder, context.group, [recipe.for_captioner(), stage], recipe.seed, recipe.weight_decay)
    loop.run_stage(kind.name, stage, photos, loss)
    model.heads[kind.name] = head.eval()
