"""Trains the task that a recipe names. docs/research.md explains each task's keys."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from edgecap.research.stories.train import StoryTask, train_storytellers
from edgecap.research.text.sentence_pairs import PairTask, train_pair_models
from edgecap.research.text.train_similarity import SimilarityTask, train_similarity
from edgecap.research.text.word_vectors import WordVectorTask, train_word_vectors
from edgecap.research.training import Task
from edgecap.training.context import TrainContext
from edgecap.training.distributed import join_process_group
from edgecap.training.recipe import given_values
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import validate

_TRAINERS: dict[type[Task], Callable[[Any, TrainContext, Path], Path]] = {
    WordVectorTask: train_word_vectors,
    PairTask: train_pair_models,
    SimilarityTask: train_similarity,
    StoryTask: train_storytellers,
}
_TASKS = {str(task.__struct_config__.tag): task for task in _TRAINERS}
_PATH_KEYS = ("folder", "stories", "word_vectors", "captioner", "matcher")


def load_task(file: Path | None, options: dict[str, Any]) -> Task:
    values = given_values(file, options, _PATH_KEYS)
    if (name := str(values["task"])) not in _TASKS:
        raise EdgecapError(f"There is no task {name!r}.", f"Choose one of {', '.join(_TASKS)}, or leave it out.")
    return validate(values, _TASKS[name], file)


def train_task(task: Task, output: Path, cache_root: Path) -> Path:
    """Returns the folder of the model that was kept."""
    with join_process_group() as processes:
        return _TRAINERS[type(task)](task, TrainContext(task.corpus(), processes, cache_root), output)
