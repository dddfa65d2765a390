"""`edgecap ask`"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, cast, get_args

from typer import Argument, Option

from edgecap.cli.options import Backend, Gendered, Json, Model, Threads
from edgecap.cli.output import print_json, print_row
from edgecap.cli.photos import PhotoList
from edgecap.cli.teach import open_own_things, teach_from
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError, PhraseError
from edgecap_runtime.intent import Intent, Question
from edgecap_runtime.language.en import messages
from edgecap_runtime.model.backends import BackendName


def ask(
    arguments: Annotated[list[str] | None, Argument(metavar='"REQUEST" PHOTO_OR_FOLDER...')] = None,
    audio: Annotated[Path | None, Option(help="A WAV file with the request, in place of the first argument.")] = None,
    model: Model = None,
    gendered: Gendered = False,
    backend: Backend = "cpu",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Ask about photos, as the wearer would: "what am I holding", "where am I", "what colour is this", and so on."""
    from edgecap.speech_models import find_speech_model
    from edgecap_runtime.listening.interpreter import understand, understand_wav
    from edgecap_runtime.scene.thing_store import ThingStore

    paths = list(map(Path, (arguments or [])[0 if audio else 1 :]))
    if audio:
        intent = understand_wav(audio, find_speech_model, threads, ThingStore().names())
        note(f'Heard "{intent.text}"')
    elif arguments:
        intent = understand(arguments[0], find_speech_model)
    else:
        raise EdgecapError("There is no request.", 'Try: edgecap ask "what am I holding" photo.jpg')
    if intent.action in (*get_args(Question), "remember") and not paths:
        raise EdgecapError("That request is about a view.", "Name a photo after it.")
    if intent.action in get_args(Question):
        answers = _about_each(intent, PhotoList(paths), model, gendered, backend, threads)
    else:
        text = _without_a_view(intent, paths, model, threads)
        answers = ((photo, text) for photo in (PhotoList(paths).paths if paths else [None]))
    for photo, text in answers:
        if as_json:
            print_json({"image": photo and str(photo), "request": intent.text, "answer": text})
        else:
            print_row(*filter(None, [photo]), text)


def _without_a_view(intent: Intent, paths: list[Path], model: str | None, threads: int | None) -> str:
    """One answer, which holds for all the photos."""
    from edgecap_runtime import safety
    from edgecap_runtime.scene.own_things import manage
    from edgecap_runtime.scene.thing_store import ThingStore

    if intent.action == "remember":
        return teach_from(intent.target, paths, model, threads)
    if intent.action in ("forget", "list"):
        return manage(ThingStore(), intent)
    if intent.action is None:
        return messages.not_understood(intent.text).text
    if intent.action in ("safety", "unseen", "emergency"):
        return safety.answer_to(intent)
    return " ".join(messages.HELP) if intent.action == "help" else messages.ONLY_WHILE_RUNNING


def _about_each(
    intent: Intent, photos: PhotoList, model: str | None, gendered: bool, backend: BackendName, threads: int | None
) -> Iterator[tuple[Path | None, str]]:
    from edgecap_runtime.camera.preprocess import Pixels
    from edgecap_runtime.reading.ocr import TextReader
    from edgecap_runtime.reading.passages import read_passages
    from edgecap_runtime.scene.find import Finder
    from edgecap_runtime.scene.questions import answer, answer_find

    reader = cache(lambda: TextReader(threads))

    def text_in(frame: Pixels, label: bool = False) -> list[str]:
        return [passage.text for passage in read_passages(reader(), frame, label)]

    if intent.action == "read":
        yield from ((photo, " ".join(text_in(frame))) for photo, frame in photos.whole())
        return
    if intent.action == "holding":  # a label needs all of the photo's pixels, and reading has threads of its own
        captioner = photos.load(model, threads, backend, side_by_side=False)
        own = open_own_things(captioner)
        for photo, frame in photos.whole():
            text, wants_label = answer("holding", view := captioner.look(frame), gendered, own.recognise(view))
            yield photo, " ".join([text, *(text_in(frame, label=True) if wants_label else [])])
        return
    own = open_own_things(captioner := photos.load(model, threads, backend))
    views, question = photos.map(captioner, captioner.look), cast(Question, intent.action)
    if question != "find":
        yield from ((photo, answer(question, view, gendered, own.recognise(view)).text) for photo, view in views)
        return
    try:
        target = (finder := Finder(captioner, gendered, own)).target(intent.target)
    except PhraseError as error:
        note(error.fix)
        yield from ((photo, error.cause) for photo in photos.paths)
        return
    yield from ((photo, answer_find(finder.find(target, view), view)) for photo, view in views)
