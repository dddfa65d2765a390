"""Results on stdout and errors on stderr."""

import json
import sys
from collections.abc import Mapping

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.parity import Parity
from edgecap_runtime.system.files import printable


def print_row(*cells: object) -> None:
    """One line, with tabs between the cells. Use it for whatever holds a path, or text from a file or a photo."""
    print("\t".join(map(printable, cells)), flush=True)


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result), flush=True)


def print_scores(scores: Mapping[str, float | None], as_json: bool) -> None:
    if as_json:
        print_json(scores)
    else:
        width = max(map(len, scores)) + 1
        for name, value in scores.items():
            if value is not None:
                print(f"{name:<{width}}{value:6{'d' if isinstance(value, int) else '.1f'}}")


def report(error: Exception | str) -> None:
    if isinstance(error, OSError) and error.strerror:
        place = f"Cannot use {error.filename}" if error.filename else "Reading or writing failed"
        error = EdgecapError(f"{place}: {error.strerror}.", "Check the path, its permissions and the free space.")
    lines = [str(error)]
    if isinstance(error, EdgecapError):
        lines = [f"{error.cause} {error.fix}".strip(), *error.details.splitlines()]
    print("edgecap:", "\n".join(map(printable, lines)), file=sys.stderr, flush=True)


def describe_parity(parity: Parity) -> str:
    return (
        f"region similarity {parity.region_similarity:.4f}, word divergence {abs(parity.word_divergence):.4f}, "
        f"the same caption for {parity.same_captions} of {parity.photos} photos."
    )
