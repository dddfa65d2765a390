"""Decides what was asked, from the meanings of a recogniser's transcripts."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from edgecap_runtime.intent import Action, Intent
from edgecap_runtime.language.en import grammar
from edgecap_runtime.language.en.examples import examples
from edgecap_runtime.scene.thing_store import close_name, key_of

# The prior odds of a transcript, chosen on the development set.
_UNLIKELY_WORD = 0.1  # for each
_NO_REQUEST = 0.1
_OPEN = 0.2
_EXAMPLE = 5.0  # if it is one word for word

_UNLISTED = 0.1  # of the transcripts outside the beam, which may name another target
_LEAST_SHARE = 0.55
_SHORTEST_BESIDE_LIKELIEST = 0.3  # or else the prior would elect a scrap of a long request, such as its "thank you"
_LEAST_FOR_OPEN_WORDS = 0.15
_MOST_NO_BESIDE_YES = 0.05  # as a share of the votes for "yes"
# These must be the meaning of the likeliest transcript. Another may have lost the "don't" of "don't forget my mug".
_GRAVE = ("remember", "forget", "yes")

Candidate = tuple[Intent, float]  # a transcript's meaning, and its probability
_Meaning = tuple[Action | None, str]


def elect(candidates: Sequence[Candidate], names: Sequence[str], likely_words: Collection[str]) -> Intent:
    """It has no action unless the vote is clear. The likeliest candidate is first. `names` are of taught things."""
    likeliest, _ = candidates[0]
    own_words = grammar.plain(" ".join(names)).split()
    votes: dict[_Meaning, list[Candidate]] = defaultdict(list)
    for intent, probability in candidates:
        if len(intent.text) < _SHORTEST_BESIDE_LIKELIEST * len(likeliest.text):
            continue
        words = grammar.plain(intent.text).split()
        unlikely = [word for word in words if word not in likely_words and word not in own_words and word.isalpha()]
        weight = probability * _prior(intent) * _UNLIKELY_WORD ** len(unlikely)
        votes[_meaning(intent, names)].append((intent, weight))
    totals = {meaning: sum(weight for _, weight in each) for meaning, each in votes.items()}
    winner = max(totals, key=totals.__getitem__)
    # "Key too" votes with "key two", but is not the name to keep.
    intent, _ = max(votes[winner], key=lambda vote: (_is_spelt_right(vote[0].target), vote[1]))

    unclear = Intent(likeliest.text)
    all_votes = sum(totals.values())
    if intent.target:
        all_votes += _UNLISTED * (1 - sum(probability for _, probability in candidates))
    if not intent.action or totals[winner] < _LEAST_SHARE * all_votes:
        return unclear
    if intent.action in _GRAVE and intent.action != likeliest.action:
        return unclear
    if intent.action == "yes" and totals.get(("no", ""), 0) > _MOST_NO_BESIDE_YES * totals[winner]:
        return unclear
    # Nearly any question is "open", so agreement on that does not show that its words were heard.
    if intent.action == "open" and _probability_of(intent.text, candidates) < _LEAST_FOR_OPEN_WORDS:
        return unclear
    return intent


def _prior(intent: Intent) -> float:
    if not intent.action:
        return _NO_REQUEST
    if grammar.plain(intent.text) in examples():
        return _EXAMPLE
    return _OPEN if intent.action == "open" else 1.0


def _meaning(intent: Intent, names: Sequence[str]) -> _Meaning:
    target = grammar.with_last_number(intent.target)
    name = close_name(target, names) or target
    return intent.action, grammar.gist(key_of(name))


def _is_spelt_right(target: str) -> bool:
    return grammar.with_last_number(target) == target


def _probability_of(text: str, candidates: Sequence[Candidate]) -> float:
    """Of its words, however they are punctuated."""
    words = grammar.plain(text)
    return sum(probability for intent, probability in candidates if grammar.plain(intent.text) == words)
