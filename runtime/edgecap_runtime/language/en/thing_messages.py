"""What is said of the things that the wearer teaches."""

import re
from collections.abc import Sequence

from edgecap_runtime.language.en.messages import listed
from edgecap_runtime.language.en.thing_names import spoken_name
from edgecap_runtime.utterance import Utterance

NOT_LEARNED = "I have learned nothing."
NOTHING_TO_LEARN = f"{NOT_LEARNED} I see no thing there. Hold it closer, in your hand, in the middle of the view."
NO_FACES = f"{NOT_LEARNED} I do not learn people or faces. Show me the thing with nobody in view."
CANNOT_LEARN = "This model cannot learn things. Export it again, from a checkpoint with a presence head."
CANNOT_STORE = "I could not change the things that you have taught me. The storage may be full."
THINGS_DAMAGED = (
    'Some of what you taught me is damaged. Say "forget the damaged things" to set it aside, and teach me it again.'
)
THINGS_NEWER = "Some of what you taught me needs a newer edgecap. Nothing was deleted."
CONFIRM_CLEARING = "Set the damaged things aside? Say yes or no."
DAMAGED_KEPT = "I have left the damaged things as they are."
SEVERAL_CODES = "I saw more than one code, so I have kept none. Teach me again with only its own in view."
_HOW_TO_UNDO = 'To bring it back, say "undo" within seven days.'
_MOST_LISTED = 5


def name_too_long(limit: int) -> str:
    return f"That name is too long. Use at most {limit} letters."


def learning(name: str) -> Utterance:
    return Utterance("status", f"Learning {spoken_name(name)}. Hold it in view, and turn it slowly.")


def learned(name: str, was_known: bool) -> str:
    if was_known:
        return f"I knew {spoken_name(name)} already, and have added these views."
    return f"I have learned {spoken_name(name)}."


def learned_with_code(name: str, was_known: bool, has_views: bool) -> str:
    if has_views:
        return f"{learned(name, was_known)} I know its code too."
    return f"I have learned the code of {spoken_name(name)}, but not its look. For that, teach me its front."


def code_moved_from(name: str) -> str:
    return f"That code no longer means {spoken_name(name)}."


def confirm_forgetting(name: str) -> str:
    return f"Forget {spoken_name(name)}? Say yes or no."


def forgotten(name: str, how_to_undo: str = _HOW_TO_UNDO) -> str:
    return f"I have forgotten {spoken_name(name)}. {how_to_undo}".strip()


def kept(name: str) -> str:
    return f"I have kept {spoken_name(name)}."


def restored(name: str) -> str:
    return f"I remember {spoken_name(name)} again."


def erased(name: str) -> str:
    return f"I have erased {spoken_name(name)} for good."


def nothing_to_restore(name: str = "") -> str:
    if name:
        return f'I have no forgotten thing called "{spoken_name(name)}" to bring back.'
    return "I have no forgotten thing to bring back."


def cleared(count: int) -> str:
    if not count:
        return "Nothing that you taught me is damaged."
    return f"I have set aside {count} damaged {'file' if count == 1 else 'files'}. Teach me again what is missing."


def is_damaged_things(phrase: str) -> bool:
    """Whether these are the words that THINGS_DAMAGED tells the wearer to say, or as good as."""
    return bool(re.fullmatch(r"(?i)\W*(?:(?:all|of|the|my) )*damaged?(?: (?:thing|file|one)s?)?\W*", phrase))


def not_taught(name: str, has_newer: bool) -> str:
    """The name of a newer edgecap's thing cannot be read, so it may be this one."""
    if has_newer:
        return f'I cannot find anything called "{spoken_name(name)}". {THINGS_NEWER}'
    return f'I know nothing called "{spoken_name(name)}", so I have forgotten nothing.'


def taught(names: Sequence[str], damaged: int = 0, newer: int = 0) -> str:
    """`damaged` and `newer` count the files that cannot be read."""
    sentences = [f"You have taught me {listed([spoken_name(name) for name in names])}."] if names else []
    if damaged:
        sentences.append(THINGS_DAMAGED)
    if newer:
        sentences.append(THINGS_NEWER)
    return " ".join(sentences) or "You have taught me nothing yet."


def too_many_things(limit: int) -> str:
    return f"I can remember only {limit} things. Forget one first."


def taught_otherwise(names: Sequence[str]) -> str:
    some = [spoken_name(name) for name in names[:_MOST_LISTED]]
    if len(names) > _MOST_LISTED:
        some.append(f"{len(names) - _MOST_LISTED} more")
    return (
        f"I learned {listed(some)} with another model, and cannot recognise what it learned. Nothing was deleted. "
        "Teach me again, or go back to that model."
    )
