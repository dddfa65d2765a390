"""The words of a taught name, alike whether it was typed or heard, and how the name is said."""

import re
import unicodedata
from collections.abc import Callable

from edgecap_runtime.language.en import print_words
from edgecap_runtime.language.en.print_speech import normalize

_DETERMINERS = ("my", "our", "your", "the", "a", "an")
OWNERS = ("my", "our")  # "my mug" is one mug, where "a mug" is any
DEFINITE = (*OWNERS, "the")
_BELOW_TWENTY = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_VALUES = {word: value for value, word in enumerate(_BELOW_TWENTY.split())}
_VALUES |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), start=2)}
_SCALES = {"hundred": 100, "thousand": 1000}
_PLACES = {word: place for place, word in enumerate(_ORDINALS.split(), start=1)}
_UNITS = {spelling.casefold(): names[0] for unit, names in print_words.UNITS.items() for spelling in (unit, *names)}

_MINUS = r"(?<=\w)-(?=[\s,.?!)]|$)|(?<![\w-])-(?=\d)"  # and not a hyphen, or a dash between words
_SIGNS = [
    (r"(?<=[1-9]),(?=\d{3}(?!\d))|(?<=\d0),(?=\d{3}(?!\d))", ""),  # 1,000, but not 0,125
    (r"(?<![\w.])\.(?=\d)", "0."),
    (r"(?<=\d)[.,](?=\d)", " point "),
    (r"(?<=\d) ?- ?(?=\d)", " to "),
    (r"(?<=\d) ?/ ?(?=\d)", " slash "),
    (r"(?<=\d)(?:st|nd|rd|th)\b", "th"),
    (_MINUS, " minus "),
    (r"\+", " plus "),
    (r"%|\bper cent\b", " percent "),
    (r"#(?= ?\d)|\bno\.(?= ?\d)", " number "),
    (r"#", " hash "),
    (r"\*", " star "),
    (r"&", " and "),
    (r"<", " less than "),
    (r">", " more than "),
]
_SIGN_WORDS = ("plus", "minus", "hash", "star")
_TELLING_WORDS = frozenset(
    [*_SIGN_WORDS, "point", "to", "slash", "percent", "less", "more", "no", "not", "non", *_UNITS.values()]
)
_DASHES = str.maketrans({"\N{FRACTION SLASH}": "/", "\N{EN DASH}": "-", "\N{MINUS SIGN}": "-"})
_OTHER_SCRIPT = re.compile("[\u0400-\u1dff\u2c00-\ud7ff]")


def spoken_name(name: str) -> str:
    """As print is read, but for a name in another script, which print would leave out."""
    if _OTHER_SCRIPT.search(name):
        return name
    return normalize(re.sub(_MINUS, " minus ", name.translate(_DASHES)))


def name_words(name: str, tokenise: Callable[[str], list[str]]) -> list[str]:
    """With numbers as digits, signs and units as words, and no leading "my"."""
    text = re.sub(r"[¼-¾⅐-⅞]", r" \g<0>", name)  # or "1½" would become "11/2"
    text = unicodedata.normalize("NFKC", text).translate(_DASHES).lower()
    for pattern, replacement in _SIGNS:
        text = re.sub(pattern, replacement, text)
    words = tokenise(text)
    is_letter_a = len(words) > 1 and words[0] == "a" and words[1] in _SIGN_WORDS  # "A+"
    if words and words[0] in _DETERMINERS and not is_letter_a:
        words = words[1:]
    words = _with_digits([part for word in words for part in re.findall(r"\d+|\D+", word)])
    for index in reversed(range(1, len(words))):
        for end in (index + 2, index + 1):  # "fluid ounces" is two words
            if words[index - 1].isdecimal() and (unit := _UNITS.get(" ".join(words[index:end]))):
                words[index:end] = [unit]
                break
    return words


def is_telling(word: str) -> bool:
    """Whether names that differ in this one of their `name_words` are two things, however alike they are spelled."""
    return len(word) == 1 or word.isdecimal() or word in _TELLING_WORDS


def _with_digits(words: list[str]) -> list[str]:
    written: list[str] = []
    index = 0
    while index < len(words):
        word = words[index]
        follows_number = bool(written) and written[-1].isdecimal()
        if word in _VALUES or word in _SCALES:
            value, index = _number_at(words, index)
            if follows_number and written[-2:-1] == ["point"]:  # "point two five"
                written[-1] += str(value)
            else:
                written.append(str(value))
            continue
        if word in _PLACES and not follows_number:  # "30 second timer" has no ordinal
            written += [str(_PLACES[word]), "th"]
        elif not (word == "a" and words[index + 1 : index + 2] in (["hundred"], ["thousand"])):
            written.append(word)
        index += 1
    return written


def _number_at(words: list[str], start: int) -> tuple[int, int]:
    """The value of the number that is spelled out from `start`, and the index after it. "Two five" is two numbers."""
    thousands = 0
    value = 0
    room = 100  # what the next word must be below, to belong to this number
    index = start
    while index < len(words):
        word = words[index]
        following = words[index + 1] if index + 1 < len(words) else ""
        if word in _VALUES and _VALUES[word] < room and (_VALUES[word] or index == start):
            value += _VALUES[word]
            room = 10 if _VALUES[word] >= 20 else 0
        elif word == "hundred" and value < 100:
            value = (value or 1) * 100
            room = 100
        elif word == "thousand" and not thousands:
            thousands = (value or 1) * 1000
            value = 0
            room = 100
        elif not (word == "and" and room == 100 and following in _VALUES):
            break
        index += 1
    return thousands + value, index


def _names(listed: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in listed.split(","))


# Names of the table, each of which stands for its narrower ones too.
# A view of one of these, or of a place, shows no thing to learn.
BLANK = _names("a wall, a floor, a ceiling, a surface, the sky, the ground")
_FITTINGS = _names("furniture, a building, a window, stairs, a sink, a toilet, a bath, a shower")
BACKGROUND = BLANK + _FITTINGS + _names("bedding, a rug, curtains")
HAIR = "hair"  # the back of a head, at which no person may be seen
# These are often beside a hand, or on it, and seldom in it.
SELDOM_HELD = _FITTINGS + _names("""
    an appliance, a door, a workbench, a dish rack, a vehicle, a machine, a control panel, a tap, grass, gloves,
    rubber gloves
""")
OFTEN_HELD = _names("""
    a phone, a tablet, a remote control, keys, a wallet, glasses, a card, paper, a book, a pen, a pencil, scissors,
    a cup, a bowl, a plate, a drinking glass, a jug, a tray, a knife, a fork, a spoon, chopsticks, a spatula, a pan,
    a cooking pot, a bottle, a jar, a can, a carton, a tub, a tube, a box, a packet, a bag, a bucket, a basket,
    a dishcloth, a sponge, a towel, a broom, a mop, an iron, a vacuum cleaner, a hair dryer, a kettle, a paintbrush,
    a hammer, a screwdriver, a spanner, pliers, a drill, a trowel, a cable, a rope, planks, bricks, knitting,
    a toothbrush, medicine, fruit, vegetables
""")
