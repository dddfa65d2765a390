"""`edgecap train`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgecap.cli.options import SkipMissing
from edgecap.cli.output import print_row
from edgecap.progress import console, note
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import cache_folder


def train(
    recipe: Annotated[Path | None, Argument(help="A TOML recipe. Options override it.")] = None,
    data: Annotated[
        list[Path] | None, Option(help="COCO JSON, Karpathy JSON, a Flickr token file or a CSV. Repeat to mix.")
    ] = None,
    images: Annotated[
        list[Path] | None, Option(help="The photos' folder, if not beside the captions: one, or one per --data.")
    ] = None,
    val: Annotated[
        list[Path] | None, Option(help="Validation captions. Default: the data's own split, or a tenth of it.")
    ] = None,
    val_images: Annotated[list[Path] | None, Option(help="As --images, for --val.")] = None,
    boxes: Annotated[
        list[Path] | None, Option(help="Boxes around objects, which teach the model where things are.")
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", help="Fine-tune a shipped model, such as se-resnet50, or a checkpoint.")
    ] = None,
    output: Annotated[Path, Option("--output", "-o", help="The run's folder.")] = Path("runs/train"),
    epochs: Annotated[int | None, Option(help="Of the decoder stage.")] = None,
    learning_rate: Annotated[float | None, Option(help="The decoder stage's peak.")] = None,
    self_critical: Annotated[
        int | None, Option(min=0, help="Epochs of training on CIDEr, after the decoder stage.")
    ] = None,
    batch_photos: Annotated[int | None, Option(help="Photos in a step, over all processes.")] = None,
    seed: Annotated[int | None, Option(help="Of the first weights, the order of photos and dropout.")] = None,
    skip_missing: SkipMissing = False,
    cache: Annotated[Path | None, Option(help="Where features are kept, at 100 kB a photo.")] = None,
) -> None:
    """Train or fine-tune a captioner, or the model that a recipe's `task` names. Repeat the command to resume it."""
    from edgecap.training import trainer
    from edgecap.training.recipe import given_values, load_recipe
    from edgecap.weights import BEST_OF_RUN

    options: dict[str, object] = {
        "data": _sources(data, images, "--data", "--images"),
        "val": _sources(val, val_images, "--val", "--val-images"),
        "boxes": [str(file) for file in boxes or []] or None,
        "start_from": start_from,
        "seed": seed,
        "skip_missing": skip_missing or None,
    }
    features = cache or cache_folder() / "features"
    if "task" in given_values(recipe, {}):
        from edgecap.research.tasks import load_task, train_task

        options |= {"epochs": epochs, "learning_rate": learning_rate, "batch_size": batch_photos}
        options |= {"self_critical": self_critical}  # like any other of the captioner's options, to be refused
        kept = train_task(load_task(recipe, options), output, features)
    else:
        options["decoder"] = {"epochs": epochs, "learning_rate": learning_rate, "batch_photos": batch_photos}
        chosen = load_recipe(recipe, options | {"self_critical": {"epochs": self_critical}})
        if learning_rate is not None and (chosen.sweep or not chosen.decoder.epochs):
            raise EdgecapError(
                "--learning-rate sets the decoder stage, which this run sweeps or skips.", "Use the recipe."
            )
        progress = trainer.train(chosen, output, features)
        kept = output / BEST_OF_RUN
        if progress.validation:
            epoch = chosen.judged_epochs()[progress.best_epoch - 1]
            cider = progress.best_scores.cider
            note(f"Kept {epoch}, with validation CIDEr {cider:.1f}, as the checkpoint:")
    if not console.quiet:
        print_row(kept)


def _sources(
    files: list[Path] | None, folders: list[Path] | None, file_option: str, folder_option: str
) -> list[dict[str, str]] | None:
    files = files or []
    folders = folders or []
    if not folders:
        return [{"captions": str(file)} for file in files] or None
    if not files or len(folders) not in (1, len(files)):
        raise EdgecapError(f"Give {folder_option} with {file_option}: once, or once for each {file_option}.")
    return [{"captions": str(file), "images": str(folders[i % len(folders)])} for i, file in enumerate(files)]
