"""What the buttons do, in words for the spoken help."""

import re

from edgecap_runtime.settings import Command, ControlSettings

SENTENCE = "{gesture} to {purpose}."
GESTURES = {
    "tap": "Tap {}",
    "hold": "Hold {}",
    "double": "Tap {} twice",
    "triple": "Tap {} three times",
    "quadruple": "Tap {} four times",
}
BUTTONS = {"KEY_PLAYPAUSE": "play", "KEY_VOLUMEUP": "volume up", "KEY_VOLUMEDOWN": "volume down"}
OTHER_KEY, OTHER_PIN = "the {} key", "button {}"
# In the order in which they are told.
PURPOSES: dict[Command, str] = {
    "listen": "ask me something",
    "describe": "describe the view",
    "read": "read text",
    "find": "look for things",
    "repeat": "hear something again",
    "pause": "pause or resume",
    "recap": "hear the last few scenes",
    "louder": "make me louder",
    "quieter": "make me quieter",
    "faster": "make me faster",
    "slower": "make me slower",
    "talk": "change how much I say",
    "help": "hear this help",
    "shutdown": "shut down",
}


def button_help(controls: ControlSettings) -> list[str]:
    """A sentence for each command that has a button. Keys come before pins, which may have nothing wired to them."""
    buttons = [(BUTTONS.get(key) or OTHER_KEY.format(_spoken(key)), each) for key, each in controls.keys.items()]
    buttons += [(OTHER_PIN.format(_spoken(pin)), each) for pin, each in controls.gpio.items()]
    gestures: dict[Command | None, str] = {}
    for name, binding in buttons:
        for field, gesture in GESTURES.items():
            gestures.setdefault(getattr(binding, field), gesture.format(name))
    told = [command for command in PURPOSES if command in gestures]
    return [SENTENCE.format(gesture=gestures[command], purpose=PURPOSES[command]) for command in told]


def _spoken(name: str) -> str:
    return re.sub(r"^(?:KEY_|BTN_|GPIO)", "", name).replace("_", " ").title()
