"""The runtime never imports the workstation's packages, which offer what they can through entry points."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from edgecap_runtime.errors import EdgecapError


def offered(name: str) -> list[Callable[..., Any]]:
    from importlib.metadata import entry_points

    return [each.load() for each in entry_points(group="edgecap_runtime", name=name)]


def find_speech_model(name: str, may_download: bool = True) -> Path:
    for resolver in offered("find_speech_model"):
        return resolver(name, may_download)
    raise EdgecapError("Understanding that request needs the package edgecap.", "Install edgecap again.")
