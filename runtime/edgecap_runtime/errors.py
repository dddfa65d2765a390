"""Failures that a user can mend."""


class EdgecapError(Exception):
    """Its message is one line that names the cause and the cure."""


class FrameError(EdgecapError, ValueError):
    """An array that is not an 8-bit image."""


class StuckError(EdgecapError):
    """A fault that only a fresh start of the whole program may mend."""
