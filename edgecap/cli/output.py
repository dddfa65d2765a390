"""Results on stdout and errors on stderr."""

import json
import sys
from collections.abc import Mapping


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result), flush=True)


def print_scores(scores: Mapping[str, float], as_json: bool) -> None:
    if as_json:
        print_json(scores)
    else:
        print("\n".join(f"{name:<8}{value:6.1f}" for name, value in scores.items()))


def report(error: Exception | str) -> None:
    print("edgecap:", *str(error).splitlines(), file=sys.stderr, flush=True)
