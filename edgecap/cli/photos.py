"""Photos named on the command line."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from edgecap.cli.output import report
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError

Photos = Annotated[list[Path], Argument(metavar="PHOTO_OR_FOLDER...")]


def each_photo(paths: Sequence[Path]) -> Iterator[tuple[Path, Pixels]]:
    """A bad photo is reported and passed over, and the command then ends with status 1."""
    from edgecap_runtime.camera.photos import find_photos, read_photo

    failed = False
    for path in paths:
        try:
            photos = find_photos(path) if path.is_dir() else [path]
        except EdgecapError as error:
            report(error)
            photos, failed = [], True
        for photo in photos:
            try:
                yield photo, read_photo(photo)
            except EdgecapError as error:
                report(error)
                failed = True
    if failed:
        raise Exit(1)
