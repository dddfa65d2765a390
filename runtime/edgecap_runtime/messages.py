"""The catalogue of everything that the wearer can hear, other than captions. A translation replaces this file."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["caption", "hint", "answer", "fault", "status"]


@dataclass(frozen=True)
class Tone:
    hertz: float
    seconds: float
    loudness: float = 1.0
    pan: float = 0.0  # from -1 on the left to 1 on the right


@dataclass(frozen=True)
class Utterance:
    kind: Kind
    text: str
    frame_time: float | None = None
    tone: Tone | None = None  # played before the text
    resumed: str = ""  # for printed text: what is said in its place once the device itself has interrupted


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
HOT = Utterance("status", "The device is hot. Describing less often.")
COOL = Utterance("status", "The device has cooled down.")
SPEECH_TEST = "This is edgecap. Speech works."
MADE_UP = "A made-up story."


def low_battery(percent: int) -> Utterance:
    return Utterance("status", f"Battery low, {percent} percent.")


# Replies to the controls.
PAUSED = Utterance("status", "Paused.")
TALKATIVENESS = {
    "normal": Utterance("status", "Describing."),
    "chatty": Utterance("status", "Describing often."),
    "on-request": Utterance("status", "Describing on request only."),
}
ADJUSTED = {"faster": "Faster.", "slower": "Slower.", "louder": "Louder.", "quieter": "Quieter."}
AT_LIMIT = {"faster": "Fastest.", "slower": "Slowest.", "louder": "Loudest.", "quieter": "Quietest."}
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
REQUEST_TOO_LONG = Utterance("status", "That was too long. Please ask again, in a few words.")

# Describing. A phrase has no capital and no full stop, so that it can be part of another.
CANNOT_TELL = Utterance("answer", "I cannot tell what this is.")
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
    "Say find, and then a thing, as in: find my keys.",
    "To teach me a thing, hold it up and say: remember this as my mug. You can also say: forget my mug.",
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
OTHER_KEY, OTHER_PIN = "the {} key", "button {}"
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
ONLY_WHILE_RUNNING = "That is a command for the running program, and asks nothing about a photo."
CANNOT_ANSWER = "This model cannot answer that."
CANNOT_TELL_PLACE = "I cannot tell what place this is. Point the camera ahead, and ask again."
CANNOT_TELL_COLOUR = "I cannot tell its colour."
NO_COLOUR_IN_A_STREET = "I do not tell colours in a street, where one may be a signal. Hold the thing close."
CANNOT_TELL_VALUE = "I cannot tell the value of money."
MONEY = "Looks like money. I cannot tell its value."
NOBODY = "I do not see anyone, but I can miss people."
_MOST_ECHOED = 12  # words


def not_understood(heard: str) -> Utterance:
    echo = " ".join(heard.split()[:_MOST_ECHOED]).rstrip(".!?,")
    if re.search(r"\b(?:remember|learn) (?:this|these|that|it)(?: as)?(?:,? please)?$", echo, re.IGNORECASE):
        return Utterance("status", f'I heard "{echo}". {NAME_NEEDED}')
    start = f'I heard "{echo}", and did not understand.' if echo else "I did not understand."
    return Utterance("status", f"{start} Please ask again, or say help.")


def people(who: str, sides: Collection[str]) -> str:
    where = _listed([words for side, words in SIDES.items() if side in sides])
    return as_sentence(f"{who}, {where or 'in view'}")


def colour(names: Sequence[str], is_sure: bool) -> str:
    return as_sentence(_listed(names) if is_sure else maybe(_listed(names)))


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


# The wearer's own things.
NAME_NEEDED = "That needs a name, as in: remember this as my mug."
NOT_LEARNED = "I have learned nothing."
NOTHING_TO_LEARN = f"{NOT_LEARNED} I see no thing there. Hold it closer, in the middle of the view."
NO_FACES = f"{NOT_LEARNED} I do not learn people or faces. Show me the thing with nobody in view."
CANNOT_LEARN = "This model cannot learn things. Export it again, from a checkpoint with a presence head."
CANNOT_STORE = "I could not change the things that you have taught me. The storage may be full."
THINGS_UNREADABLE = "Some of the things that you taught me are damaged, or need a newer edgecap. Nothing was deleted."
_MOST_LISTED = 5


def name_too_long(limit: int) -> str:
    return f"That name is too long. Use at most {limit} letters."


def learning(name: str) -> Utterance:
    return Utterance("status", f"Learning {name}. Hold it in view, and turn it slowly.")


def learned(name: str, was_known: bool) -> str:
    return f"I knew {name} already, and have added these views." if was_known else f"I have learned {name}."


def forgotten(name: str) -> str:
    return f"I have forgotten {name}."


def not_taught(name: str) -> str:
    return f'I know nothing called "{name}", so I have forgotten nothing.'


def taught(names: Sequence[str]) -> str:
    return f"You have taught me {_listed(names)}." if names else "You have taught me nothing yet."


def too_many_things(limit: int) -> str:
    return f"I can remember only {limit} things. Forget one first."


def taught_otherwise(names: Sequence[str]) -> str:
    listed = _listed([*names[:_MOST_LISTED], *[f"{len(names) - _MOST_LISTED} more"] * (len(names) > _MOST_LISTED)])
    return (
        f"I learned {listed} with another model, and cannot recognise what it learned. Nothing was deleted. "
        "Teach me again, or go back to that model."
    )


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
CANNOT_FIND = "This model cannot find things."
CANNOT_FIND_ABSENCE = "I can only look for what is there."
CANNOT_FIND_EITHER = "I can look for only one thing at a time."
CANNOT_FIND_OBSTACLES = "I cannot look for holes or obstacles."
CANNOT_COUNT = "I cannot count things, or look for a number."
CANNOT_TELL_MOTION = "I cannot tell whether something moves, or what it is doing."
CANNOT_JUDGE_LOOKS = "I do not judge people by how they look."
CANNOT_TELL_WHO = "I cannot tell who anyone is. I can look for a person."
CANNOT_TELL_SAFETY = "I cannot tell a signal's colour, or whether a way is clear."
REFUSALS = {  # of a request, by its action
    "safety": CANNOT_TELL_SAFETY,
    "unseen": "I cannot tell that from the camera. Please ask someone.",
    "emergency": "I cannot call anyone. Please use your phone, or call out for help.",
}
NOTHING_TO_FIND = "That phrase names nothing to look for."
PHRASE_TOO_LONG = "That phrase is too long."
ENGLISH_ONLY = "I know only English."
ONLY_KNOWN_NAMES = "I can only look for names that I know, and that is not one."
_PANS: dict[str | None, float] = {"left": -0.8, "right": 0.8}  # not all the way: a headset may have one ear


def looking(target: str, still: bool) -> Utterance:
    return Utterance("status", f"Still looking for {target}." if still else f"Looking for {target}.")


def preparing(target: str) -> Utterance:
    return Utterance("status", f"Getting ready to look for {target}.")


def not_found(target: str, is_hazard: bool) -> str:
    return f"I cannot tell about {target}." if is_hazard else f"I do not see {target}."


def found(target: str, side: str | None, is_sure: bool, frame_time: float | None = None) -> Utterance:
    name = target if is_sure else maybe(target)
    text = placed(name, side) if side else f"{name}, in view"
    return Utterance("answer", as_sentence(text), frame_time, Tone(660, 0.15, pan=_PANS.get(side, 0)))


def lost(target: str, is_hazard: bool) -> Utterance:
    """Stairs that are out of sight may still be underfoot."""
    return Utterance("status", f"I cannot tell about {target} now." if is_hazard else f"I no longer see {target}.")


def cannot_look_for(words: Iterable[str]) -> str:
    return "I do not know how to look for " + " or ".join(f'"{word}"' for word in dict.fromkeys(words)) + "."


# Reading.
READING = Utterance("status", "Reading.")
TEXT_SAYS, NO_TEXT = "The text says:", "I found no text."
END_OF_TEXT = Utterance("answer", "End of text.", resumed="End of text.")
UNREADABLE = "\N{REPLACEMENT CHARACTER}"  # stands in a line for a stretch that could not be read
PART_UNREADABLE = "something that I cannot read"
ALL_UNREADABLE = "There seems to be text, but I cannot read it."
FOREIGN_SCRIPT = "words in another script"
LABEL_SAYS = "It says {words}"
MOSTLY_TEXT = Utterance("hint", "This is mostly text. You can ask me to read it.")
Edge = Literal["left", "right", "top", "bottom"]
EDGES: dict[Edge, tuple[str, str]] = {  # each edge of the view, and the way towards it
    "left": ("the left", "left"),
    "right": ("the right", "right"),
    "top": ("the top", "up"),
    "bottom": ("the bottom", "down"),
}


def runs_off(edges: tuple[Edge, ...]) -> str:
    if {"left", "right"} <= set(edges) or {"top", "bottom"} <= set(edges):
        return "The text does not fit in the view. Move the camera back."
    names, ways = (" and ".join(words) for words in zip(*(EDGES[edge] for edge in edges), strict=True))
    return f"The text runs off {names}. Move the camera {ways}."


# Signs, amounts and abbreviations in print. A pair is a singular and a plural.
TO, PER, TIMES, NUMBER = "to", "per", "times", "number"
SYMBOLS = {
    "<": "less than",
    ">": "more than",
    **dict.fromkeys(("<=", "≤", "≦", "⩽"), "less than or equal to"),
    **dict.fromkeys((">=", "≥", "≧", "⩾"), "more than or equal to"),
    **dict.fromkeys(("+/-", "+-", "±"), "plus or minus"),
    "->": "right arrow",
    "<-": "left arrow",
    "~": "about",
    "^": "to the power of",
}
_CENTS = "cent", "cents"
CURRENCIES: dict[str, tuple[tuple[str, str], tuple[str, str] | None]] = {
    "$": (("dollar", "dollars"), _CENTS),
    "€": (("euro", "euros"), _CENTS),
    "£": (("pound", "pounds"), ("penny", "pence")),
    "₹": (("rupee", "rupees"), ("paisa", "paise")),
    "¥": (("yen", "yen"), None),
    "¢": (_CENTS, None),
}
SCALES = {"k": "thousand", "m": "million", "bn": "billion"} | {each: each for each in ("million", "billion")}
UNITS = (
    {
        unit: (name.replace("(s)", ""), name.replace("(s)", "s"))
        for units, name in {
            "μg ug mcg": "microgram(s)",
            "mg": "milligram(s)",
            "g": "gram(s)",
            "kg Kg": "kilogram(s)",
            "oz": "ounce(s)",
            "lb lbs": "pound(s)",
            "μl μL": "microlitre(s)",
            "ml mL": "millilitre(s)",
            "cl cL": "centilitre(s)",
            "dl dL": "decilitre(s)",
            "l L": "litre(s)",
            "tsp": "teaspoon(s)",
            "tbsp": "tablespoon(s)",
            "IU": "international unit(s)",
            "mmol": "millimole(s)",
            "kcal": "kilocalorie(s)",
            "kJ": "kilojoule(s)",
            "μm": "micrometre(s)",
            "mm": "millimetre(s)",
            "cm": "centimetre(s)",
            "m": "metre(s)",
            "km": "kilometre(s)",
            "m2": "square metre(s)",
            "yd yds": "yard(s)",
            "mph": "mile(s) an hour",
            "sec secs": "second(s)",
            "min mins": "minute(s)",
            "h hr hrs": "hour(s)",
            "yr yrs": "year(s)",
            "°C": "degree(s) Celsius",
            "°F": "degree(s) Fahrenheit",
            "V": "volt(s)",
            "W": "watt(s)",
            "kW": "kilowatt(s)",
            "kWh": "kilowatt hour(s)",
        }.items()
        for unit in units.split()
    }
    | {"ft": ("foot", "feet")}
    | dict.fromkeys(("fl oz", "fl. oz"), ("fluid ounce", "fluid ounces"))
)
PERIODS = "hour", "day", "night", "week", "month", "year", "dose"  # before which a slash means "per"
MEASURES = "tablet", "pill", "capsule", "dose", "cup", "glass", "teaspoon", "tablespoon", "pint", "mile", "inch", "hour"
BEFORE_DIGITS = "call", "dial", "ring", "tel", "telephone", "phone", "fax", "text", "pin", "code"
BEFORE_DATE = "exp", "expires", "expiry", "use by", "sell by", "before", "until", "due", "date", "on"
_PARTS = {2: "half", 3: "third", 4: "quarter", 5: "fifth", 8: "eighth"}


def joined(parts: Iterable[str]) -> str:
    return " and ".join(parts)


def fraction(whole: str | None, numerator: int, denominator: int) -> str:
    part = f"one {_PARTS[denominator]}" if numerator == 1 else f"{numerator} {_PARTS[denominator]}s"
    if denominator == 2:  # "one half" could be misheard as one and a half
        part = "a half" if whole else "half"
    return joined([whole, part]) if whole else part


def fraction_of(numerator: int, denominator: int, measure: str) -> str:
    article = "an" if measure.lower().startswith(("i", "o", "hour")) else "a"
    return f"{fraction(None, numerator, denominator)}{' of' * (denominator != 2)} {article} {measure}"
