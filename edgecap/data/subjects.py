"""What each of a user's photos is of, by its captions, and the names among those that a model does not know."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap_runtime.language.en import words as known
from edgecap_runtime.language.en.spelling import indefinite_article, is_plural
from edgecap_runtime.language.en.words import DANGLING_WORDS
from edgecap_runtime.model.lexicon import OWN_BODY, Lexicon, Thing
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.safety import claims_safety

FEWEST_PHOTOS = 2  # of a subject
_MOST_NAMES = 300
_LONGEST_NAME = 9  # in words
_DEFINITE = known.POSSESSIVES | {"the", "this"}
_BEFORE_A_VERB = frozenset(["man", "woman", "person", "people", "boy", "girl"])  # not "baby", as in "baby shampoo"
# "Fat" and "free" are never said of a person or a road, but may be part of a product's name.
_ENDS_A_NAME = (known.NEVER_SAID - known.LOOKS - known.ALL_CLEAR) | (DANGLING_WORDS - {"of"}) | _DEFINITE


def subject_phrase(caption: str, lexicon: Lexicon) -> tuple[str, tuple[str, ...]]:
    """The article and the words of the first noun phrase that is not the wearer's body. A person gives none."""
    words = tokenise(caption)

    def is_outside(part: tuple[int, int, str | None]) -> bool:
        start, end, name = part
        is_participle = words[start].endswith("ing") and not lexicon.named_in(words[start:end])
        is_link = words[start] in _ENDS_A_NAME or name == "" or is_participle
        return name in OWN_BODY or (is_link and words[start] != "of" and not (name and end - start > 1))

    for outside, run in itertools.groupby(lexicon.parse(words), is_outside):
        parts = [part for part in run if words[part[0]] != "of"]
        if outside or not parts:
            continue
        start = parts[0][0]
        end = parts[-1][1]
        last = parts[-1][2]
        if words[start] in _BEFORE_A_VERB or (last and lexicon.names_a_person([last])):
            break
        before = words[start - 1] if start else ""
        is_one = before in known.INDEFINITE or (before in _DEFINITE and not is_plural(words[end - 1]))
        return indefinite_article(words[start]) if is_one else "", tuple(words[start:end])
    return "", ()


def new_names(photos: Sequence[CaptionedPhoto], lexicon: Lexicon, new_words: Collection[str]) -> list[Thing]:
    """A thing for each repeated subject that `lexicon` cannot put into words, and for each new word in those."""
    counts = Counter[tuple[str, ...]]()
    articles = dict[tuple[str, ...], str]()
    for photo in photos:
        own = dict(subject_phrase(caption, lexicon)[::-1] for caption in photo.captions)
        counts.update(own.keys())
        articles |= own

    def is_new(words: tuple[str, ...]) -> bool:
        is_unknown = any(name is None or words[start] in new_words for start, _, name in lexicon.parse(words))
        return is_unknown and words not in lexicon.by_phrase and not claims_safety(words)

    common = [words for words, count in counts.most_common() if count >= FEWEST_PHOTOS and len(words) <= _LONGEST_NAME]
    names = {words: " ".join([articles[words], *words]).strip() for words in filter(is_new, common)}
    names = {words: name for words, name in list(names.items())[:_MOST_NAMES] if name not in lexicon.things}
    # "Arla milk" also names "a carton of arla milk", unless there is a bottle of it too.
    contents = {words: words[words.index("of") + 1 :] if "of" in words else words for words in names}
    uses = Counter(contents.values())
    things = {}
    for words, name in names.items():
        short = contents[words]
        broader = _broader(words, lexicon)
        phrases = [words, short] if len(short) > 1 and uses[short] == 1 and short not in lexicon.by_phrase else [words]
        things[words] = Thing(name, tuple(dict.fromkeys(map(" ".join, phrases))), broader=broader)
    for word in sorted({word for words in names for word in words if word in new_words}):
        if (word,) not in lexicon.by_phrase:
            shown_by = tuple(name for words, name in names.items() if word in words and words != (word,))
            alone = things.get((word,), Thing(f"{indefinite_article(word)} {word}", (word,), vague=True))
            things[(word,)] = replace(alone, shown_by=shown_by)
    return list(things.values())


def subject_of(photo: CaptionedPhoto, earlier: Lexicon, lexicon: Lexicon) -> str | None:
    """Of the things in `lexicon`, which has the new names that `earlier` lacks. Its captions vote."""
    phrases = [subject_phrase(caption, earlier)[1] for caption in photo.captions]
    names = (lexicon.by_phrase.get(words) or _broader(words, earlier) for words in phrases)
    votes = Counter(name for name in names if name and not lexicon.things[name].modifier)
    return max(votes, key=lambda name: (name not in earlier.things, votes[name]), default=None)


def _broader(words: tuple[str, ...], lexicon: Lexicon) -> str | None:
    """The longest name that is left when a run of words is taken out, such as "carton of milk" or "apple".

    The last word stays, unless what follows "of" goes altogether.
    """
    shorter = [words[:start] + words[end:] for end in range(len(words)) for start in range(end + 1)]
    names = (lexicon.by_phrase.get(each) for each in sorted(shorter, key=len, reverse=True))
    found = (name for name in names if name and not (lexicon.things[name].modifier or lexicon.names_a_person([name])))
    return next(found, _broader(words[: words.index("of")], lexicon) if "of" in words else None)
