"""A sound card's own levels, through amixer. A card starts at any level, or muted."""

import re
import subprocess
from typing import Literal

_DEADLINE_S = 2.0
# Turning up the playback of these would feed noise into the ear.
_INPUTS = re.compile("mic|sidetone|capture|line|aux|input|loopback|monitor", re.IGNORECASE)
# Capturing from any other could take the microphone's place, and a boost on top of the level would clip.
_MICROPHONES = re.compile("(?!.*boost).*(mic|capture|headset)", re.IGNORECASE)


def named_card(device: str) -> str | None:
    """`default` names none: its level and its timing belong to the desktop."""
    card = re.search(r"(?:hw:|CARD=)(?!CARD=)(\w+)", device)
    return card[1] if card else None


def set_level(device: str, direction: Literal["playback", "capture"], percent: int) -> Exception | None:
    """Returns why it failed, since sound at the card's own level is better than none. 0 leaves the level alone."""
    card = named_card(device)
    if not percent or not card:
        return None
    amixer = ["amixer", "-M", "-c", card]  # -M: percentages follow the ear, as alsamixer's do
    try:
        contents = subprocess.check_output(
            [*amixer, "scontents"], stderr=subprocess.DEVNULL, text=True, errors="replace", timeout=_DEADLINE_S
        )
        for control, abilities in re.findall(r"Simple mixer control (.+)\n +Capabilities:(.*)", contents):
            if direction == "playback" and "pvolume" in abilities and not _INPUTS.search(control):
                switch = "unmute"
            elif direction == "capture" and "cvolume" in abilities and _MICROPHONES.match(control):
                switch = "cap"
            else:
                continue
            level = [control, direction, f"{percent}%", switch]
            subprocess.run([*amixer, "-q", "sset", *level], check=True, timeout=_DEADLINE_S)
    except (OSError, subprocess.SubprocessError) as error:
        return error
    return None
