"""What can be told from a request's words alone: its clauses, their fixed wordings and their targets.

The wordings are in grammar.toml.
"""

import re
from functools import lru_cache

from edgecap_runtime.intent import Action
from edgecap_runtime.language.en import targets
from edgecap_runtime.language.en.templates import FUNCTION_WORDS, GRAMMAR, fits, holds, remainders
from edgecap_runtime.language.en.words import DETERMINERS, MOTION_OR_POSTURE

_CONTRACTIONS = {"n't": " not", "'m": " am", "'re": " are", "'ve": " have", "'ll": " will", "'d": " would"}
# After any other word, "'s" may be a possessive.
_BEFORE_IS = ("what", "where", "who", "when", "how", "it", "that", "there", "here", "colour", "anyone", "someone")
_SPELLINGS = {
    "can't": "can not",
    "cant": "can not",
    "cannot": "can not",
    "won't": "will not",
    "dont": "do not",
    "let's": "let us",
    "whats": "what is",
    "wheres": "where is",
    "im": "i am",
    "color's": "colour is",
    "gray": "grey",
    "anymore": "any more",
    "nevermind": "never mind",
    "ok": "okay",
    **{f"{word}'s": f"{word} is" for word in _BEFORE_IS},
}
_COURTESY = re.compile(
    r"^(?:(?:hey|hi|hello|okay|oh|um|uh|er|so|well|and|now|right|alright|sorry|excuse me|edge ?cap|please|kindly|just"
    r"|do me a favour"
    r"|(?:can|could|would|will) you(?: mind| possibly)?|i (?:want|need|would like) you to) )+"
    r"|(?: (?:please|(?:and )?(?:thanks|thank you)(?: (?:very|so) much| a lot| in advance)?"
    r"|for me|if (?:you can|possible)|(?:will|would|can|could) you|edge ?cap))+$"
)
_SENTENCE_END = re.compile(rf"((?!,){targets.END_MARK}|\?+)", re.IGNORECASE)
_JOINT = re.compile(
    r"(,? (?:and then|and also|and|but|then) |, "
    r"| (?=(?:can|could) you (?:please )?tell|i (?:just )?(?:need|want) to know))",
    re.IGNORECASE,
)
_SOUNDS_LIKE_NUMBER = {"won": "one", "to": "two", "too": "two", "for": "four", "ate": "eight"}
_CUTTERS = {
    "find": targets.thing_to_find,
    "remember": targets.name_to_remember,
    "forget": targets.name_to_forget,
    "find_word": targets.word_to_find,
}


def plain(text: str) -> str:
    """In lower case and one spelling, with no punctuation, contractions or courtesies."""
    words = re.findall(r"\w+(?:'\w+)?", _straightened(text).lower())
    return _COURTESY.sub("", " ".join(map(_standard, words)))


@lru_cache(maxsize=4096)
def _standard(word: str) -> str:
    if word in _SPELLINGS:
        return _SPELLINGS[word]
    for ending, meaning in _CONTRACTIONS.items():
        if word.endswith(ending):
            return word.removesuffix(ending) + meaning
    word = re.sub(r"^(col|flav)or", r"\1our", word)
    return re.sub(r"(?<=\w\w\w)iz(?=e|ing)", "is", word)


def _straightened(text: str) -> str:
    return text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


@lru_cache(maxsize=256)
def core(text: str) -> str:
    """The `plain` words without their lead-in: "Yes, I'd like to know what this is" asks "what this is"."""
    words = plain(text)
    shortest = words
    pending = [words]
    seen: set[str] = set()
    while pending:
        for rest in set(remainders(GRAMMAR.frames["lead_in"], pending.pop())) - seen:
            seen.add(rest)
            pending.append(rest)
            is_request = fits(GRAMMAR.frames["request"], rest) or rest.startswith(("the ", "its "))
            if is_request and len(rest) < len(shortest):
                shortest = rest
    return shortest


def clauses(text: str) -> list[str]:
    """Its sentences as they were written, each cut again wherever another request starts after a comma or an "and"."""
    pieces = _SENTENCE_END.split(text)
    sentences = [words + mark for words, mark in zip(pieces[::2], [*pieces[1::2], ""], strict=True)]
    found = []
    for sentence in sentences:
        clause, *rest = _JOINT.split(sentence)
        for joint, piece in zip(rest[::2], rest[1::2], strict=True):
            if fits(GRAMMAR.frames["request"], core(piece)) and not _only_leads_in(clause):
                found.append(clause)
                clause = piece
            else:
                clause += joint + piece
        found.append(clause)
    return [clause.strip() for clause in found if plain(clause)]


