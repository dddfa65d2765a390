"""Gives a request its action: clause by clause, by a fixed wording or else by meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from edgecap_runtime import safety
from edgecap_runtime.intent import Action, Intent
from edgecap_runtime.language.en import grammar
from edgecap_runtime.language.en.examples import examples, words_of
from edgecap_runtime.language.en.print_questions import action_for_fact
from edgecap_runtime.listening.vote import elect

_MOST_PARTS = 3
_REFUSED = ("emergency", "safety", "unseen")
_CHANGE_THINGS = ("remember", "forget")
_ANSWERS = ("yes", "no")  # which are close in meaning, and so are never guessed
# Beside another request these only lead up to it, as in "Help, where is my purse?" or "Forget my mug, find my keys".
_ASIDES = ("yes", "no", "help", "repeat", "next", "forget")
# Several wordings of one of these ask one thing. For the other actions, other words ask something else.
_BY_THEIR_WORDS = ("fact", "open", "unable")
_LOOKS = ("describe", "holding", "place", "colour", "people", "money", "read", "fact", "code", "open", "find")
# These may name anything. In any other request, a strange word is a sign that something narrower is asked.
_WITH_ANY_WORDS = (
    None,
    *_REFUSED,
    *_CHANGE_THINGS,
    *("holding", "colour", "read", "fact", "code", "open", "find", "find_word", "unable"),
)

# Of the classifier's scores, chosen on the development sets.
_LEAST_SCORE = 0.37
_LEAST_FOR_YES_OR_NO = 0.5  # since most such questions are open
_LEAST_FOR_STATEMENT = 0.5
_LEAST_TO_CHANGE_THINGS = 0.45
_FOR_EACH_STRANGE_WORD = 0.05  # which none of the action's examples has
_LEAST_FOR_SAFETY = 0.33
_LEAST_MARGIN = 0.12


@dataclass(frozen=True)
class _Clause:
    text: str
    action: Action | None
    is_sure: bool = True  # or else it counts only if no other clause asks for anything


def match_exactly(text: str) -> Intent | None:
    """For a request whose every clause is an example or fits a template. It needs no model."""
    clauses = [_fixed(each) for each in _split(text)]
    if None in clauses:
        return None
    return replace(_joined(text, list(filter(None, clauses))), is_literal=True)


class Matcher:
    def __init__(self, folder: Path) -> None:
        from edgecap_runtime.listening.classifier import Classifier  # an exact match does without its libraries

        classifier = Classifier(folder)
        self._scores = lru_cache(maxsize=64)(classifier.scores)  # many transcripts differ only in punctuation
        self._likely_words = classifier.likely_words
        match_exactly("get ready")  # reads the examples and the grammar now, while the wearer is still speaking

    def match(self, text: str) -> Intent:
        return match_exactly(text) or self._matched(text)

    def choose(self, transcripts: Sequence[tuple[str, float]], names: Sequence[str] = ()) -> Intent:
        """What most of a recogniser's transcripts mean, by their probability. `names` are the wearer's own things."""
        candidates = [(self._matched(text), probability) for text, probability in transcripts]
        return elect(candidates, names, self._likely_words) if candidates else Intent("")

    def _matched(self, text: str) -> Intent:
        clauses = [_fixed(each) or self._guessed(each) for each in _split(text)]
        if len(clauses) > 1 and not any(clause.action and clause.is_sure for clause in clauses):
            whole = self._guessed(text)  # as of "Take note. This is my sketchbook"
            if whole.action not in (None, "open"):
                clauses = [whole]
        return _joined(text, clauses)

    def _guessed(self, text: str) -> _Clause:
        scores = self._scores(grammar.core(text))
        ranked = (each for each in sorted(scores, key=scores.__getitem__, reverse=True) if _may_mean(each, text))
        action = next(ranked)
        margin = scores[action] - scores[next(ranked)]
        is_question = grammar.is_question(text)

        if action != "emergency":
            if grammar.is_remark(text):
                return _Clause(text, None)
            least_for_safety = max(_LEAST_FOR_SAFETY, scores[action] - _LEAST_MARGIN, scores[None])
            if scores["safety"] >= least_for_safety and not grammar.is_statement(text):
                return _Clause(text, "safety")
        # Whichever of two ways to look is taken, a question about the view gets a look.
        is_clear = margin >= _LEAST_MARGIN or (is_question and action in _LOOKS)
        if is_clear and scores[action] >= _least_score(action, text):
            is_sure = action in _LOOKS or action in _REFUSED or action == "remember"
            return _narrowed(_Clause(text, action, is_sure))
        return _narrowed(_Clause(text, "open" if is_question else None, is_sure=False))


def _narrowed(clause: _Clause) -> _Clause:
    """A question that names a fact of print gets that fact, and not a thing's name or a model's guess."""
    is_vague = clause.action in ("open", "holding") or (not clause.action and not grammar.is_statement(clause.text))
    action = action_for_fact(grammar.core(clause.text)) if is_vague else None
    return replace(clause, action=action) if action and grammar.may_mean(action, clause.text) else clause


def _least_score(action: Action | None, text: str) -> float:
    least = _LEAST_SCORE
    if grammar.is_statement(text):
        least = _LEAST_FOR_STATEMENT
    elif action in _CHANGE_THINGS:
        least = _LEAST_TO_CHANGE_THINGS
    elif grammar.asks_yes_or_no(text) and action in _WITH_ANY_WORDS and action != "open":
        least = _LEAST_FOR_YES_OR_NO
    if action in _WITH_ANY_WORDS:
        return least
    return least + _FOR_EACH_STRANGE_WORD * len(grammar.content_words(text) - words_of(action))


def _may_mean(action: Action | None, text: str) -> bool:
    if action is None:
        return not grammar.asks_the_device(text)
    return action not in _ANSWERS and grammar.may_mean(action, text)


def _split(text: str) -> list[str]:
    return [text] if grammar.plain(text) in examples() else grammar.clauses(text)


def _fixed(text: str) -> _Clause | None:
    core = grammar.core(text)
    for words in (grammar.plain(text), core):
        if words in examples():
            return _Clause(text, examples()[words])
    action = grammar.fixed_action(core)
    return _narrowed(_Clause(text, action)) if action else None


def _joined(text: str, clauses: list[_Clause]) -> Intent:
    """The requests among the clauses of `text`, without the greetings and remarks around them."""
    intents = [(_intent(clause, text), clause.is_sure) for clause in clauses]
    requests = [intent for intent, is_sure in intents if intent.action and (is_sure or intent.action in _REFUSED)]
    if all(intent.action in (*_ASIDES, "courtesy") for intent in requests):
        requests += [intent for intent, is_sure in intents if intent.action and not is_sure][:1]
    requests = _distinct(_without_asides(requests))
    actions = {intent.action for intent, _ in intents}
    if not requests or (
        requests[0].action in (*_ANSWERS, "courtesy") and not actions <= {requests[0].action, "courtesy"}
    ):
        return safety.screened(Intent(text))
    refused = [intent for action in _REFUSED for intent in requests if intent.action == action]
    first = (refused or requests)[0]
    parts = tuple(requests[:_MOST_PARTS]) if len(requests) > 1 else ()
    return safety.screened(Intent(text, first.action, first.target, parts))


def _without_asides(requests: list[Intent]) -> list[Intent]:
    requests = [intent for intent in requests if intent.action != "courtesy"] or requests
    if any(intent.action == "forget" for intent in requests):  # "forget my mug, forget it" insists
        requests = [intent for intent in requests if intent.action not in ("stop", "yes")]
    if any(intent.action == "remember" for intent in requests):  # "save this, and call it my teapot" is one request
        requests = [intent for intent in requests if intent.action != "unable"]
        requests = [intent for intent in requests if intent.action != "remember" or intent.target] or requests
    return [intent for intent in requests if intent.action not in _ASIDES] or requests


def _distinct(requests: list[Intent]) -> list[Intent]:
    kept: list[Intent] = []
    for request in requests:
        if not any(_asks_the_same(request, earlier) for earlier in kept):
            kept.append(request)
    return kept


def _asks_the_same(one: Intent, other: Intent) -> bool:
    if one.action != other.action:
        return False
    if one.action not in _BY_THEIR_WORDS:
        return grammar.gist(one.target) == grammar.gist(other.target)
    words = grammar.content_words(one.text)
    other_words = grammar.content_words(other.text)
    return words <= other_words or other_words <= words


def _intent(clause: _Clause, whole: str) -> Intent:
    """A clause with only an "it" takes its target from the `whole` request: "This is my pill box, remember it"."""
    text = clause.text
    action = clause.action
    if action in ("whereabouts", "guide") and grammar.target_of("find", whole):  # "Keys, where are they?"
        action = "find"
    if not action or not grammar.takes_target(action):
        return safety.screened(Intent(text, action))
    is_withdrawn = action == "forget" and grammar.is_withdrawn(whole)
    if is_withdrawn or (action in _CHANGE_THINGS and not grammar.is_order(text)):
        return safety.screened(Intent(text))
    target = grammar.target_of(action, text) or grammar.target_of(action, whole)
    if not target and action != "remember":
        action = "open" if action == "find" and grammar.is_question(text) else None
    return safety.screened(Intent(text, action, target))
