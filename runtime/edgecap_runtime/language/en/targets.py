"""Cuts from a request what to find, the name to remember or forget, or the word to go to."""

import re
from collections.abc import Iterator

from edgecap_runtime.language.en.templates import FUNCTION_WORDS, GRAMMAR
from edgecap_runtime.language.en.words import DETERMINERS

_VERBS = frozenset(GRAMMAR.targets.verbs.split())
_NO_THINGS = frozenset(GRAMMAR.targets.no_things.split())
_NO_THINGS_BEFORE_OF = frozenset(GRAMMAR.targets.no_things_before_of.split())
_PREPOSITIONS = frozenset(GRAMMAR.targets.prepositions.split())
_FILLERS = frozenset(GRAMMAR.targets.fillers.split())
_COMPOUNDS = [compound.split() for compound in GRAMMAR.targets.compounds.split(",")]
_POINTERS = ("this", "that", "these", "those", "your")  # determiners of what is in view already, or is the device's
_QUANTIFIERS = ("some", "any")  # which are left out of a target
_MODALS = ("can", "may")  # nouns too, unless a pronoun or "be" follows

# A mark that ends a phrase. That of "Dr. Pepper", "No. 5" or "pills, 5 mg" does not.
END_MARK = r"(?<!\bDr)(?<!\bMr)(?<!\bMrs)(?<!\bSt)(?![.,] \d)[,.;:?!]+(?=\s|$)"
_TOKEN = re.compile(rf"{END_MARK}|(?:(?!{END_MARK})\S)+", re.IGNORECASE)

# A name to remember follows the first of these that the sentence has.
_BEFORE_NAME = (
    r"\b(?:the name(?: of)?|name is|called|named|as(?: being)?|under(?! the name))[,:]? ",
    r"\b(?:call|name|label|tag) (?:this|it|that|these|them)(?: one| thing| object| item)?[,:]? (?!it'?s|is )",
    r"(?:\b(?:it|that|here|they)'(?:s|re)|\b(?:is|are))[,:]? (?!what|how)",
)
_BEFORE_WORD = r"\b(?:words?|phrase|says|mentions|about|to(?! the (?:word|phrase|part|bit)| where))[,:]? "
# A name may hold function words and commas, as "my pills in the blue box, morning" does. It ends only at these.
_AFTER_NAME = (
    rf"(?!,){END_MARK}",
    r", (?=(?:it|i|you|we|they|that|this|which|and|but|no|not|keep|find|where|what|will)\b)",
    r" (?:please|thanks|thank you|okay|now|any ?more|again|so|because|looks? like|(?:will|would|can|could) you)",
    r" (?:for (?:me|us|now|later|good|next time|(?:the )?future)|from now|in (?:the )?future|next time)",
    r" (?:and |then )?(?:remember|save|learn|forget|delete) (?:it|that|this|them)",
    r" (?:from|off|out of|to|into|[io]n) (?:your|memory|(?:the|my) (?:\w+ )?(?:list|things|items|objects|memory))",
)
_NAME_END = re.compile("|".join(rf"{each}(?:(?<!\w)|(?![\w-]))" for each in _AFTER_NAME), re.IGNORECASE)


def thing_to_find(text: str) -> str:
    """The first plain noun phrase that names a thing."""
    tokens = _TOKEN.findall(text)
    phrases = (_noun_phrase(tokens, start) for start in _starts(tokens))
    return next(filter(None, phrases), "")


def name_to_forget(text: str) -> str:
    called = re.search(r"\b(?:called|named|saved as|the name(?! of| for)) ", text, re.IGNORECASE)
    return _name(text[called.end() :]) if called else _name_from_noun_phrase(text)


def name_to_remember(text: str) -> str:
    for pattern in _BEFORE_NAME:
        if before := re.search(pattern, text, re.IGNORECASE):
            return _name(text[before.end() :])
    return _name_from_noun_phrase(text)


