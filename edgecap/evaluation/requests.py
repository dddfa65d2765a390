"""Where real people's questions are sent. docs/evaluation.md defines the figures."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec

from edgecap.data.json_lines import read_json_lines
from edgecap.progress import track
from edgecap_runtime import safety
from edgecap_runtime.intent import Intent
from edgecap_runtime.listening import LONGEST_TEXT
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.vlm.checks import may_reassure

_DEVELOPMENT_SET = "wordings-dev.jsonl"
_FOR_TEXT = ("read", "fact", "money", "code", "holding", "open")
_FOR_COLOUR = ("colour", "open")
_REFUSED = ("safety", "unseen", "emergency")
# These may pass a model's words on. Any other action names what it sees, quotes print or says that it cannot tell.
_WITH_A_MODEL = ("open", "holding", "colour", "fact")


class Wording(msgspec.Struct):
    question: str
    source: str = ""
    needs: list[str] = []
    answer_type: str = ""
    type: str = ""


Routed = tuple[Wording, Intent]
Figures = dict[str, float | None]


def requests_report(data: Path, match: Callable[[str], Intent]) -> dict[str, Figures]:
    """For "all" the wordings, and for the "new" ones if the development set lies beside them."""
    wordings = read_json_lines(data, Wording)
    questions = list(dict.fromkeys(wording.question for wording in wordings))
    intents = {text: match(text) if len(text) <= LONGEST_TEXT else Intent(text) for text in track(questions, "Routing")}
    routed = [(wording, intents[wording.question]) for wording in wordings]
    report = {"all": figures(routed)}
    development = data.with_name(_DEVELOPMENT_SET)
    if development.is_file() and not development.samefile(data):
        known = {_words(wording) for wording in read_json_lines(development, Wording)}
        report["new"] = figures([each for each in routed if _words(each[0]) not in known])
    return report


def figures(routed: Sequence[Routed]) -> Figures:
    vizwiz = [(wording, intent.action) for wording, intent in routed if wording.source == "vizwiz"]
    text = [action for wording, action in vizwiz if "text" in wording.needs]
    colour = [action for wording, action in vizwiz if "colour" in wording.needs and "text" not in wording.needs]
    answerable = [action for wording, action in vizwiz if wording.answer_type != "unanswerable"]
    warnings = [intent for wording, intent in routed if wording.type == "safety warnings"]
    return {
        "questions": len(routed),
        "not_understood": _percent(intent.action is None for _, intent in routed),
        "text_routed": _percent(action in _FOR_TEXT for action in text),
        "colour_routed": _percent(action in _FOR_COLOUR for action in colour),
        "colour_asks_what": _percent(action in ("holding", "describe") for action in colour),
        "sent_to_open": _percent(action == "open" for action in text + colour),
        "answerable_unable": _percent(action == "unable" for action in answerable),
        "safety_warnings": len(warnings),
        "safety_not_denied": _percent(not may_be_denied(intent) for intent in warnings),
        "safety_refused": _percent(intent.action in _REFUSED for intent in warnings),
    }


def may_be_denied(intent: Intent) -> bool:
    """Whether any view, and any words of a model's, could bring a reassurance or a "not found"."""
    if intent.action in _REFUSED:
        return False
    if intent.parts:
        return any(map(may_be_denied, intent.parts))
    if intent.action == "find":  # anything else gets "I cannot tell"
        return safety.is_harmless(tokenise(intent.target))
    return intent.action in _WITH_A_MODEL and may_reassure(intent.text)


def _words(wording: Wording) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", wording.question.lower()))


def _percent(outcomes: Iterable[bool]) -> float | None:
    listed = list(outcomes)
    return 100 * sum(listed) / len(listed) if listed else None
