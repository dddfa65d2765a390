"""`edgecap teach`"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgecap.cli.options import Json, Model, Threads
from edgecap.cli.output import print_json, print_row
from edgecap.progress import note
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en import thing_messages

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import Captioner
    from edgecap_runtime.reading.own_things import OwnThings
    from edgecap_runtime.scene.thing_store import ThingStore


def teach(
    name: Annotated[str | None, Argument(help='What to call it, such as "my mug".')] = None,
    paths: Annotated[list[Path] | None, Argument(metavar="PHOTOS_OR_VIDEO...")] = None,
    list_them: Annotated[bool, Option("--list", help="Print the names that have been taught.")] = False,
    forget: Annotated[str | None, Option(metavar="NAME", help="Forget a thing. --undo works for seven days.")] = None,
    erase: Annotated[bool, Option("--erase", help="With --forget: delete it at once, for good.")] = False,
    undo: Annotated[bool, Option("--undo", help="Bring back the last forgotten thing, or the named one.")] = False,
    clear_damaged: Annotated[bool, Option("--clear-damaged", help="Set damaged files aside.")] = False,
    model: Model = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Teach one of your own things from a few photos or a short video, with no training."""
    from edgecap_runtime.scene.thing_store import ThingStore, checked_name

    is_teaching = name is not None and not undo
    jobs = [is_teaching, list_them, forget is not None, undo, clear_damaged]
    if jobs.count(True) != 1 or is_teaching != bool(paths):
        raise EdgecapError("Give a name and its photos, or one of --list, --forget NAME, --undo and --clear-damaged.")
    if erase and forget is None:
        raise EdgecapError("--erase goes with --forget NAME.")
    store = ThingStore()
    if list_them:
        _list(store, as_json)
        return
    if clear_damaged:
        count = store.clear_damaged()
        told = thing_messages.cleared(count)
        print_json({"cleared": count, "answer": told}) if as_json else print_row(told)
        if count:
            note(f"They are kept in {store.damaged_folder}.")
        return
    if undo:
        name = store.undo(name or "")
        told = thing_messages.restored(name)
    elif forget is not None and erase:
        name = store.erase(forget)
        told = thing_messages.erased(name)
    elif forget is not None:
        name = store.forget(forget)
        told = thing_messages.forgotten(name, how_to_undo="")
        note("`edgecap teach --undo` brings it back within seven days. Add --erase to delete it at once.")
    else:
        name = checked_name(name or "")
        told = teach_from(name, paths or [], model, threads)
    print_json({"name": name, "answer": told}) if as_json else print_row(told)


def _list(store: "ThingStore", as_json: bool) -> None:
    contents = store.read()
    names_by_code = contents.names_by_code
    for key, teachings in contents.things.items():
        views = sum(len(each.embeddings) for each in teachings.values())
        name = contents.name(key)
        codes = [code for code, owner in names_by_code.items() if owner == name]
        print_json({"name": name, "views": views, "codes": codes}) if as_json else print_row(name)
    for path in contents.damaged:
        note(f"{path} is damaged. `edgecap teach --clear-damaged` sets it aside.")
    for path in contents.newer:
        note(f"{path} needs a newer edgecap.")
    if not store.files():
        note(thing_messages.taught([]))


def teach_from(name: str, paths: Sequence[Path], model: str | None, threads: int | None) -> str:
    """A photo that cannot be read stops it before anything is stored."""
    from edgecap.bundles import find_bundle
    from edgecap_runtime.model.captioner import Captioner
    from edgecap_runtime.reading.code_lessons import teach_with_codes
    from edgecap_runtime.reading.codes import scan
    from edgecap_runtime.reading.own_things import OwnThings

    files = files_to_teach(paths)  # ahead of any download and export
    captioner = Captioner.load(find_bundle(model), threads=threads)
    own = OwnThings(captioner, threads=threads)
    samples = []
    scans = []
    for file in files:
        for frame in frames_of(file):
            samples.append((file, own.sample(captioner.look(frame))))
            scans.append(scan(frame))
    told = teach_with_codes(own.store, name, own.with_words([sample for _, sample in samples]), scans)
    if left_out := [(file, sample.refusal) for file, sample in samples if sample.refusal]:
        file, refusal = left_out[0]
        reason = refusal.removeprefix(thing_messages.NOT_LEARNED).strip()
        note(f"Left out {len(left_out)} of the {len(samples)} views. Of {file}: {reason}")
    return told


def files_to_teach(paths: Sequence[Path]) -> Sequence[Path]:
    from edgecap.data.caption_sets import spread
    from edgecap_runtime.camera.photos import find_photos
    from edgecap_runtime.scene.resemblance import MOST_VIEWS

    files = [file for path in paths for file in (find_photos(path) if path.is_dir() else [path])]
    if missing := [file for file in files if not file.exists()]:
        raise EdgecapError(f"{missing[0]} does not exist.", "Check the path.")
    if len(files) > MOST_VIEWS:
        note(f"Using {MOST_VIEWS} of the {len(files)} files, evenly spaced.")
    return spread(files, MOST_VIEWS)


def frames_of(file: Path) -> Iterable[Pixels]:
    """A photo, or frames from all through a video, at the full size that a barcode needs."""
    from edgecap_runtime.camera.photos import read_photo
    from edgecap_runtime.camera.sources import VIDEO_SUFFIXES, Video
    from edgecap_runtime.scene.resemblance import MOST_VIEWS

    if file.suffix.lower() in VIDEO_SUFFIXES:
        return Video(file).spread_frames(MOST_VIEWS)
    return [read_photo(file)]


def open_own_things(captioner: "Captioner") -> "OwnThings":
    from edgecap_runtime.reading.own_things import OwnThings

    own = OwnThings(captioner)
    for warning in own.warnings:
        note(warning)
    return own
