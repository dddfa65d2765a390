"""Runs the task that a recipe names."""

from pathlib import Path
from typing import Any, get_args

from edgecap.training.tasks import recipes
from edgecap.training.tasks.sentence_pairs import train_pair_models
from edgecap.training.tasks.similarity import train_similarity
from edgecap.training.tasks.stories import train_storytellers
from edgecap.training.tasks.word_vectors import train_word_vectors
from edgecap.training.team import join_team
from edgecap.training.workshop import Quantiser, Workshop
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.files import validate

_TASKS = {task.__struct_config__.tag: task for task in get_args(recipes.AnyTask)}


def train_task(values: dict[str, Any], file: Path | None, output: Path, cache_root: Path, quantiser: Quantiser) -> Path:
    """Returns the folder of the model that was kept."""
    if str(values["task"]) not in _TASKS:
        raise EdgecapError(f"There is no task {values['task']!r}. Choose one of {', '.join(_TASKS)}, or leave it out.")
    task = validate(values, _TASKS[values["task"]], file)
    with join_team() as team:
        if isinstance(task, recipes.PairTask):
            return train_pair_models(task, team, output)
        if isinstance(task, recipes.StoryTask):
            return train_storytellers(task, team, output, cache_root, quantiser)
        shop = Workshop(task.corpus(), team, cache_root, quantiser)
        if isinstance(task, recipes.WordVectorTask):
            return train_word_vectors(task, shop, output)
        return train_similarity(task, shop, output)