def _only_leads_in(text: str) -> bool:
    return core(f"{text} what") == "what"


def fixed_action(words: str) -> Action | None:
    """That of the first template which fits a clause's `core`."""
    fitting = (action for action, templates in GRAMMAR.wordings.items() if fits(templates, words))
    return next((action for action in fitting if not _is_vetoed(action, words)), None)


def may_mean(action: Action, text: str) -> bool:
    """Whether it has one of the action's cues, and none of its vetoes."""
    has_cue = action not in GRAMMAR.cues or holds(GRAMMAR.cues[action], plain(text))
    return has_cue and not _is_vetoed(action, core(text))


def _is_vetoed(action: Action, words: str) -> bool:
    return action in GRAMMAR.vetoes and fits(GRAMMAR.vetoes[action], words)


def asks_to_be_guided(text: str) -> bool:
    return fits(GRAMMAR.frames["guidance"], plain(text))


def asks_how_many(text: str) -> bool:
    return fits(GRAMMAR.frames["count"], plain(text))


def asks_more_than_presence(text: str) -> bool:
    """Of people: as "is anyone lying down" and "is anyone in this seat" do, to which "a person" would pass for yes."""
    words = core(text)
    is_at_a_thing = fits(GRAMMAR.frames["at_a_thing"], words) and not fits(GRAMMAR.frames["in_the_view"], words)
    return is_at_a_thing or not MOTION_OR_POSTURE.isdisjoint(words.split())


def asks_yes_or_no(text: str) -> bool:
    return fits(GRAMMAR.frames["yes_or_no"], core(text))


def is_question(text: str) -> bool:
    if "?" in text or fits(GRAMMAR.frames["question"], core(text)):
        return True
    return core(text).startswith(("the ", "its ")) and fits(GRAMMAR.frames["indirect_question"], plain(text))


def asks_the_device(text: str) -> bool:
    """It is no small talk, since it asks to be told something or asks about what is in view."""
    words = plain(text)
    return is_question(text) and (core(text) != words or fits(GRAMMAR.frames["pointing"], words))


def is_statement(text: str) -> bool:
    """It may still be a request, as "my keys are missing" is."""
    words = core(text)
    speaks_to_device = holds("(you|your)", words)
    return (
        "?" not in text and not speaks_to_device and words == plain(text) and fits(GRAMMAR.frames["statement"], words)
    )


def is_remark(text: str) -> bool:
    return not is_question(text) and fits(GRAMMAR.frames["remark"], plain(text))


def is_order(text: str) -> bool:
    """Whether it says outright to remember or forget. "Don't forget my mug" is close in meaning, and does not."""
    return not fits(GRAMMAR.frames["no_order"], core(text))


def is_withdrawn(text: str) -> bool:
    return fits(GRAMMAR.frames["second_thought"], plain(text))


def takes_target(action: Action | None) -> bool:
    return action in _CUTTERS


def target_of(action: Action, text: str) -> str:
    """What to find, remember or forget, in the user's own capitals. It is empty if the sentence names nothing."""
    unquoted = re.sub('["\u201c\u201d]', " ", _straightened(text))
    return _CUTTERS[action](" ".join(unquoted.split())) if action in _CUTTERS else ""


def with_last_number(target: str) -> str:
    """A name seldom ends in "too" or "for", so what was heard as "key, too" is "key two"."""
    start, _, last = target.rpartition(" ")
    if start and last.lower() in _SOUNDS_LIKE_NUMBER:
        return f"{start.rstrip(',')} {_SOUNDS_LIKE_NUMBER[last.lower()]}"
    return target


def content_words(text: str) -> set[str]:
    return set(core(text).split()) - FUNCTION_WORDS


def gist(target: str) -> str:
    """Equal for two ways to write one target, such as "my pill-boxes" and "the pillboxes"."""
    words = target.lower().split()
    if len(words) > 1 and words[0] in DETERMINERS:
        words = words[1:]
    return re.sub(r"\W", "", "".join(words)).removesuffix("s")
