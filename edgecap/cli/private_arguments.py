"""Keeps the password in an address out of every message, by keeping it from every command that has no use for it."""

import os
import re
from collections.abc import Sequence

_ADDRESS = re.compile(
    r"""(?P<option>--?[\w-]+=)?(?P<address>
        \s*(\w*:|\w+(?=//\S*[@=])|(?=//\S*[@=]))//.*  # a URL
        | (\w+:/)?[^\s/:]+:\S*@\S+  # a user and a password, with the scheme left out or mistyped
        | (\w+:/|[\w-]+(\.[\w-]+)+(:\d+)?[/?])\S*(pass|pwd|token)\w*=.*  # a password in the path or the query
        | \s*\w+src\s.*=.*!.*  # a GStreamer pipeline
    )""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_originals: dict[str, str] = {}  # by stand-in


def with_stand_ins(arguments: Sequence[str]) -> list[str]:
    """Each address gives way to its host alone. Only --camera takes an address, and it gets its own back."""
    return [_stand_in(argument) for argument in arguments]


def original(value: str | None) -> str | None:
    return _originals.get(value, value) if value else value


def _stand_in(argument: str) -> str:
    found = _ADDRESS.fullmatch(argument)
    if not found or os.path.lexists(found["address"]):
        return argument
    from edgecap_runtime.camera.addresses import at_host

    stand_in = f"<an address{at_host(found['address'])}>"
    _originals[stand_in] = found["address"]
    return (found["option"] or "") + stand_in
