"""What "tell me more" may take from a model's sentences: only things that the presence head sees too."""

from collections.abc import Iterator
from typing import NamedTuple

from edgecap_runtime import safety
from edgecap_runtime.language.en import open_questions
from edgecap_runtime.language.en.spelling import words_of
from edgecap_runtime.model.heads.presence import LIKELY, Detections
from edgecap_runtime.model.lexicon import OWN_BODY, Lexicon
from edgecap_runtime.vlm.checks import colour_refusal

_MOST_ADJECTIVES = 2
_MOST_THINGS = 3  # in a sentence


def lacking_a_colour(told: str, detections: Detections) -> list[str]:
    """The first few things that have been `told` with no colour, in the words that were used."""
    lexicon = detections.lexicon
    words = words_of(told)
    nouns = {
        name: " ".join(words[start:end])
        for start, end, name in lexicon.spans(words)
        if _is_a_thing(name, lexicon) and not lexicon.things[name].place and name not in lexicon.broad
    }
    coloured = {name for start, _, name in lexicon.spans(words) if open_questions.HUES.intersection(words[:start][-1:])}
    return [noun for name, noun in nouns.items() if name not in coloured][:_MOST_THINGS]


def _is_a_thing(name: str, lexicon: Lexicon) -> bool:
    return not (lexicon.things[name].vague or name in OWN_BODY or lexicon.names_a_person([name]))


class Mention(NamedTuple):
    name: str  # the table's
    adjectives: list[str]
    phrase: str  # as it is spoken


def news_in(sentence: str, detections: Detections, told: str) -> list[str]:
    """The things of a model's sentence that the presence head sees too, and that add to what has been `told`.

    How they stand to each other cannot be checked, so that is left out. So are people, of whom the caption tells: the
    model takes the wearer's own hands for someone.
    """
    lexicon = detections.lexicon
    told_words = words_of(told)
    known = lexicon.with_implied(lexicon.named_in(told_words))
    phrases: dict[str, str] = {}
    for mention in _mentions(sentence, detections):
        is_news = mention.name not in known or not set(mention.adjectives) <= set(told_words)
        if is_news and safety.model_may_say(mention.phrase, shows_person=False):
            phrases.setdefault(mention.name, mention.phrase)
    return list(phrases.values())[:_MOST_THINGS]


def _mentions(sentence: str, detections: Detections) -> Iterator[Mention]:
    lexicon = detections.lexicon
    may_colour = not colour_refusal(detections)
    for words in map(words_of, sentence.split(",")):
        adjectives: list[str] = []
        for start, end, name in lexicon.parse(words):
            thing = lexicon.things.get(name or "")
            if thing and thing.modifier:
                is_allowed = words[start] in open_questions.LOOKS and may_colour
                if is_allowed and detections.probability(thing.name) >= LIKELY:
                    adjectives.append(words[start])
                continue
            is_whole = open_questions.ends_a_noun(words[end] if end < len(words) else "")
            if name and _is_a_thing(name, lexicon) and is_whole and detections.supports(name):
                kept = adjectives[-_MOST_ADJECTIVES:]
                yield Mention(name, kept, open_questions.noun_phrase(kept, words[start:end], name))
            if (is_whole or name == "") and not open_questions.joins_adjectives(words[start]):
                adjectives = []
