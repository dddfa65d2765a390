"""The list of commands, and how they end."""

import sys
from typing import Annotated

import typer

from edgecap.cli import (
    ask,
    bench,
    build,
    calibrate,
    caption,
    doctor,
    evaluate,
    export,
    find,
    label,
    products,
    read,
    run,
    score,
    search,
    similarity,
    story,
    teach,
    train,
)
from edgecap.cli.output import report
from edgecap.cli.private_arguments import with_stand_ins
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.signals import on_stop_signal

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("run")(run.run)
app.command("caption")(caption.caption)
app.command("ask")(ask.ask)
app.command("read")(read.read)
app.command("products")(products.products)
app.command("find")(find.find)
app.command("teach")(teach.teach)
app.command("search")(search.search)
app.command("similarity")(similarity.similarity)
app.command("story")(story.story)
app.command("label")(label.label)
app.command("train")(train.train)
app.command("export")(export.export)
app.command("calibrate")(calibrate.calibrate)
app.command("build")(build.build)
app.command("doctor")(doctor.doctor)
app.command("eval")(evaluate.evaluate)
app.command("score")(score.score)
app.command("bench")(bench.bench)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("edgecap"))
        raise typer.Exit


@app.callback()
def _edgecap(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train an image captioner, export it to INT8, and hear what a camera sees.

    It describes scenes. It may miss stairs, kerbs and traffic, and is no substitute for a cane or a guide dog.
    """


def run_app() -> int:
    on_stop_signal(lambda number: sys.exit(128 + number))  # unwinds, so drafts and child processes are tidied
    try:
        app(with_stand_ins(sys.argv[1:]), prog_name="edgecap")
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else 1
    except (EdgecapError, OSError) as error:
        report(error)
    except ModuleNotFoundError as error:
        report(f"This needs the package {error.name}. Install edgecap in full, or pass --model with a bundle.")
    return 1
