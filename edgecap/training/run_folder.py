"""A training run on disk: the state to resume from, the best checkpoint and the history."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from edgecap.models.captioner import Calibration
from edgecap.weights import BEST_OF_RUN
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.storage import check_replaceable, to_json, write_file, writing

NEW_WORDS_FOLDER = "alignment-words"
HEAD_FOLDERS = ("presence", "alignment", "regions", NEW_WORDS_FOLDER)  # each is a run of its own, in the captioner's
_STATE = "state.safetensors"
_LOCK = ".lock"


class EpochScores(msgspec.Struct):
    loss: float
    cider: float
    bleu_4: float


class Progress(msgspec.Struct):
    fingerprint: str  # of the recipe and the data
    stages_done: list[str] = []
    losses: dict[str, list[float]] = {}  # for each stage, the loss of every step so far
    validation: list[EpochScores] = []  # for each epoch from the decoder stage on
    calibration: Calibration = msgspec.field(default_factory=Calibration)
    loss_scaling: dict[str, int | float] = {}  # the state of float16's scaler, in mid-stage

    @property
    def best_epoch(self) -> int:
        """Counted from 1. The loss breaks ties, which are common on a handful of photos."""
        ranks = [(scores.cider, -scores.loss) for scores in self.validation]
        return ranks.index(max(ranks)) + 1

    @property
    def best_scores(self) -> EpochScores:
        return self.validation[self.best_epoch - 1]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best = path / BEST_OF_RUN
        self.curves = path / "curves.png"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other trainers out, and clear away what a killed one was writing."""
        drafts = list(self.path.glob(".*.draft"))
        if not (self.path / _STATE).exists():
            check_replaceable(self.path, [_LOCK, *(draft.name for draft in drafts)])
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise EdgecapError(
                f"Another process is training in {self.path}.", "Stop it, or choose another -o."
            ) from None
        with lock:
            for draft in drafts:
                if draft.is_dir():
                    shutil.rmtree(draft)
                draft.unlink(missing_ok=True)
            yield

    def load_state(self, fingerprint: str) -> tuple[Progress, dict[str, Tensor]] | None:
        if not (self.path / _STATE).exists():
            return None
        try:
            with safe_open(self.path / _STATE, "pt") as file:
                progress = msgspec.json.decode(file.metadata()["progress"], type=Progress)
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, msgspec.DecodeError) as error:
            raise EdgecapError(f"{self.path / _STATE} is damaged ({error}).", "Start again with another -o.") from None
        if progress.fingerprint != fingerprint:
            raise EdgecapError(
                f"{self.path} holds a run with other settings or data.",
                f"Repeat its command to resume it, or choose another -o (with --from {self.path} to build on it).",
            )
        return progress, tensors

    def save_state(self, progress: Progress, tensors: dict[str, Tensor]) -> None:
        """One file, so that the weights, the optimiser and the position can never disagree."""
        on_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        write_file(self.path / _STATE, save(on_cpu, {"progress": msgspec.json.encode(progress).decode()}))

    def save_history(self, progress: Progress) -> None:
        history = {"best_epoch": progress.best_epoch, "validation": progress.validation, "losses": progress.losses}
        write_file(self.path / "history.json", to_json(history))
