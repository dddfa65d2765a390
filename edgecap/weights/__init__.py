"""The shipped checkpoints, and how a name or a folder is found to be a checkpoint. Needs no PyTorch."""

from pathlib import Path

from edgecap_runtime.errors import EdgecapError

DEFAULT_MODEL = "siglip2-base"
SHIPPED = {name: Path(__file__).parent / name for name in (DEFAULT_MODEL, "se-resnet50", "dinov2-small")}
CHECKPOINT_CONFIG = "config.json"
CHECKPOINT_WEIGHTS = "weights.safetensors"
BEST_OF_RUN = "best"


def find_checkpoint(name_or_folder: str) -> Path:
    """A shipped name, a checkpoint folder, or the output folder of `edgecap train`."""
    if name_or_folder in SHIPPED:
        return SHIPPED[name_or_folder]
    for folder in (Path(name_or_folder), Path(name_or_folder, BEST_OF_RUN)):
        if (folder / CHECKPOINT_CONFIG).exists() or (folder / CHECKPOINT_WEIGHTS).exists():
            return folder
    raise EdgecapError(
        f"No checkpoint at {name_or_folder}.",
        f"Name a folder made by `edgecap train`, or a shipped model: {', '.join(SHIPPED)}.",
    )
