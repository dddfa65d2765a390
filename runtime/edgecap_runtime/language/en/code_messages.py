"""What is said of barcodes and QR codes."""

import re
from collections.abc import Sequence

from edgecap_runtime.language.en.messages import listed
from edgecap_runtime.language.en.thing_names import spoken_name
from edgecap_runtime.utterance import Utterance

BARCODE = "barcode"
SQUARE_CODES = {"QR Code": "QR code", "Data Matrix": "Data Matrix code"}
SOUGHT = "a barcode"
UNREAD = "There seems to be a barcode, but I cannot read it. Hold it flat and still, a little further away."
ADVICE = "There seems to be a barcode. Hold it still, then move it slowly nearer or further."
SCANNER_FAILED = Utterance("answer", "The barcode scanner has failed.")
OTHER_ALPHABET = "That address has letters from another alphabet, which can imitate a name that you know."
ONLY_THE_END_COUNTS = "Only the end of that address tells whose site it is."
_MOST_HOSTS = 3
_FAMILIAR_ENDINGS = {"com", "org", "net", "gov", "edu", "co", "io", "uk"}
_SIGNS = {
    ".": "dot",
    "/": "slash",
    "\\": "backslash",
    "@": "at sign",
    "-": "dash",
    "_": "underscore",
    ":": "colon",
    "?": "question mark",
    "=": "equals",
    "&": "and sign",
    "#": "hash",
    "%": "percent",
    "~": "tilde",
    "+": "plus",
    ";": "semicolon",
    ",": "comma",
    "!": "exclamation mark",
}
_ADDRESS = re.compile(r"(?<!\S)(?=\S*(?:://|[^\W\d][\w-]{0,63}\.[^\W\d]{2}))\S*[^\s.,]")
_LONG_FIGURE = re.compile(r"(?<![\d.,])\d{6,}(?![.,]?\d)")


def kind_of(symbology: str) -> str:
    return SQUARE_CODES.get(symbology, BARCODE)


def none_found(hint: str) -> str:
    return f"I found no barcode or QR code. {hint or 'Turn the pack, and try again.'}"


def taught_as(kind: str, name: str) -> str:
    return f"By its {kind}, this is {spoken_name(name)}."


def listed_as(name: str) -> str:
    """Strangers may have written the name, so it is kept to one sentence, whose start says where it is from."""
    clause = re.sub(r"[.!?:;…。]+(?!\d)", ",", name).strip(", ")
    return f"The barcode is listed as {clause}."


def unknown(digits: str) -> str:
    return f"An unknown barcode: {digits}."


def table_failed(digits: str) -> str:
    return f"I cannot open the table of products. The barcode is {digits}."


def not_text(kind: str) -> str:
    return f"A {kind} that holds no text."


def introduction(kind: str, hosts: Sequence[str]) -> str:
    """What comes before a code's own text."""
    if not hosts:
        return f"A {kind}."
    named = list(hosts[:_MOST_HOSTS])
    if len(hosts) > _MOST_HOSTS:
        named.append("more")
    return f"A {kind} {'with links' if hosts[1:] else 'linking'} to {listed(named)}."


def warnings(hosts: Sequence[str]) -> list[str]:
    sentences = []
    if any(label.startswith("xn--") for host in hosts for label in host.split(".")):
        sentences.append(OTHER_ALPHABET)
    if any(map(_seems_to_end_early, hosts)):
        sentences.append(ONLY_THE_END_COUNTS)
    return sentences


def _seems_to_end_early(host: str) -> bool:
    """Such as "bank.com.example.org"."""
    return not _FAMILIAR_ENDINGS.isdisjoint(re.split(r"[.-]", host)[1:-2])


def several(count: int, told: int) -> str:
    if count > told:
        return f"There are {count} codes. Here are the {told} nearest to the middle."
    return f"There are {count} codes, starting from the middle."


def aloud(text: str) -> str:
    """Long figures digit by digit, and addresses with every sign. espeak would skip some, and end a sentence at one."""
    text = _ADDRESS.sub(lambda found: address_aloud(found[0]), text)
    return " ".join(_LONG_FIGURE.sub(lambda found: _digits_aloud(found[0]), text).split())


def address_aloud(address: str) -> str:
    spaced = re.sub(r"\d", r" \g<0> ", address)  # so that the 1 of "paypa1" is heard
    return " ".join("".join(f" {_SIGNS[sign]} " if sign in _SIGNS else sign for sign in spaced).split())


def _digits_aloud(digits: str) -> str:
    return " " + ", ".join(" ".join(group) for group in re.findall(r"\d{3}(?=\d\d)|\d+", digits))
