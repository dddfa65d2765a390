"""`edgecap search`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from edgecap.cli.options import Json, Model, Threads
from edgecap.cli.output import print_json, print_row, report
from edgecap.progress import note, track
from edgecap_runtime.errors import EdgecapError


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
    from edgecap_runtime.camera.photos import no_photos, read_photo
    from edgecap_runtime.model.bundle import ALIGN_REGIONS, ENCODER
    from edgecap_runtime.model.captioner import Captioner
    from edgecap_runtime.model.heads.alignment import unknown_words, words_of
    from edgecap_runtime.model.vocabulary import DANGLING_WORDS, UNKNOWN
    from edgecap_runtime.scene.find import NEGATIONS
    from edgecap_runtime.scene.photo_index import Levels, PhotoIndex

    words = words_of(phrase)
    bundle = find_bundle(model)
    captioner = Captioner.load(bundle, threads=threads)
    aligner = captioner.aligner
    unknown = [word for word in words if aligner.vocabulary.ids(word) == [UNKNOWN]]
    if not set(words) - set(unknown) - DANGLING_WORDS:
        raise unknown_words(unknown or words)
    if unknown:
        note(f"Searching without {', '.join(dict.fromkeys(unknown))}, which the model does not know.")
    if set(words) & set(NEGATIONS.split("|")):
        raise EdgecapError("A search can only rank photos by what they show.", "Leave out what should be absent.")
    index = PhotoIndex(folder, bundle.checksums[ENCODER] + bundle.checksums[ALIGN_REGIONS])
    if gone := index.gone:
        note(f"Dropped from the index, as deleted or moved: {gone[0]}" + f" and {len(gone) - 1} more" * (len(gone) > 1))

    def encode() -> Iterator[tuple[str, Levels]]:
        with captioner:
            for name in track(index.missing, "Indexing"):
                try:
                    yield name, aligner.levels(captioner.look(read_photo(folder / name)).features)
                except EdgecapError as error:
                    report(error)

    if index.missing:
        note(f"New or changed photos to index: {len(index.missing)}. What is done is kept if you stop.")
        index.add(encode())
    sentence = aligner.sentence(" ".join(word for word in words if word not in unknown))
    ranked = index.best(lambda levels: aligner.scores(levels, sentence), top or None)
    if not ranked and not index.missing:
        raise no_photos(folder)
    for name, score in ranked:
        if as_json:
            print_json({"image": str(folder / name), "score": round(score, 4)})
        else:
            print_row(folder / name, f"{score:.3f}")
    if index.missing:
        raise Exit(1)
