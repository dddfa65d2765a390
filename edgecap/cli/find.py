"""`edgecap find`"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgecap.cli.options import Backend, Gendered, Json, Model, Threads
from edgecap.cli.output import print_json, print_row
from edgecap.cli.photos import PhotoList, Photos
from edgecap.cli.teach import open_own_things
from edgecap.progress import note
from edgecap_runtime.language.en import messages
from edgecap_runtime.model.vocabulary import tokenise

if TYPE_CHECKING:
    from edgecap_runtime.camera.frame_filter import Flaw
    from edgecap_runtime.camera.preprocess import Pixels
    from edgecap_runtime.scene.observation import Finding


def find(
    phrase: Annotated[str, Argument(help='What to look for, such as "a bench".')],
    paths: Photos,
    quick: Annotated[bool, Option("--quick", help="Take one look, and not up to six. It misses small things.")] = False,
    model: Model = None,
    gendered: Gendered = False,
    backend: Backend = "cpu",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Say whether each photo shows something, and on which side."""
    from edgecap_runtime.scene.find import Finder
    from edgecap_runtime.scene.search import find_closely

    asked = " ".join(tokenise(phrase))
    photos = PhotoList(paths)
    captioner = photos.load(model, threads, backend)
    finder = Finder(captioner, gendered, open_own_things(captioner))
    target = finder.target(phrase)
    is_as_asked = asked.endswith(target.name.removeprefix("a ").removeprefix("an ")) and " my " not in f" {asked}"
    if not (is_as_asked or target.is_own):
        note(f'Looking for "{target.name}", which is as much of that as can be told by sight.')

    def search(frame: "Pixels") -> tuple["Finding", "Flaw | None"]:
        view = captioner.look(frame)
        finding = finder.find(target, view) if quick else find_closely(finder, target, view)
        return finding, view.quality.flaw

    with captioner:
        for photo, (finding, flaw) in photos.map(captioner, search, closely=not quick):
            if as_json:
                box = finding.box and [round(edge, 3) for edge in finding.box]
                found = {"found": finding.found, "score": round(finding.score, 4)}
                print_json({"image": str(photo), **found, "where": finding.where, "box": box})
            elif flaw:
                print_row(photo, f"cannot tell: {messages.FLAWS[flaw]}")
            elif finding.found:
                found_it = messages.maybe("found") if target.is_own and not finding.is_sure else "found"
                print_row(photo, messages.placed(found_it, finding.where))
            else:
                print_row(photo, "I cannot tell" if finding.is_hazard else "not found, and I can miss things")
