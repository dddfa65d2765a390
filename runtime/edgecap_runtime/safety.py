"""The safety policy: what may be asked, and what may be said."""

from dataclasses import replace

from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import refusal_messages
from edgecap_runtime.language.en.grammar import asks_the_unseen, mentions_safety


def screened(intent: Intent) -> Intent:
    """With the action "safety" or "unseen" in place of its own, if its words ask for what is never told."""
    is_about_the_way = mentions_safety(intent.text, intent.target)
    if intent.action in ("describe", "find", "colour", "read", "people", "help") and is_about_the_way:
        return replace(intent, action="safety", target="")
    if intent.action in ("describe", "find", "holding", "people") and asks_the_unseen(intent.text):
        return replace(intent, action="unseen", target="")
    return intent


def answer_to(intent: Intent) -> str:
    """For a request whose action is "safety", "unseen" or "emergency"."""
    return refusal_messages.REFUSALS[intent.action or ""]
