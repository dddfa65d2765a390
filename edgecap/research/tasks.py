"""Runs the task that a recipe names."""

from pathlib import Path
from typing import Any, get_args

from edgecap.research import recipes
from edgecap.research.stories.train import train_storytellers
from edgecap.research.text.train_sentence_pairs import train_pair_models
from edgecap.research.text.train_similarity import train_similarity
from edgecap.research.text.train_word_vectors import train_word_vectors
from edgecap.training.context import Quantiser, TrainContext
from edgecap.training.distributed import join_process_group
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import validate

_TASKS = {task.__struct_config__.tag: task for task in get_args(recipes.AnyTask)}


def train_task(values: dict[str, Any], file: Path | None, output: Path, cache_root: Path, quantiser: Quantiser) -> Path:
    """Returns the folder of the model that was kept."""
    if str(values["task"]) not in _TASKS:
        raise EdgecapError(
            f"There is no task {values['task']!r}.", f"Choose one of {', '.join(_TASKS)}, or leave it out."
        )
    task = validate(values, _TASKS[values["task"]], file)
    with join_process_group() as team:
        if isinstance(task, recipes.PairTask):
            return train_pair_models(task, team, output)
        if isinstance(task, recipes.StoryTask):
            return train_storytellers(task, team, output, cache_root, quantiser)
        context = TrainContext(task.corpus(), team, cache_root, quantiser)
        if isinstance(task, recipes.WordVectorTask):
            return train_word_vectors(task, context, output)
        return train_similarity(task, context, output)
