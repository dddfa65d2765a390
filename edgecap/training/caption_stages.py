"""The captioner's stages. All but the second read cached features from the INT8 encoder.

1. warmup: the decoder alone, so that the gates get useful gradients.
2. gates: the SE gates with the decoder, through the PyTorch encoder.
3. decoder: the long run, on people's captions.
4. distil: on what a better model would say next, along people's captions and its own.
5. self_critical: on the CIDEr of the model's own samples.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.feature_cache import FeatureCache
from edgecap.models.captioner import Calibration, CaptionModel
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap.progress import note
from edgecap.training.context import FeatureSource, TrainContext
from edgecap.training.curves import draw_curves
from edgecap.training.distillation import Distillation
from edgecap.training.loop import Loop
from edgecap.training.objective import Objective, Photos, cross_entropy
from edgecap.training.people import is_empty_room, names_a_person
from edgecap.training.recipe import Recipe, Stage
from edgecap.training.rehearsal import Rehearsal
from edgecap.training.run_folder import Progress, RunFolder
from edgecap.training.self_critical import SelfCritical
from edgecap.training.validation import caption_all, validate
from edgecap.weights import find_checkpoint
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.errors import EdgecapError

# Photos whose activations a CPU holds at once.
_THROUGH_THE_ENCODER = 4
_FROM_THE_CACHE = 24
_FEWEST_AN_EPOCH = 200  # a small set is shown more often, since new words need many steps. Rehearsal makes that safe


class CaptionStages:
    def __init__(self, model: CaptionModel, recipe: Recipe, context: TrainContext, folder: RunFolder) -> None:
        self.recipe = recipe
        self.context = context
        self.folder = folder
        corpus, group = self.corpus, self.group = context.corpus, context.group
        self.model = model.to(group.device)
        if recipe.gates.epochs and not model.gates():
            raise EdgecapError(f"A {model.config.encoder} encoder has no gates.", "Set epochs = 0 in [gates].")
        self.teacher = load_checkpoint(find_checkpoint(recipe.teacher)).to(group.device) if recipe.teacher else None
        model.decoder.dropout.p = recipe.dropout
        model.decoder.feature_dropout.p = recipe.feature_dropout
        words = model.vocabulary.words
        note(
            f"{len(corpus.train)} training photos, {len(corpus.val)} validation photos, {len(words)} words. "
            f"Training on {group.size} x {group.device.type}."
        )
        identity = [recipe.for_captioner(), corpus.fingerprint(), words, *(["rehearses"] if context.scenes else [])]
        # Before the loop, which may resume the model.
        self.rehearsal = Rehearsal(model, len(context.known_words), context.scenes) if context.scenes else None
        self.loop = Loop(model, folder, group, identity, recipe.seed, recipe.weight_decay, model.own_tensors)
        self.progress = self.loop.progress
        if self.loop.resumed:
            model.calibration = self.progress.calibration
        else:
            group.from_leader(corpus.check_photos)
            self.progress.calibration = model.calibration
            self.loop.save()

    def run(self) -> Progress:
        recipe = self.recipe
        model = self.model
        is_due = self.loop.is_due
        if is_due("warmup", recipe.warmup):
            photos = self._photos(recipe.warmup)
            self._run_stage("warmup", recipe.warmup, photos, self.context.reader(self._cache(photos)))
        if is_due("gates", recipe.gates):
            for gate in model.gates(recipe.gate_stages):
                gate.requires_grad_(True)
            model.calibration = self.progress.calibration = Calibration()  # it will not fit the new gates
            self._run_stage("gates", recipe.gates, self._photos(recipe.gates), self._encode)
            model.encoder.requires_grad_(False)
        # Rounded as a checkpoint stores them, so that a bundle's encoder is exactly the one that we cache.
        for gate in model.gates():
            gate.half().float()
        if is_due("decoder", recipe.decoder):
            photos = self._photos(recipe.decoder)
            repeats = max(1, _FEWEST_AN_EPOCH // len(photos)) if self.rehearsal else 1
            self._run_judged_stage("decoder", recipe.decoder, photos * repeats)
        if is_due("distil", recipe.distil):
            assert self.teacher
            photos = self._taught_photos()
            taught = self.context.reader(self.context.cache(self.teacher, photos))
            self._run_judged_stage(
                "distil", recipe.distil, photos, Distillation(self.teacher, taught, model.vocabulary)
            )
        if is_due("self_critical", recipe.self_critical):
            objective = SelfCritical(self.corpus.most_captioned(None))
            self._run_judged_stage("self_critical", recipe.self_critical, self._photos(recipe.self_critical), objective)
        if self.group.is_leader and not recipe.judged_epochs():
            save_checkpoint(load_checkpoint(find_checkpoint(recipe.start_from or "")), self.folder.best)
        return self.progress

    def _photos(self, stage: Stage) -> list[CaptionedPhoto]:
        return self.corpus.for_epoch(stage.photos, self.recipe.empty_room_weight)

    def _taught_photos(self) -> list[CaptionedPhoto]:
        """Each with the teacher's caption added, unless that is empty or puts a person in an empty room."""
        assert self.teacher
        photos = [*self._photos(self.recipe.distil), *self.corpus.uncaptioned]
        distinct = list(dict.fromkeys(photos))
        texts = caption_all(self.teacher, distinct, self.context.cache(self.teacher, distinct), self.group, beam=1)
        taught = {
            photo: replace(photo, captions=(*photo.captions, text))
            for photo, text in zip(distinct, texts, strict=True)
            if text and not (is_empty_room(photo.captions) and names_a_person(text))
        }
        if not taught:
            raise EdgecapError(f"{self.recipe.teacher} gave no usable caption.", "Name a better teacher.")
        return [taught[photo] for photo in photos if photo in taught]

    def _cache(self, photos: Photos) -> FeatureCache:
        cache = self.context.cache(self.model, photos)
        self.progress.calibration = self.model.calibration
        return cache

    def _encode(self, photos: Photos) -> Tensor:
        pixels = np.stack([preprocess(read_photo(photo.path), self.model.config.image_size) for photo in photos])
        return self.model.encoder(torch.from_numpy(pixels).to(self.group.device))["features"]

    def _run_judged_stage(self, name: str, stage: Stage, photos: Photos, objective: Objective | None = None) -> None:
        cache = self._cache([*photos, *self.corpus.val])
        self._run_stage(name, stage, photos, self.context.reader(cache), objective, lambda: self._judge_epoch(cache))

    def _run_stage(
        self,
        name: str,
        stage: Stage,
        photos: Photos,
        features: FeatureSource,
        objective: Objective | None = None,
        after_epoch: Callable[[], str] = str,
    ) -> None:
        loss = objective or cross_entropy(self.recipe.label_smoothing)
        if self.rehearsal:
            loss = self.rehearsal.added_to(loss)
        at_once = _THROUGH_THE_ENCODER if name == "gates" else _FROM_THE_CACHE
        self.loop.run_stage(
            name, stage, photos, lambda own, batch: loss(self.model, features(own), own, batch), after_epoch, at_once
        )

    def _judge_epoch(self, cache: FeatureCache) -> str:
        scores = validate(self.model, self.corpus.val, cache, self.group)
        self.progress.validation.append(scores)
        is_best = self.progress.best_epoch == len(self.progress.validation)
        if self.group.is_leader:
            if is_best:
                save_checkpoint(self.model, self.folder.best)
            self.folder.save_history(self.progress)
            draw_curves(self.progress, self.folder.curves)
        verdict = ", the best so far" if is_best else ""
        return f"; validation loss {scores.loss:.3f}, BLEU-4 {scores.bleu_4:.1f}, CIDEr {scores.cider:.1f}{verdict}"