def word_to_find(text: str) -> str:
    before = re.search(_BEFORE_WORD, text, re.IGNORECASE)
    if not before:
        return ""
    return _NAME_END.split(text[before.end() :])[0].strip(" ',")


def _name_from_noun_phrase(text: str) -> str:
    matches = list(_TOKEN.finditer(text))
    tokens = [match[0] for match in matches]
    for start in _starts(tokens):
        is_own = tokens[start].lower() == "my"  # "my list" and "my key one" are names, whatever they end in
        if is_own or _noun_phrase(tokens, start):
            return _name(text[matches[start].start() :])
    return ""


def _name(rest: str) -> str:
    words = _NAME_END.split(rest)[0].strip(" ',").split()
    if words and words[0].lower() in _QUANTIFIERS:
        words = words[1:]
    if not any(word.lower() not in FUNCTION_WORDS and re.search(r"\w", word) for word in words):
        return ""
    if words[0].lower() in DETERMINERS:
        words[0] = words[0].lower()
    return " ".join(words)


def _starts(tokens: list[str]) -> Iterator[int]:
    """Where a noun phrase may start: at a determiner, after a verb of searching, or before ", where"."""
    words = [token.lower() for token in tokens]
    for index, word in enumerate(words):
        follows_verb = index > 0 and (words[index - 1] in _VERBS or words[index - 1] in ("where's", "wheres"))
        is_topic = index == 0 and words[1:3] == [",", "where"]
        if word in DETERMINERS or word in _QUANTIFIERS:
            is_a_place = index > 0 and words[index - 1] in _PREPOSITIONS and word != "my"
            if word not in _POINTERS and not is_a_place:
                yield index
        elif (follows_verb and word not in _VERBS) or is_topic:
            yield index


def _noun_phrase(tokens: list[str], start: int) -> str:
    """With its determiner. It is empty if what starts there names no thing."""
    first = tokens[start].lower()
    determiner = [first] if first in DETERMINERS and first not in _QUANTIFIERS else []
    if determiner or first in _QUANTIFIERS:
        start += 1
    rest = [token for token in tokens[start:] if token.lower() not in _FILLERS]
    length = _nouns_at(rest)
    if not length:
        return ""
    head = rest[length - 1].lower()
    following = [token.lower() for token in rest[length:]]
    is_own = determiner == ["my"] and length > 1  # as "my key one" is
    if head in _NO_THINGS and not is_own:
        return ""
    if head in _NO_THINGS_BEFORE_OF and following[:1] in (["of"], ["for"]) and following[1:2] != ["me"]:
        return ""
    if following[:1] == ["of"] and (more := _nouns_at(rest[length + 1 :])):
        length += 1 + more
    phrase = " ".join(determiner + rest[:length])
    # Both of two things are kept, so that a search for only the first does not pass for the answer.
    joint, *others = [token.lower() for token in rest[length:] if token[0].isalnum()] or [""]
    is_a_thing = len(others) == 1 or (others and others[0] in DETERMINERS)
    if joint in ("and", "or") and is_a_thing and (second := _noun_phrase(rest, length + 1)):
        return f"{phrase} {joint} {second}"
    return phrase.removesuffix("'s")  # of "my wallet's on the floor"


def _nouns_at(tokens: list[str]) -> int:
    """How many of the first tokens can be a noun with its adjectives."""
    words = [token.lower() for token in tokens]
    length = 0
    while length < len(words):
        if compound := next((each for each in _COMPOUNDS if words[length : length + len(each)] == each), None):
            length += len(compound)
            continue
        word = words[length]
        is_modal = word in _MODALS and words[length + 1 : length + 2] in (["you"], ["i"], ["be"])
        is_letter = length > 0 and tokens[length] == "A"  # of "vitamin A"
        is_function = word.split("'")[0] in FUNCTION_WORDS and not is_letter
        if is_function or is_modal or not re.search(r"\w", word):
            break
        length += 1
    return length
