"""Reads grammar.toml, and turns its templates into regular expressions."""

import re
from functools import cache
from pathlib import Path

import msgspec

from edgecap_runtime.intent import Action
from edgecap_runtime.language.en.words import DETERMINERS


class TargetWords(msgspec.Struct):
    verbs: str
    no_things: str
    no_things_before_of: str
    prepositions: str
    compounds: str
    fillers: str


class Grammar(msgspec.Struct):
    function_words: str
    rules: dict[str, str]
    frames: dict[str, str]
    wordings: dict[Action, str]
    cues: dict[Action, str]
    vetoes: dict[Action, str]
    targets: TargetWords


GRAMMAR = msgspec.toml.decode(Path(__file__).with_name("grammar.toml").read_bytes(), type=Grammar)
FUNCTION_WORDS = frozenset(GRAMMAR.function_words.split()) | frozenset(DETERMINERS)

# A function word is marked before it is matched, so that a noun needs no list of the words that it cannot be.
_MARK = "~"
_SYMBOLS = {
    "(": "(?:",
    ")": ")",
    "[": "(?:",
    "]": ")?",
    "|": "|",
    "...": r"(?:\S+ )*",
    "{noun}": rf"(?:[^{_MARK} ]+ ){{1,4}}",
}
_TOKEN = re.compile(r"\.\.\.|[()\[\]|]|[^\s()\[\]|]+")


def fits(templates: str, words: str) -> bool:
    """Whether one of the templates, which are one a line, matches all of the `plain` words."""
    return bool(_compiled(templates).fullmatch(_marked(words)))


def holds(template: str, words: str) -> bool:
    return fits(f"... {template} ...", words)


def remainders(templates: str, words: str) -> list[str]:
    """What is left of the words after each template that matches their start."""
    marked = _marked(words)
    matches = (_compiled(line).match(marked) for line in _lines(templates))
    return [marked[match.end() :].replace(_MARK, "").strip() for match in matches if match and match.end()]


def _marked(words: str) -> str:
    return "".join(f"{_MARK}{word} " if word in FUNCTION_WORDS else f"{word} " for word in words.split())


def _lines(templates: str) -> list[str]:
    return re.split(r"\n(?=\S)", templates.strip())


@cache
def _compiled(templates: str) -> re.Pattern[str]:
    return re.compile("|".join(map(_expression, _lines(templates))))


def _expression(template: str) -> str:
    return "".join(map(_token_expression, _TOKEN.findall(template)))


def _token_expression(token: str) -> str:
    if token in _SYMBOLS:
        return _SYMBOLS[token]
    if token.startswith("<"):
        return f"(?:{_expression(GRAMMAR.rules[token.strip('<>')])})"
    if token.endswith("*"):
        return rf"{_MARK}?{token[:-1]}\S* "
    return _marked(token)
