"""A training run: the captioner, then the heads that read its encoder's features."""

import gc
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint, load_heads, read_words, save_checkpoint
from edgecap.models.heads import Head
from edgecap.models.registry import head_type
from edgecap.progress import note
from edgecap.training.alignment_stage import add_words, train_alignment
from edgecap.training.caption_stages import CaptionStages
from edgecap.training.context import TrainContext
from edgecap.training.corpus import load_corpus
from edgecap.training.distributed import join_process_group
from edgecap.training.first_model import first_model
from edgecap.training.forgetting import describe_retention, has_collapsed, is_another_language, measure_retention
from edgecap.training.loop import Loop, claim
from edgecap.training.objective import Photos
from edgecap.training.ordinary_scenes import OrdinaryScenes
from edgecap.training.presence_stage import train_presence
from edgecap.training.recipe import Recipe
from edgecap.training.region_stage import train_generator
from edgecap.training.run_folder import NEW_WORDS_FOLDER, Progress, RunFolder
from edgecap.training.sweep import sweep
from edgecap.weights import BEST_OF_RUN, find_checkpoint
from edgecap_runtime.system.memory import release_memory

# These need more than `Head.loss`: boxes, a validation, or curves that are fitted afterwards.
_OWN_STAGES = {"presence": train_presence, "alignment": train_alignment, "regions": train_generator}


def train(recipe: Recipe, output: Path, cache_root: Path) -> Progress:
    corpus = load_corpus(recipe)
    start = find_checkpoint(recipe.start_from) if recipe.start_from else None
    known_words = read_words(start) if start else []
    captions = [photo.captions[0] for photo in corpus.train]
    should_rehearse = recipe.rehearse and not recipe.new_decoder  # an untrained decoder has nothing to forget
    rehearses = should_rehearse and recipe.keeps_encoder and not is_another_language(captions, known_words)
    with join_process_group() as group:

        def context_of(model: CaptionModel) -> TrainContext:
            return TrainContext(corpus, group, cache_root, known_words, OrdinaryScenes.of(model) if rehearses else None)

        def train_captioner(recipe: Recipe, path: Path) -> Progress:
            with claim(group, path) as folder:
                model = first_model(recipe, corpus)
                context = context_of(model)
                if start and should_rehearse and recipe.judged_epochs() and not context.scenes:
                    note("It will forget what your captions lack: only a shipped encoder rehearses, and in English.")
                return CaptionStages(model, recipe, context, folder).run()

        progress = sweep(recipe, output, group, train_captioner) if recipe.sweep else train_captioner(recipe, output)
        gc.collect()  # a model holds cycles, so the one that was trained would outlive the loading of the best
        release_memory()
        model = group.from_leader(lambda: load_checkpoint(output / BEST_OF_RUN)).to(group.device)
        # Not the model's own heads, which a finished run has replaced.
        earlier = load_heads(start, model) if start and recipe.keeps_encoder else {}
        _train_heads(model, earlier, recipe, context_of(model), output)
        if recipe.keeps_encoder and group.is_leader:
            _report(model, earlier.get("presence"), output / BEST_OF_RUN)
        return progress


def _report(model: CaptionModel, earlier: Any, folder: Path) -> None:
    """Say what a fine-tuning lost and gained, and store that with the checkpoint."""
    known = {thing.name for thing in earlier.things} if earlier else set()
    things = presence.things if (presence := model.head("presence")) else []
    names = [thing.phrases[0] for thing in things if thing.name not in known]
    retention = measure_retention(model)
    save_checkpoint(model, folder, retention, names)
    if retention:
        warning = " It has forgotten too much to become the default model." if has_collapsed(retention) else ""
        note(describe_retention(retention) + warning)
    note(f"`find` has gained: {', '.join(names)}." if names else "`find` has gained no new words.")


def _train_heads(
    model: CaptionModel, earlier: dict[str, Head], recipe: Recipe, context: TrainContext, output: Path
) -> None:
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
    if (aligner := model.head("alignment")) and aligner.config.words < len(model.vocabulary):
        with claim(context.group, output / NEW_WORDS_FOLDER) as folder:
            add_words(model, recipe, context, folder)


def _train_by_loss(model: CaptionModel, recipe: Recipe, context: TrainContext, folder: RunFolder) -> None:
    kind = head_type(folder.path.name)
    stage = recipe.heads[folder.path.name]
    photos = context.corpus.most_captioned(stage.photos)
    features = context.reader(context.cache(model, photos))
    torch.manual_seed(recipe.seed)
    head = (model.head(kind.name) or kind(kind.config_type(), model.encoder, model.vocabulary)).to(context.group.device)

    def loss(own: Photos, batch: Photos) -> Tensor:
        return head.train().loss(features(own), [photo.captions for photo in own]) / len(batch)

    loop = Loop(head, folder, context.group, [recipe.for_captioner(), stage], recipe.seed, recipe.weight_decay)
    loop.run_stage(kind.name, stage, photos, loss)
    model.heads[kind.name] = head.eval()
