"""`edgecap ask`"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Argument, Option

from edgecap.cli.options import Backend, Gendered, Json, Model, Threads
from edgecap.cli.output import print_json, print_row
from edgecap.cli.photos import PhotoList
from edgecap.cli.teach import files_to_teach, frames_of
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import data_folder, decode_json

if TYPE_CHECKING:
    from edgecap_runtime.assistant import Answer
    from edgecap_runtime.model.captioner import Captioner
    from edgecap_runtime.requests.session import Session


def ask(
    arguments: Annotated[list[str] | None, Argument(metavar='"REQUEST" PHOTO_OR_FOLDER...')] = None,
    audio: Annotated[Path | None, Option(help="A sound file with the request, in place of the first argument.")] = None,
    model: Model = None,
    config: Annotated[Path | None, Option(help="A settings file, whose [server] may take open questions.")] = None,
    gendered: Gendered = False,
    backend: Backend = "cpu",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Ask about photos, as the wearer would: "what am I holding", "where am I", "what colour is this", and so on."""
    from edgecap.speech_models import find_speech_model
    from edgecap_runtime.assistant import Assistant
    from edgecap_runtime.listening.interpreter import understand_wav
    from edgecap_runtime.requests.table import by_wording, needs_of
    from edgecap_runtime.settings import load_settings

    if not (audio or arguments):
        raise EdgecapError("There is no request.", 'Try: edgecap ask "what am I holding" photo.jpg')
    words = list(arguments or [])
    text = "" if audio else words.pop(0)
    paths = list(map(Path, words))
    photos = PhotoList(paths)

    @cache
    def captioner() -> "Captioner":
        side_by_side = needs in ("view", "detail")  # reading has threads of its own
        return photos.load(model, threads, backend, side_by_side=side_by_side)

    server = load_settings(config, {}).server
    assistant = Assistant(
        captioner, gendered=gendered, threads=threads, find_model=find_speech_model, bundle=model, server=server
    )
    if audio:
        intent = understand_wav(audio, find_speech_model, threads, assistant.session.things.names())
        intent = by_wording(intent.text) or intent
        note(f'Heard "{intent.text}"')
    else:
        intent = assistant.understand(text)
        if intent.action == "open":  # a command tells of its download, as for any model, and can be stopped
            intent = replace(intent, is_confirmed=True)

    with _confirmation_kept(assistant.session):
        intent = assistant.settled(intent)
        needs = needs_of(intent)
        answers: Iterable[tuple[Path | None, Answer]]
        if paths and needs in ("view", "detail"):
            answers = photos.map(captioner(), partial(assistant.ask, intent), closely=needs == "detail")
        elif paths and needs == "pixels":
            answers = ((photo, assistant.ask(intent, frame)) for photo, frame in photos.whole())
        else:  # one answer, which holds for all the photos
            files = files_to_teach(paths) if needs == "views" else []
            shared = assistant.ask_of(intent, (frame for file in files for frame in frames_of(file)))
            answers = [(photo, shared) for photo in photos.paths] or [(None, shared)]
        for photo, answer in answers:
            _print(photo, answer, as_json)


def _print(photo: Path | None, answer: "Answer", as_json: bool) -> None:
    if as_json:
        said = {"image": photo and str(photo), "request": answer.request, "answer": answer.text}
        print_json({**said, "action": answer.action, "kind": answer.kind, "sure": answer.sure})
    elif photo:
        print_row(photo, answer.text)
    else:
        print_row(answer.text)


@contextmanager
def _confirmation_kept(session: "Session") -> Iterator[None]:
    """A question that waits for a yes or a no is answered by the next `edgecap ask`."""
    from edgecap_runtime.requests.session import Confirmation
    from edgecap_runtime.system.storage import to_json, write_file

    path = data_folder() / "confirmation.json"
    with suppress(FileNotFoundError):
        with suppress(msgspec.DecodeError):  # then there is nothing to say yes to, which is safe
            session.confirmation = decode_json(path.read_bytes(), Confirmation)
        path.unlink()
    yield
    if session.confirmation:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, to_json(session.confirmation))
