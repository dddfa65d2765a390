"""`edgecap label`"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from edgecap.cli.output import print_row, report
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError


def label(
    output: Annotated[Path, Option("--output", "-o", help="The CSV to write. A second run adds what it lacks.")],
    paths: Annotated[
        list[Path] | None, Argument(metavar="PHOTOS_OR_VIDEO...", help="Default: those that --hints lists.")
    ] = None,
    hints: Annotated[Path | None, Option(help="A CSV with the header image,label: what each photo shows.")] = None,
    first_person: Annotated[
        bool, Option("--first-person", help="The hands in view are the wearer's: never speak of a person.")
    ] = False,
    model: Annotated[
        str | None, Option(help="A SmolVLM model's name on Hugging Face, or a folder. Default: SmolVLM-500M-Instruct.")
    ] = None,
) -> None:
    """Draft captions for photos or videos with a vision-language model, to train on."""
    if not paths and not hints:
        raise EdgecapError("There is nothing to label.", "Name photos, folders of photos or videos.")

    from edgecap.data.labeller import Hint, Labeller
    from edgecap.data.labelling import CaptionFile, label_photos, locate, read_hints, save_frames
    from edgecap_runtime.camera.photos import find_photos
    from edgecap_runtime.camera.pipeline import cores
    from edgecap_runtime.camera.sources import VIDEO_SUFFIXES
    from edgecap_runtime.model.vlm_folder import DEFAULT_VLM, prepare_vlm

    errors: list[EdgecapError] = []

    def on_error(error: EdgecapError) -> None:
        report(error)
        errors.append(error)

    file = CaptionFile(output)
    known = read_hints(hints) if hints else {}
    photos: dict[Path, Hint] = {}
    for path in paths or known:
        try:
            if path.is_dir():
                found = find_photos(path)
            elif path.suffix.lower() in VIDEO_SUFFIXES:
                folder, found = save_frames(path, output)
                note(f"{len(found)} distinct frames of {path} are saved in {folder}.")
            elif path.exists():
                found = [path]
            else:
                raise EdgecapError(f"{path} does not exist.", "Check the path.")
        except EdgecapError as error:
            on_error(error)
            continue
        shared = known.get(locate(path), Hint())  # a folder's or a video's hint holds for all of it
        photos |= {photo: known.get(photo, shared) for photo in map(locate, found)}
    if hints and photos and known.keys().isdisjoint([*photos, *map(locate, paths or known)]):
        raise EdgecapError(f"{hints} lists none of these photos.", "Give each path relative to that file.")

    wanted = {
        photo: Hint(hint.label, hint.first_person or first_person)
        for photo, hint in photos.items()
        if photo not in file.done
    }
    if len(wanted) < len(photos):
        note(f"{len(photos) - len(wanted)} of the {len(photos)} photos are already in {output}.")
    if wanted:
        workers = min(cores(), len(wanted))  # photos side by side are quicker than threads that share one
        labeller = Labeller(prepare_vlm(model or DEFAULT_VLM), threads=cores() // workers)
        file.add({})  # a place that cannot be written shows before the first batch is spent
        note(f"Labelling {len(wanted)} photos.")
        captions = list(label_photos(wanted, file, labeller, workers, on_error))
        if empty := captions.count(""):
            note(f"{empty} photos got no usable caption. Their cells are empty, and training leaves them out.")
        print_row(f"Added {len(captions) - empty} captions to {output}.")
        note(
            "They are model-labelled drafts, and some will be wrong. Read them over, then run: "
            f"edgecap train --data {shlex.quote(str(output))}"
        )
    if errors:
        raise Exit(1)
