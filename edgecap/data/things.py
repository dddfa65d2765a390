"""Which things a presence head learns rows for: the commonest names of the table, and other words of the captions."""

from collections import Counter
from collections.abc import Iterable, Sequence

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.names import standard_lexicon
from edgecap_runtime.language.en.spelling import indefinite_article
from edgecap_runtime.language.en.words import DANGLING_WORDS, NEVER_SAID, QUALIFIERS
from edgecap_runtime.model.lexicon import OWN_BODY, PEOPLE, PERSON, Lexicon, Thing
from edgecap_runtime.model.vocabulary import tokenise

_NOUN_SHARE = 0.5  # of a word's uses, that must end a phrase
_FEWEST_PHOTOS = 3
_MOST_NAMES = 290
_MOST_OTHER_WORDS = 85
# These name nothing that a photo could show or lack.
_EMPTY_WORDS = """top side front back out one together other others something all like day area look number set way
    items nearby end distance background line different various air body corner rows holds hit play rides
    making showing my our your"""
_NOT_CHECKED = NEVER_SAID | DANGLING_WORDS - {"holding", "wearing", "carrying"} | set(_EMPTY_WORDS.split())


def mentioned(lexicon: Lexicon, captions: Iterable[str]) -> set[str]:
    names: set[str] = set()
    for caption in captions:
        found = [name for _, _, name in lexicon.parse(tokenise(caption)) if name]
        names.update(found)
        if found.count(PERSON) > 1:
            names.add(PEOPLE)
    return lexicon.with_implied(names)


def things_to_learn(photos: Sequence[CaptionedPhoto], known: Sequence[Thing] = ()) -> list[Thing]:
    """Those that enough of the photos show. `known` things are used in place of their twins."""
    lexicon = Lexicon([*standard_lexicon().things.values(), *known])
    counts = Counter(name for photo in photos for name in mentioned(lexicon, photo.captions))
    common = [lexicon.things[name] for name in counts if counts[name] >= _FEWEST_PHOTOS and name in lexicon.things]
    common.sort(key=lambda thing: (thing.box is None, -counts[thing.name], thing.name))
    return common[: _MOST_NAMES + len(known)] + _other_words(photos, lexicon)


def held_things(photos: Sequence[CaptionedPhoto]) -> dict[str, int]:
    """How many of the photos have a caption that starts with the wearer's body, and goes on to each thing."""
    counts = Counter[str]()
    lexicon = standard_lexicon()
    for photo in photos:
        named = (lexicon.named_in(tokenise(caption)) for caption in photo.captions)
        firsts = (next((name for name in each if name not in OWN_BODY), "") for each in named if OWN_BODY & {*each[:1]})
        counts.update(set(firsts) - {""})
    return dict(sorted(counts.items()))


def _follows_a_noun(word: str, lexicon: Lexicon) -> bool:
    is_participle = word.endswith("ing") and not lexicon.named_in([word])  # "leaning", but not "building"
    return is_participle or word in DANGLING_WORDS - {"a", "an", "the"}


def _other_words(photos: Sequence[CaptionedPhoto], lexicon: Lexicon) -> list[Thing]:
    """Colours, materials, actions, and a builder's own nouns. With no tagger, a noun mostly ends its phrase."""
    uses = Counter[str]()
    as_noun = Counter[str]()
    photos_with = Counter[str]()
    for photo in photos:
        own = set()
        for words in map(tokenise, photo.captions):
            for start, end, name in lexicon.parse(words):
                if name is None and words[start] not in _NOT_CHECKED:
                    own.add(words[start])
                    uses[words[start]] += 1
                    as_noun[words[start]] += end == len(words) or _follows_a_noun(words[end], lexicon)
        photos_with.update(own)
    things = []
    for word in sorted(photos_with, key=lambda word: (-photos_with[word], word))[:_MOST_OTHER_WORDS]:
        is_noun = (
            as_noun[word] >= _NOUN_SHARE * uses[word] and word not in QUALIFIERS and not word.endswith(("ing", "ed"))
        )
        if photos_with[word] >= _FEWEST_PHOTOS:
            name = f"{indefinite_article(word)} {word}" if is_noun else word
            things.append(Thing(name, (word,), vague=True, modifier=not is_noun))
    return [thing for thing in things if thing.name not in lexicon.things]
