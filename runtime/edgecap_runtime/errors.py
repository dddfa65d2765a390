"""Failures that a user can mend."""

import re

_CREDENTIALS = re.compile(r"(?<=\w:/)(/?)[^\s/:@]*:\S*@")  # of a URL, which pathlib leaves with one slash


class EdgecapError(Exception):
    """A `cause` and a `fix`, each in whole sentences. `details` holds a library's own words."""

    def __init__(self, cause: str, fix: str = "", details: str = "") -> None:
        self.cause = _CREDENTIALS.sub(r"\1", cause)
        self.fix = _CREDENTIALS.sub(r"\1", fix)
        self.details = _CREDENTIALS.sub(r"\1", details)
        super().__init__(self.cause, self.fix, self.details)

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}".strip() + f"\n{self.details}".rstrip()


class FrameError(EdgecapError, ValueError):
    """An array that is not an 8-bit image."""


class PhraseError(EdgecapError):
    """A request that the model cannot answer. Its cause is fit to be spoken."""


class DownloadNeededError(PhraseError):
    """A request that could be answered after a large download, to which the user has not agreed."""


class NonFatalError(EdgecapError):
    """Worth knowing, but the wearer would still hear captions. The doctor gives it as a warning."""


class StuckError(EdgecapError):
    """A fault that only a fresh start of the whole program may mend."""
