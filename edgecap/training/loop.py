"""The training loop that every model shares.

A step's examples and dropout follow from the seed and the step's number, so a resumed run makes the same model
as one that was never stopped.
"""

import hashlib
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from edgecap.progress import in_chunks, note, track
from edgecap.training.distributed import ProcessGroup
from edgecap.training.recipe import Stage
from edgecap.training.run_folder import Progress, RunFolder
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.memory import release_memory

_PREFIX = "optimiser."
_RAMP_SHARE = 0.05


def make_optimiser(parameters: Sequence[nn.Parameter], weight_decay: float) -> torch.optim.AdamW:
    groups = [
        {"params": [each for each in parameters if each.ndim > 1], "weight_decay": weight_decay},
        {"params": [each for each in parameters if each.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def learning_rate(peak: float, step: int, steps: int) -> float:
    """A short linear ramp, then half a cosine down to zero."""
    ramp = min(1.0, (step + 1) / max(1.0, steps * _RAMP_SHARE))
    return peak * ramp * (1 + math.cos(math.pi * step / steps)) / 2


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimiser.state_dict()["state"]
    return {f"{_PREFIX}{index}.{name}": tensor for index in state for name, tensor in state[index].items()}


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        if key.startswith(_PREFIX):
            _, index, name = key.split(".")
            state.setdefault(int(index), {})[name] = tensor
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})


T = TypeVar("T")
# From a process's examples, and the whole group's batch, to that process's share of the batch's loss.
Loss = Callable[[Sequence[T], Sequence[T]], Tensor]
_SAVE_INTERVAL_S = 60
_MAX_GRADIENT_NORM = 1.0


def training_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 is about three times quicker where the hardware has it, and far slower where it is emulated.

    A GPU without it uses float16, whose narrow range needs loss scaling.
    """
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


@contextmanager
def claim(group: ProcessGroup, path: Path) -> Iterator[RunFolder]:
    folder = RunFolder(path)
    with folder.claimed() if group.is_leader else nullcontext():
        yield folder


class Loop:
    def __init__(
        self,
        model: nn.Module,
        folder: RunFolder,
        group: ProcessGroup,
        identity: object,
        seed: int = 0,
        weight_decay: float = 0.0,
        trained_tensors: Callable[[], dict[str, Tensor]] | None = None,
    ) -> None:
        """Resumes from `folder`, which must hold a run with the same `identity`: its settings and data."""
        self._model = model
        self._folder = folder
        self._group = group
        self._seed = seed
        self._weight_decay = weight_decay
        self._trained_tensors = trained_tensors or model.state_dict
        fingerprint = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()
        state = group.from_leader(lambda: folder.load_state(fingerprint))
        self.resumed = state is not None
        self.progress, self._resumed_tensors = state or (Progress(fingerprint), {})
        if state:
            stored = self._resumed_tensors
            current = self._trained_tensors()
            if any(stored[name].shape != tensor.shape for name, tensor in current.items()):
                raise EdgecapError(
                    f"{folder.path} holds a run from a model of other sizes, such as an earlier shipped one.",
                    f"Start a new folder. To keep what it has learned, pass --from {folder.path}.",
                )
            model.load_state_dict({name: stored[name] for name in current}, strict=False)
            note(f"Resuming {folder.path} after step {sum(map(len, self.progress.losses.values()))}.")

    def is_due(self, name: str, stage: Stage) -> bool:
        return stage.epochs > 0 and name not in self.progress.stages_done

    def run_stage(
        self,
        name: str,
        stage: Stage,
        examples: Sequence[T],
        loss: Loss[T],
        after_epoch: Callable[[], str] = str,
        at_once: int | None = None,
    ) -> None:
        """Trains the parameters that require a gradient. What `after_epoch` returns is added to the log.

        On a CPU, gradients accumulate over `at_once` examples at a time, so that memory does not follow the batch.
        """
        if not self.is_due(name, stage):
            return
        parameters = [parameter for parameter in self._model.parameters() if parameter.requires_grad]
        optimiser = make_optimiser(parameters, self._weight_decay)
        restore_optimiser(optimiser, self._resumed_tensors)  # the state holds one only in mid-stage
        device = self._group.device
        scaler = torch.GradScaler(device.type, enabled=training_dtype(device) == torch.float16)
        if self.progress.loss_scaling:
            scaler.load_state_dict(self.progress.loss_scaling)
        self._resumed_tensors = {}
        losses = self.progress.losses.setdefault(name, [])
        batches = math.ceil(len(examples) / stage.batch_photos)
        for epoch in range(len(losses) // batches, stage.epochs):
            title = f"{name} {epoch + 1}/{stage.epochs}"
            order = random.Random(f"{self._seed} {name} {epoch}").sample(examples, len(examples))
            saved_at = time.monotonic()
            for step in track(range(len(losses), (epoch + 1) * batches), title):
                if time.monotonic() - saved_at >= _SAVE_INTERVAL_S:
                    self.save(optimiser)
                    saved_at = time.monotonic()
                torch.manual_seed(random.Random(f"{self._seed} {name} {step} {self._group.rank}").getrandbits(63))
                for settings in optimiser.param_groups:
                    settings["lr"] = learning_rate(stage.learning_rate, step, stage.epochs * batches)
                batch = order[step % batches :: batches]
                size = at_once if at_once and device.type == "cpu" else len(batch)
                losses.append(self._backward(loss, batch, size, parameters, scaler))
                self._step(optimiser, parameters, scaler, losses[-1])
            note(f"{title}: loss {np.mean(losses[-batches:]):.3f}{after_epoch()}")
            self.save(optimiser)
        self.progress.stages_done.append(name)
        self.progress.loss_scaling = {}
        self.save()

    def save(self, optimiser: torch.optim.Optimizer | None = None) -> None:
        release_memory()  # the state is copied twice on its way to the disk
        if self._group.is_leader:
            tensors = self._trained_tensors() | (optimiser_tensors(optimiser) if optimiser else {})
            self._folder.save_state(self.progress, tensors)

    def _backward(
        self,
        loss: Loss[T],
        batch: Sequence[T],
        at_once: int,
        parameters: Sequence[nn.Parameter],
        scaler: torch.GradScaler,
    ) -> float:
        """Leave the scaled gradient of the whole batch's mean loss in `parameters`, on every member of the group."""
        device = self._group.device
        dtype = training_dtype(self._group.device)
        self._model.zero_grad()
        value = torch.zeros((), device=device)
        scaler.scale(value)  # this starts the scaler, also on a member that has no examples
        for own in in_chunks(self._group.share(batch), at_once):
            with torch.autocast(device.type, dtype, dtype != torch.float32):
                share = loss(own, batch)
            scaler.scale(share).backward()
            value += share.detach()
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        self._group.all_reduce([value, *(parameter.grad for parameter in parameters if parameter.grad is not None)])
        return value.item()

    def _step(
        self,
        optimiser: torch.optim.Optimizer,
        parameters: Sequence[nn.Parameter],
        scaler: torch.GradScaler,
        loss: float,
    ) -> None:
        """A gradient that overflows float16 only skips the step and halves the scale, as long as that is above 1."""
        scaler.unscale_(optimiser)
        is_finite = nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM).isfinite()
        if not math.isfinite(loss) or not (is_finite or scaler.get_scale() > 1):
            raise EdgecapError("Training diverged.", "Start again with another -o and a lower rate for this stage.")
        scaler.step(optimiser)
        scaler.update()
        self.progress.loss_scaling = scaler.state_dict()
