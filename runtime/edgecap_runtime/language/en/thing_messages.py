"""What is said of the things that the wearer teaches."""

from collections.abc import Sequence

from edgecap_runtime.language.en.messages import listed
from edgecap_runtime.utterance import Utterance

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
    return f"You have taught me {listed(names)}." if names else "You have taught me nothing yet."


def too_many_things(limit: int) -> str:
    return f"I can remember only {limit} things. Forget one first."


def taught_otherwise(names: Sequence[str]) -> str:
    some = listed([*names[:_MOST_LISTED], *[f"{len(names) - _MOST_LISTED} more"] * (len(names) > _MOST_LISTED)])
    return (
        f"I learned {some} with another model, and cannot recognise what it learned. Nothing was deleted. "
        "Teach me again, or go back to that model."
    )
