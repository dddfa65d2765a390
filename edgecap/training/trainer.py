"""A training run: the captioner, then the heads that read its encoder's features."""

from pathlib import Path

from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap.training.alignment_stage import train_alignment
from edgecap.training.caption_stages import CaptionStages
from edgecap.training.context import Quantiser, TrainContext
from edgecap.training.corpus import load_corpus
from edgecap.training.distributed import join_process_group
from edgecap.training.loop import claim
from edgecap.training.presence_stage import train_presence
from edgecap.training.recipe import Recipe
from edgecap.training.region_stage import train_generator
from edgecap.training.run_folder import Progress
from edgecap.training.sweep import sweep
from edgecap.weights import BEST_OF_RUN, find_checkpoint


def train(recipe: Recipe, output: Path, cache_root: Path, quantiser: Quantiser) -> Progress:
    corpus = load_corpus(recipe)
    with join_process_group() as team:
        context = TrainContext(corpus, team, cache_root, quantiser)

        def train_captioner(recipe: Recipe, path: Path) -> Progress:
            with claim(context.team, path) as folder:
                return CaptionStages(recipe, context, folder).run()

        progress = sweep(recipe, output, team, train_captioner) if recipe.sweep else train_captioner(recipe, output)
        model = team.from_leader(lambda: load_checkpoint(output / BEST_OF_RUN)).to(team.device)
        _train_heads(model, recipe, context, output)
        return progress


def _train_heads(model: CaptionModel, recipe: Recipe, context: TrainContext, output: Path) -> None:
    def save() -> None:
        if context.team.is_leader:
            save_checkpoint(model, output / BEST_OF_RUN)

    # Not the model's own heads, which a finished run has replaced.
    first = load_checkpoint(find_checkpoint(recipe.start_from or "")) if recipe.keeps_encoder else None
    model.alignment = first.alignment if first else None
    if recipe.presence.epochs:
        with claim(context.team, output / "presence") as folder:
            train_presence(model, recipe, context, folder, first.presence if first else None)
        save()
    if recipe.alignment.epochs:
        with claim(context.team, output / "alignment") as folder:
            model.alignment = train_alignment(model, recipe, context, folder, first.alignment if first else None)
        save()
    if recipe.regions.epochs and model.alignment:
        with claim(context.team, output / "regions") as folder:
            model.alignment.generator = train_generator(model, model.alignment, recipe, context, folder)
        save()
