"""Which things a presence head learns: those of things.toml, and other nouns that the captions use."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap_runtime.model.lexicon import PEOPLE, PERSON, Lexicon, Thing
from edgecap_runtime.model.vocabulary import DANGLING_WORDS, indefinite_article, tokenise
from edgecap_runtime.system.files import read_toml

# Nouns that name a position, an amount or the photo itself, and so cannot be looked for.
_NOT_THINGS = frozenset(
    """top front side middle back edge end corner bottom base center background foreground distance area view scene
    picture photo photograph image shot close closeup up down out off group couple pair bunch lot number pile set
    row line variety herd flock piece slice body day night time air ground camera way one other
    full few game match trick jump pitch decker control surface
    red green blue yellow white black brown grey gray pink purple orange large small big little young old
    """.split()  # noqa: SIM905
)
_PHRASE_ENDS = DANGLING_WORDS | {"down", "up", "sits", "stands", "holds", "parked", "filled", "covered"}
_NOUN_SHARE = 0.5  # of a word's uses, that must close a phrase opened by "a" or "an"
_FEWEST_PHOTOS, _RAREST_SHARE, _MOST_FOUND = 3, 0.002, 200


@cache
def standard_lexicon() -> Lexicon:
    things = []
    for name, entry in read_toml(Path(__file__).with_name("things.toml")).items():
        written = entry.pop("words").split(", ")
        phrases = dict.fromkeys(form for each in written for form in (each.rstrip("+"), each.replace("+", "s")))
        things.append(Thing(name, tuple(phrases), shown_by=tuple(entry.pop("shown_by", ())), **entry))
    return Lexicon(things)


def mentioned(lexicon: Lexicon, captions: Iterable[str]) -> set[str]:
    names: set[str] = set()
    for caption in captions:
        found = [name for _, _, name in lexicon.spans(tokenise(caption))]
        names.update(found, [PEOPLE] * (found.count(PERSON) > 1))
    return lexicon.with_implied(names)


def things_to_learn(photos: Sequence[CaptionedPhoto], known: Sequence[Thing] = ()) -> list[Thing]:
    """Those that enough of the photos show. `known` things are used in place of their twins."""
    lexicon = Lexicon([*standard_lexicon().things.values(), *known])
    lexicon = Lexicon([*lexicon.things.values(), *_other_nouns(photos, lexicon)])
    counts = Counter(name for photo in photos for name in mentioned(lexicon, photo.captions))
    return [thing for name, thing in lexicon.things.items() if counts[name] >= _FEWEST_PHOTOS]


def _other_nouns(photos: Sequence[CaptionedPhoto], lexicon: Lexicon) -> list[Thing]:
    """With no tagger, a countable noun is a word that mostly ends a short phrase such as "a white cane"."""
    taken = {word for thing in lexicon.things.values() for phrase in thing.phrases for word in phrase.split()}
    uses: Counter[str] = Counter()
    as_noun: Counter[str] = Counter()
    photos_with: Counter[str] = Counter()
    for photo in photos:
        sentences = list(map(tokenise, photo.captions))
        photos_with.update({word for words in sentences for word in words})
        for words in sentences:
            uses.update(words)
            as_noun.update(_phrase_heads(words))
    fewest = max(_FEWEST_PHOTOS, _RAREST_SHARE * len(photos))
    nouns = [
        word
        for word, count in sorted(photos_with.items(), key=lambda item: (-item[1], item[0]))
        if count >= fewest and as_noun[word] >= _NOUN_SHARE * uses[word] and word not in taken | _NOT_THINGS
    ]
    return [Thing(f"{indefinite_article(word)} {word}", (word, f"{word}s"), vague=True) for word in nouns[:_MOST_FOUND]]


def _phrase_heads(words: Sequence[str]) -> Iterable[str]:
    head, is_open = None, False
    for word in (*words, "and"):
        if word in _PHRASE_ENDS or (head and word.endswith(("ing", "ed", "s"))):
            if head:
                yield head
            head, is_open = None, word in ("a", "an")
        elif is_open:
            head = word
