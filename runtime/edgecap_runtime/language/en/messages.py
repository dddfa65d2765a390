"""What the device says of itself, of the view and of requests. Refusals, taught things and print have other files."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from edgecap_runtime.utterance import Tone, Utterance


def as_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


CUT = Utterance("status", "")  # says nothing, and so only ends what is being said
BEEP = Utterance("status", "", tone=Tone(880, 0.07))
TICK = Utterance("status", "", tone=Tone(1400, 0.03, loudness=0.35))

NO_CAMERA = Utterance("fault", "No camera is working.")
CAMERA_STOPPED = Utterance("fault", "The camera has stopped.")
FALLING_BEHIND = Utterance("fault", "Descriptions cannot keep up.")
MODEL_STOPPED = Utterance("fault", "Descriptions have stopped. Restarting them.")
SPEECH_STOPPED = Utterance("fault", "Speech has stopped. Restarting it.")
STOPPED = Utterance("fault", "Edgecap has stopped with a fault.")
RESTARTING = Utterance("fault", "Edgecap has a fault. Restarting.")
READING_FAILED = Utterance("fault", "Reading has failed.")
GPU_FAILED = Utterance("fault", "The graphics processor has failed. Descriptions go on, more slowly.")
BAD_SETTINGS = Utterance("fault", "The settings have a mistake. Using the standard ones.")
VOICE_FAILED = Utterance("fault", "The natural voice has failed. Using the standard one.")
LISTENING_FAILED = Utterance("fault", "Speech recognition has failed. The buttons still work.")
BUTTONS_LOST = Utterance("fault", "The buttons are not connected.")
# Rendered at start-up, so that they can be played when all else is broken.
PREPARED = (NO_CAMERA, CAMERA_STOPPED, FALLING_BEHIND, MODEL_STOPPED, SPEECH_STOPPED, STOPPED, RESTARTING)

READY = Utterance("status", "Edgecap is ready.")
CAMERA_BACK = Utterance("status", "The camera is back.")
MODEL_BACK = Utterance("status", "Descriptions are back.")
BUTTONS_BACK = Utterance("status", "The buttons are back.")
PREFERENCES_NEWER = Utterance("status", "Your saved speed and volume need a newer edgecap. Nothing was deleted.")
HOT = Utterance("status", "The device is hot. Describing less often.")
COOL = Utterance("status", "The device has cooled down.")
SPEECH_TEST = "This is edgecap. Speech works."
MADE_UP = "A made-up story."


def aim_advice(description: str | None) -> str:
    """For someone who aims the camera with no screen, once its picture is clear."""
    seen = f"The camera sees this. {description}" if description else CANNOT_TELL
    return (
        f"{seen} Face a thing that you know. If I do not name it, tilt or turn the camera, and run this again. "
        "I cannot tell whether the camera is the right way up."
    )


def low_battery(percent: int) -> Utterance:
    return Utterance("status", f"Battery low, {percent} percent.")


# Replies to the controls.
PAUSED = Utterance("status", "Paused.")
TALKATIVENESS = {
    "normal": Utterance("status", "Describing."),
    "chatty": Utterance("status", "Describing often."),
    "on-request": Utterance("status", "Describing on request only."),
}
ADJUSTED = {way: Utterance("status", f"{way.capitalize()}.") for way in ("faster", "slower", "louder", "quieter")}
AT_LIMIT = {
    "faster": Utterance("status", "Fastest."),
    "slower": Utterance("status", "Slowest."),
    "louder": Utterance("status", "Loudest."),
    "quieter": Utterance("status", "Quietest."),
}
CONFIRM_SHUTDOWN = Utterance("status", "Do that again to shut down.")
SHUTTING_DOWN = Utterance("status", "Shutting down.")

# Listening.
MICROPHONE_OPEN = Utterance("status", "", tone=Tone(1050, 0.12))
MICROPHONE_CLOSED = Utterance("status", "", tone=Tone(700, 0.08))
NO_MICROPHONE = Utterance("status", "No microphone is working. The buttons still work.")
MICROPHONE_LOST = Utterance("status", "The microphone stopped. Please check it, and ask again.")
CANNOT_LISTEN = Utterance("status", "Speech recognition is not installed. The buttons still work.")
PREPARING_TO_LISTEN = Utterance("status", "Downloading speech recognition. This happens once. Ask again in a minute.")
HEARD_NOTHING = Utterance("status", "I heard nothing. Please ask again.")
HEARD_NO_WORDS = Utterance("status", "I could not make out any words. Please ask again.")
LET_GO_FIRST = Utterance("status", "I heard no words. Let go of the button at the tone, and then ask.")
REQUEST_TOO_LONG = Utterance("status", "That was too long. Please ask again, in a few words.")

# Describing. A phrase has no capital and no full stop, so that it can be part of another.
CANNOT_TELL = "I cannot tell what this is."
CANNOT_DETAIL = "This model cannot describe regions."
NO_DETAIL = "I cannot make out any more."
SIDES = {"left": "on your left", "ahead": "ahead", "right": "on your right"}
FLAWS = {"dark": "too dark", "bright": "too bright", "covered": "nothing in view", "blurred": "too blurred"}
HINTS = {
    "dark": f"{FLAWS['dark']}. Add light, or uncover the camera",
    "bright": f"{FLAWS['bright']}. Turn away from the light",
    "covered": f"{FLAWS['covered']}. Uncover the camera, or step back",
    "blurred": f"{FLAWS['blurred']}. Hold still, or wipe the lens",
}


def maybe(phrase: str) -> str:
    return f"maybe {phrase}"


def looks_like(listing: str) -> str:
    return f"looks like {listing}"


def and_also(phrase: str, other: str) -> str:
    return f"{phrase}, and {other}"


def placed(phrase: str, side: str | None) -> str:
    return f"{phrase}, {SIDES[side]}" if side else phrase


def detail(side: str, phrases: Iterable[str]) -> str:
    return as_sentence(", ".join([SIDES[side], *phrases]))


# Requests.
UNDERSTOOD = {  # said ahead of an answer, so that a misheard question shows
    "describe": "The view.",
    "holding": "What you are holding.",
    "place": "Where you are.",
    "colour": "The colour.",
    "people": "Who is here.",
    "money": "Its value.",
}
STOPPED_ON_REQUEST = Utterance("status", "Stopped.")
HELP = (
    "You can ask: What am I holding? Where am I? What colour is this? Is anyone here? Read this. Describe the view.",
    "Say find, and then a thing, as in: find my keys. Then say: guide me to it, or where is it now.",
    "Say scan the barcode, or find the date, and turn the pack until I have read it.",
    "To teach me a thing, hold it up and say: remember this as my mug. You can also say: forget my mug, or undo.",
    "Within a reading you can say: pause, carry on, next, back, again, spell that, the start, or find the word total.",
    "You can ask for the time, the date or the battery.",
    "You can also say: repeat, recap, louder, quieter, faster, slower, pause, resume, or stop.",
)
BUTTON_HELP = "{gesture} to {purpose}."
GESTURES = {
    "tap": "Tap {}",
    "hold": "Hold {}",
    "double": "Tap {} twice",
    "triple": "Tap {} three times",
    "quadruple": "Tap {} four times",
}
BUTTONS = {"KEY_PLAYPAUSE": "play", "KEY_VOLUMEUP": "volume up", "KEY_VOLUMEDOWN": "volume down"}
OTHER_KEY = "the {} key"
OTHER_PIN = "button {}"
# In the order in which they are told.
PURPOSES: dict[str, str] = {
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
NOT_FINISHED = Utterance("answer", "I could not finish your request.")
VIDEO_ENDED = Utterance("answer", "The video has ended.")
UNABLE = "I cannot do that. Say help to hear what I can do."
TARGET_NEEDED = "That needs a thing to look for, as in: find my keys."
NAME_TO_FORGET_NEEDED = "That needs a name, as in: forget my mug."
NOTHING_TO_CONFIRM = "I am not waiting for a yes or a no."
COURTESY = Utterance("answer", "I am here whenever you need me.")
ONLY_WHILE_RUNNING = "That is a command for the running program, and asks nothing about a photo."
CANNOT_ANSWER = "This model cannot answer that."
CANNOT_TELL_PLACE = "I cannot tell what place this is. Point the camera ahead, and try again."
CANNOT_TELL_COLOUR = "I cannot tell its colour."
MONEY = "Looks like money. I cannot tell its value."
NOBODY = "I cannot tell whether anyone is here."
ONLY_PEOPLE_IN_VIEW = "I cannot tell that, only where people are in view."
NUMBERS_OF_PEOPLE = {1: "one person", 2: "two people", 3: "three people"}
_MOST_ECHOED = 12  # words


NAME_NEEDED = "That needs a name, as in: remember this as my mug."


def not_understood(heard: str) -> Utterance:
    echo = " ".join(heard.split()[:_MOST_ECHOED]).rstrip(".!?,")
    start = f'I heard "{echo}", and did not understand.' if echo else "I did not understand."
    return Utterance("status", f"{start} Please ask again, or say help.")


def people(who: str, sides: Collection[str]) -> str:
    where = listed([words for side, words in SIDES.items() if side in sides])
    return as_sentence(f"{who}, {where or 'in view'}")


def colour(names: Sequence[str], is_sure: bool) -> str:
    return as_sentence(listed(names) if is_sure else maybe(listed(names)))


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


# The time, the date and the battery.
NO_CLOCK = Utterance("answer", "I cannot read my clock.")
NO_BATTERY = Utterance("answer", "I have no battery that I can measure.")


def time_of_day(now: datetime) -> str:
    return f"{now.hour % 12 or 12}:{now.minute:02} {'AM' if now.hour < 12 else 'PM'}"


def date(now: datetime) -> str:
    return f"{now:%A}, {now:%B} {now.day}, {now.year}"


def clock_says(reading: str, is_set: bool) -> str:
    return (
        f"It is {reading}." if is_set else f"My clock says {reading}, but it may be wrong, since it has not been set."
    )


def battery(percent: int, is_plugged_in: bool) -> str:
    return f"The battery is at {percent} percent{', and plugged in' if is_plugged_in else ''}."


# Repeating and recapping.
NOTHING_TO_REPEAT = Utterance("answer", "Nothing has been described yet.")
NOTHING_TO_RECAP = Utterance("answer", "Nothing has been described lately.")


def earlier(sentence: str) -> str:
    return f"Earlier: {sentence}"


def looked_like(listing: str) -> str:
    return f"what looked like {listing}"


def recapped(phrase: str, age_s: float) -> Utterance:
    if age_s < 55:
        age = "a moment ago" if age_s < 10 else f"{round(age_s / 10) * 10} seconds ago"
    else:
        age = "a minute ago" if age_s < 90 else f"{round(age_s / 60)} minutes ago"
    return Utterance("answer", as_sentence(f"{age}, {phrase}"))


# Finding.
NOT_LOOKING = Utterance("status", "No longer looking.")
NO_TARGETS = Utterance("status", "The settings list nothing to look for.")
NOT_DOWNLOADED = "I have downloaded nothing."
CANNOT_FIND = "This model cannot find things."
_PANS: dict[str | None, float] = {"left": -0.8, "right": 0.8}  # not all the way: a headset may have one ear


def looking(target: str, still: bool) -> Utterance:
    return Utterance("status", f"Still looking for {target}." if still else f"Looking for {target}.")


def confirm_download(target: str) -> str:
    return f"To look for {target}, I need a download of 1.1 gigabytes. Shall I get it? Say yes or no."


def preparing(target: str) -> Utterance:
    return Utterance("status", f"Getting ready to look for {target}.")


def not_found(target: str, is_hazard: bool) -> str:
    return f"I cannot tell about {target}." if is_hazard else f"I did not find {target}, and I can miss things."


def found(target: str, side: str | None, is_sure: bool, frame_time: float | None = None) -> Utterance:
    name = target if is_sure else maybe(target)
    text = placed(name, side) if side else f"{name}, in view"
    return Utterance("answer", as_sentence(text), frame_time, Tone(660, 0.15, pan=_PANS.get(side, 0)))


def lost(target: str, is_hazard: bool) -> Utterance:
    """Stairs that are out of sight may still be underfoot."""
    return Utterance("status", f"I cannot tell about {target} now." if is_hazard else f"I have lost sight of {target}.")


def cannot_look_for(words: Iterable[str]) -> str:
    return "I do not know how to look for " + " or ".join(f'"{word}"' for word in dict.fromkeys(words)) + "."
