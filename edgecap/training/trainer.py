"""The training loop, and its stages. All but the second read cached features from the INT8 encoder.

1. warmup: the decoder alone, so that the gates get useful gradients.
2. gates: the SE gates with the decoder, through the PyTorch encoder.
3. decoder: the long run, on people's captions.
4. distil: on the captions that a better model gives the same photos.
5. self_critical: on the CIDEr of the model's own samples.

A step's photos and dropout follow from the seed and the step's number, so a resumed run makes the same model
as one that was never stopped.
"""

import hashlib
import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.feature_cache import FeatureCache, FeatureEncoder
from edgecap.models.captioner import Calibration, CaptionModel
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap.progress import note, track
from edgecap.training.corpus import Corpus, load_corpus
from edgecap.training.curves import draw_curves
from edgecap.training.first_model import first_model
from edgecap.training.objective import Objective, Photos, cross_entropy
from edgecap.training.optimiser import learning_rate, make_optimiser, optimiser_tensors, restore_optimiser
from edgecap.training.people import is_empty_room, names_a_person
from edgecap.training.recipe import Recipe, Stage
from edgecap.training.run_folder import Progress, RunFolder
from edgecap.training.self_critical import SelfCritical
from edgecap.training.sweep import sweep
from edgecap.training.team import Team, join_team
from edgecap.training.validation import caption_all, validate
from edgecap.weights import find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.photos import read_photo
from edgecap_runtime.preprocess import preprocess

_SAVE_INTERVAL_S = 60
_MAX_GRADIENT_NORM = 1.0
FeatureSource = Callable[[Sequence[Path]], Tensor]


@dataclass(frozen=True)
class Quantiser:
    """What the trainer borrows from export, which is a layer above it."""

    calibrate: Callable[[CaptionModel, Sequence[Path]], Calibration]
    encoder: Callable[[CaptionModel], FeatureEncoder]


def train(recipe: Recipe, output: Path, cache_root: Path, quantiser: Quantiser) -> Progress:
    corpus = load_corpus(recipe)
    with join_team() as team:

        def train_one(recipe: Recipe, path: Path) -> Progress:
            folder = RunFolder(path)
            with folder.claimed() if team.is_leader else nullcontext():
                return _Trainer(recipe, corpus, folder, cache_root, quantiser, team).run()

        return sweep(recipe, output, team, train_one) if recipe.sweep else train_one(recipe, output)


