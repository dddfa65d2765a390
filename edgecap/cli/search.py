"""`edgecap search`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from edgecap.cli.options import Json, Model, Threads
from edgecap.cli.output import print_json, print_row, report
from edgecap.progress import note, track


def search(
    phrase: Annotated[str, Argument(help='What the photos show, such as "a dog on a beach".')],
    folder: Annotated[Path, Argument(help="It is only read. The index goes in your cache.")],
    top: Annotated[int, Option(min=0, help="How many photos to list. 0 lists them all.")] = 20,
    model: Model = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Rank a folder's photos by how well they match a phrase."""
    from edgecap.bundles import find_bundle
    from edgecap_runtime.camera.photos import no_photos
    from edgecap_runtime.model.captioner import MANY_PHOTOS, Captioner
    from edgecap_runtime.scene.photo_index import PhotoSearch

    captioner = Captioner.load(find_bundle(model), threads=threads, photos=MANY_PHOTOS)
    photos = PhotoSearch(captioner, folder)
    photos.vector(phrase)  # so that a refusal does not wait for the index
    index = photos.index
    if gone := index.gone:
        others = f" and {len(gone) - 1} more" if len(gone) > 1 else ""
        note(f"Dropped from the index, as deleted or moved: {gone[0]}{others}")
    if index.missing:
        note(f"New or changed photos to index: {len(index.missing)}. What is done is kept if you stop.")
        photos.update(track(index.missing, "Indexing"), report)
    ranked = photos.best(phrase, top or None)
    if not ranked and not index.missing:
        raise no_photos(folder)
    for path, score in ranked:
        if as_json:
            print_json({"image": str(path), "score": round(score, 4)})
        else:
            print_row(path, f"{score:.3f}")
    if index.missing:
        raise Exit(1)
