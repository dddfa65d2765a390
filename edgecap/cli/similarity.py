"""`edgecap similarity`"""

from typing import Annotated

from typer import Option

from edgecap.cli.options import Json
from edgecap.cli.output import print_json
from edgecap.weights import find_checkpoint


def similarity(
    first: str,
    second: str,
    model: Annotated[
        str | None, Option(help="A similarity model from `edgecap train`. Default: the shipped one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score how alike two sentences are in meaning: 1 for the same, and near 0 for unrelated ones."""
    from edgecap.research.text.similarity import Similarity

    score = round((Similarity(find_checkpoint(model)) if model else Similarity()).score(first, second), 4)
    print_json({"score": score}) if as_json else print(f"{score:.3f}")
