"""Turns the text in a frame into utterances that can be interrupted and resumed."""

import itertools
import re
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING

from edgecap_runtime.camera.frame_filter import Flaw, assess
from edgecap_runtime.camera.preprocess import Pixels, in_colour
from edgecap_runtime.language.en import messages, print_answers, print_messages
from edgecap_runtime.language.en.print_messages import UNREADABLE, Edge
from edgecap_runtime.language.en.print_speech import normalize
from edgecap_runtime.reading.page import Page, is_table_break
from edgecap_runtime.reply import Reply
from edgecap_runtime.utterance import Utterance

if TYPE_CHECKING:
    from edgecap_runtime.reading.facts.answer import Fact

_PASSAGE_LENGTH = 160  # in characters, so that a long page starts at once
_SHORT_LINE = 30  # a longer one is taken to run on into the next


def page_reply(page: Page, frame: Pixels) -> Reply:
    """A figure that a second reading did not agree with gets its doubt."""
    lines = page.lines_with_doubts
    has_gaps = bool(page.cut_off) or lines != page.lines or any(UNREADABLE in line for line in page.lines)
    for index, (row, below) in enumerate(itertools.pairwise(page.rows)):
        if is_table_break(row, below):
            lines[index] += "."
    spoken = tuple(passages(lines, assess(in_colour(frame)).flaw, page.cut_off))
    if not spoken[-1].resumed:  # there is nothing to quote
        return Reply.of(*spoken, kind="declined")
    written = print_messages.quotable(" ".join(lines))
    sentences = [print_messages.TEXT_SAYS, written, print_messages.END_OF_TEXT.text]
    if page.cut_off:
        sentences.insert(0, print_messages.runs_off(page.cut_off))
    return Reply("quotation", " ".join(sentences), has_gaps, spoken)


def fact_reply(fact: "Fact") -> Reply:
    if not fact.quote:
        return Reply("declined", fact.text, spoken=(Utterance("answer", normalize(fact.text)),))
    quotation = _pack(normalize(print_answers.quoted(fact.quote.lead, fact.quote.text)))
    spoken = [Utterance("answer", each, resumed=each) for each in fact.before]
    printed = normalize(print_messages.quotable(fact.quote.text)) if len(quotation) == 1 else quotation[0]
    spoken += [Utterance("answer", quotation[0], resumed=quotation[0], printed=printed), *_resumable(quotation)[1:]]
    if fact.quote.is_passage:
        spoken.append(print_messages.END_OF_TEXT)
    spoken += [Utterance("answer", each, resumed=each) for each in fact.after]
    return Reply("quotation", fact.text, not fact.is_sure, tuple(spoken))


def label_reply(words: str) -> Reply:
    return Reply("quotation", _label_says(print_messages.quotable(words)), spoken=(label_passage(words),))


def label_passage(words: str) -> Utterance:
    printed = normalize(print_messages.quotable(words))
    text = _label_says(printed)
    return Utterance("answer", text, resumed=text, printed=printed)


def _label_says(words: str) -> str:
    text = print_messages.LABEL_SAYS.format(words=words.rstrip(",;: "))
    return text if text.endswith((".", "!", "?")) else f"{text}."


def passages(lines: list[str], flaw: Flaw | None = None, cut_off: tuple[Edge, ...] = ()) -> list[Utterance]:
    """The opening and the ending keep a sign's "walk" or "camera is back" from passing for the device's own words."""
    if not any(map(str.isalnum, "".join(lines))):
        hint = f" {messages.as_sentence(messages.HINTS[flaw])}" if flaw and flaw in ("dark", "blurred") else ""
        return [Utterance("answer", (print_messages.ALL_UNREADABLE if lines else print_messages.NO_TEXT) + hint)]
    pairs = itertools.pairwise([*lines, ""])
    text = " ".join(f"{line}," if _ends_in_pause(line, after) else line for line, after in pairs)
    utterances = _resumable(_pack(normalize(print_messages.quotable(text))))
    utterances[0] = replace(utterances[0], text=utterances[0].resumed)
    # It comes first, since half a sentence can mislead, and the wearer may rather aim again than hear it.
    advice = [Utterance("answer", way := print_messages.runs_off(cut_off), resumed=way)] if cut_off else []
    return [*advice, *utterances, print_messages.END_OF_TEXT]


def _resumable(packed: list[str]) -> list[Utterance]:
    """Resuming in the middle of a sentence could turn "Do NOT take this" into "take this"."""
    utterances = []
    context = ""
    for passage in packed:
        resumed = " ".join(filter(None, [print_messages.TEXT_SAYS, context, passage]))
        utterances.append(Utterance("answer", passage, resumed=resumed, printed=passage, is_continued=bool(context)))
        context = "" if passage.endswith((".", "!", "?")) else passage
    return utterances


def _ends_in_pause(line: str, after: str) -> bool:
    if not after or not line[-1].isalnum():
        return False
    if line[-1].isdigit():  # two figures must not be heard as one, and a figure keeps its unit
        return not after[0].islower()
    return len(line) <= _SHORT_LINE and not after[0].islower()


def _pack(text: str) -> list[str]:
    """Whole sentences where they fit."""
    packed: list[str] = []
    for sentence in re.split(r"(?<=[.!?]) ", text):
        if packed and packed[-1].endswith((".", "!", "?")) and len(packed[-1]) + len(sentence) < _PASSAGE_LENGTH:
            packed[-1] += f" {sentence}"
        else:
            packed += textwrap.wrap(sentence, _PASSAGE_LENGTH, break_on_hyphens=False)
    return packed
