"""What the buttons do, in words for the spoken help."""

import re

from edgecap_runtime.language.en.messages import BUTTON_HELP, BUTTONS, GESTURES, OTHER_KEY, OTHER_PIN, PURPOSES
from edgecap_runtime.settings import ControlSettings


def button_help(controls: ControlSettings) -> list[str]:
    """A sentence for each command that has a button. Keys come before pins, which may have nothing wired to them."""
    buttons = [(BUTTONS.get(key) or OTHER_KEY.format(_spoken(key)), each) for key, each in controls.keys.items()]
    buttons += [(OTHER_PIN.format(_spoken(pin)), each) for pin, each in controls.gpio.items()]
    gestures: dict[str | None, str] = {}
    for name, binding in buttons:
        for field, gesture in GESTURES.items():
            gestures.setdefault(getattr(binding, field), gesture.format(name))
    told = [command for command in PURPOSES if command in gestures]
    return [BUTTON_HELP.format(gesture=gestures[command], purpose=PURPOSES[command]) for command in told]


def _spoken(name: str) -> str:
    return re.sub(r"^(?:KEY_|BTN_|GPIO)", "", name).replace("_", " ").title()