def _training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 is about three times quicker where the hardware has it, and far slower where it is emulated."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class _Trainer:
    def __init__(
        self, recipe: Recipe, corpus: Corpus, folder: RunFolder, cache_root: Path, quantiser: Quantiser, team: Team
    ) -> None:
        self.recipe, self.corpus, self.folder = recipe, corpus, folder
        self.cache_root, self.quantiser, self.team = cache_root, quantiser, team
        self.dtype = _training_dtype(team.device)
        self.model = first_model(recipe, corpus).to(team.device)
        if recipe.gates.epochs and not self.model.gates():
            raise EdgecapError(f"A {self.model.config.encoder} encoder has no gates. Set epochs = 0 in [gates].")
        self.teacher = load_checkpoint(find_checkpoint(recipe.teacher)).to(team.device) if recipe.teacher else None
        self.model.decoder.dropout.p = recipe.dropout
        self.model.decoder.feature_dropout.p = recipe.feature_dropout
        words = self.model.vocabulary.words
        note(
            f"{len(corpus.train)} training photos, {len(corpus.val)} validation photos, {len(words)} words. "
            f"Training on {team.size} x {team.device.type}."
        )
        fingerprint = hashlib.sha256(msgspec.json.encode([recipe, corpus.fingerprint(), words])).hexdigest()
        self.resumed_tensors: dict[str, Tensor] = {}
        if state := team.from_leader(lambda: folder.load_state(fingerprint)):
            self.progress, self.resumed_tensors = state
            self.model.load_own_tensors(self.resumed_tensors)
            self.model.calibration = self.progress.calibration
            note(f"Resuming {folder.path} after step {sum(map(len, self.progress.losses.values()))}.")
        else:
            team.from_leader(corpus.check_photos)
            self.progress = Progress(fingerprint)
            self._save()

    def run(self) -> Progress:
        recipe, model = self.recipe, self.model
        if self._is_due("warmup", recipe.warmup):
            photos = self._photos(recipe.warmup)
            self._run_stage("warmup", recipe.warmup, photos, self._reader(self._cache(model, photos)))
        if self._is_due("gates", recipe.gates):
            for gate in model.gates(recipe.gate_stages):
                gate.requires_grad_(True)
            model.calibration = Calibration()  # it will not fit the new gates
            self._run_stage("gates", recipe.gates, self._photos(recipe.gates), self._encode)
            model.encoder.requires_grad_(False)
        # Rounded as a checkpoint stores them, so that a bundle's encoder is exactly the one that we cache.
        for gate in model.gates():
            gate.half().float()
        if self._is_due("decoder", recipe.decoder):
            self._run_judged_stage("decoder", recipe.decoder, self._photos(recipe.decoder))
        if self.teacher and self._is_due("distil", recipe.distil):
            self._run_judged_stage("distil", recipe.distil, self._taught_photos(self.teacher))
        if self._is_due("self_critical", recipe.self_critical):
            objective = SelfCritical(self.corpus.most_captioned(None))
            self._run_judged_stage("self_critical", recipe.self_critical, self._photos(recipe.self_critical), objective)
        return self.progress

    def _is_due(self, name: str, stage: Stage) -> bool:
        return stage.epochs > 0 and name not in self.progress.stages_done

    def _photos(self, stage: Stage) -> list[CaptionedPhoto]:
        return self.corpus.for_epoch(stage.photos, self.recipe.empty_room_weight)

    def _taught_photos(self, teacher: CaptionModel) -> list[CaptionedPhoto]:
        """Each with the teacher's caption, unless that is empty or puts a person in an empty room."""
        photos = [*self._photos(self.recipe.distil), *self.corpus.uncaptioned]
        distinct = list(dict.fromkeys(photos))
        texts = caption_all(teacher, distinct, self._cache(teacher, distinct), self.team, beam=1)
        taught = {
            photo: replace(photo, captions=(text,))
            for photo, text in zip(distinct, texts, strict=True)
            if text and not (is_empty_room(photo.captions) and names_a_person(text))
        }
        if not taught:
            raise EdgecapError(f"{self.recipe.teacher} gave no usable caption. Name a better teacher.")
        return [taught[photo] for photo in photos if photo in taught]

    def _cache(self, model: CaptionModel, photos: Photos) -> FeatureCache:
        if not model.calibration.ranges:
            paths = [photo.path for photo in self.corpus.train]
            model.calibration = self.team.from_leader(lambda: self.quantiser.calibrate(model, paths))
        cache = FeatureCache(self.cache_root, self.quantiser.encoder(model))
        cache.fill(self.team.share_on_machine(list(dict.fromkeys(photo.path for photo in photos))))
        self.team.wait()
        return cache

    def _run_judged_stage(self, name: str, stage: Stage, photos: Photos, objective: Objective | None = None) -> None:
        cache = self._cache(self.model, [*photos, *self.corpus.val])
        self._run_stage(name, stage, photos, self._reader(cache), objective, lambda: self._judge_epoch(cache))

    def _reader(self, cache: FeatureCache) -> FeatureSource:
        return lambda paths: cache.load(paths, self.team.device, self.dtype)

    def _encode(self, paths: Sequence[Path]) -> Tensor:
        pixels = np.stack([preprocess(read_photo(path), self.model.config.image_size) for path in paths])
        return self.model.encoder(torch.from_numpy(pixels).to(self.team.device))

    def _run_stage(
        self,
        name: str,
        stage: Stage,
        photos: Photos,
        features: FeatureSource,
        objective: Objective | None = None,
        after_epoch: Callable[[], str] = str,
    ) -> None:
        objective = objective or cross_entropy(self.recipe.label_smoothing)
        parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        optimiser = make_optimiser(parameters, self.recipe.weight_decay)
        restore_optimiser(optimiser, self.resumed_tensors)  # the state holds one only in mid-stage
        self.resumed_tensors = {}
        losses = self.progress.losses.setdefault(name, [])
        batches = math.ceil(len(photos) / stage.batch_photos)
        for epoch in range(len(losses) // batches, stage.epochs):
            title = f"{name} {epoch + 1}/{stage.epochs}"
            order = random.Random(f"{self.recipe.seed} {name} {epoch}").sample(photos, len(photos))
            saved_at = time.monotonic()
            for step in track(range(len(losses), (epoch + 1) * batches), title):
                if time.monotonic() - saved_at >= _SAVE_INTERVAL_S:
                    self._save(optimiser)
                    saved_at = time.monotonic()
                torch.manual_seed(random.Random(f"{self.recipe.seed} {name} {step} {self.team.rank}").getrandbits(63))
                for group in optimiser.param_groups:
                    group["lr"] = learning_rate(stage.learning_rate, step, stage.epochs * batches)
                losses.append(self._backward(objective, order[step % batches :: batches], features, parameters))
                optimiser.step()
            note(f"{title}: loss {np.mean(losses[-batches:]):.3f}{after_epoch()}")
            self._save(optimiser)
        self.progress.stages_done.append(name)
        self._save()

    def _backward(
        self, objective: Objective, batch: Photos, features: FeatureSource, parameters: Sequence[nn.Parameter]
    ) -> float:
        """Leave the gradient of the whole batch's mean loss in `parameters`, on every member of the team."""
        self.model.zero_grad()
        loss = torch.zeros((), device=self.team.device)
        if own := self.team.share(batch):
            with torch.autocast(self.team.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
                loss = objective(self.model, features([photo.path for photo in own]), own, batch)
            loss.backward()
        loss = loss.detach()
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        self.team.add_up([loss, *(parameter.grad for parameter in parameters if parameter.grad is not None)])
        if not nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM).isfinite():
            raise EdgecapError("Training diverged. Start again with another -o and a lower rate for this stage.")
        return loss.item()

    def _judge_epoch(self, cache: FeatureCache) -> str:
        scores = validate(self.model, self.corpus.val, cache, self.team)
        self.progress.validation.append(scores)
        is_best = self.progress.best_epoch == len(self.progress.validation)
        if self.team.is_leader:
            if is_best:
                save_checkpoint(self.model, self.folder.best)
            self.folder.save_history(self.progress)
            draw_curves(self.progress, self.folder.curves)
        verdict = ", the best so far" if is_best else ""
        return f"; validation loss {scores.loss:.3f}, BLEU-4 {scores.bleu_4:.1f}, CIDEr {scores.cider:.1f}{verdict}"

    def _save(self, optimiser: torch.optim.Optimizer | None = None) -> None:
        if self.team.is_leader:
            self.progress.calibration = self.model.calibration
            tensors = self.model.own_tensors() | (optimiser_tensors(optimiser) if optimiser else {})
            self.folder.save_state(self.progress, tensors)
