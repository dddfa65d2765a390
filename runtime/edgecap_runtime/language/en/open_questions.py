"""What form an open question has, and the words that pass to and from a vision-language model."""

import re
from typing import Literal, NamedTuple

from edgecap_runtime.language.en import grammar, names
from edgecap_runtime.language.en import words as known
from edgecap_runtime.language.en.safety_words import Wordings
from edgecap_runtime.language.en.spelling import is_plural, spell, words_of

Form = Literal[
    "colour",
    "look",  # a pattern, a material or a shape
    "activity",
    "name",  # a brand, a title, a flavour: what only a label or a logo can tell
    "thing",  # any other "what" or "which"
    "yes_no",
    "either",  # one of two
    "count",
    "figure",  # a number, a size or a date
    "other",  # why, how, where and who
]

_WHAT = r"(?:what|which)"
_KIND = r"(?:kind|kinda|type|sort|variety)s?"
_WORK = r"(?:book|cd|dvd|album|movie|film|game|record|magazine|song|website|program(?:me)?|channel|gift card)"
# The first that fits is the form. They are for a question's `grammar.core`.
_FORMS: dict[Form, Wordings] = {
    "count": Wordings(r"how many|^count"),
    "figure": Wordings(
        r"how (?:much|long|old|big|tall|far|wide|heavy|full|hot|warm|fast)|^when",
        rf"{_WHAT} (?:\w+ ){{0,3}}(?:numbers?|dates?|time|year|day|size|price|temperature|weight|score|scale)",
        rf"{_WHAT} (?:floor|level|bus|line|aisle|platform|setting)(?! (?:is|are) (?:made|covered))(?= (?:is|am|are))",
    ),
    "either": Wordings(
        rf"^(?!.*\b{_WHAT}\b).* or",
        r"^(?:which|where) .* or",
        rf"{_WHAT} (?:\w+ )?(?:is|are|has) (?:\w+ )?(?:closer|nearer|bigger|larger|longer|more|less)",
    ),
    "yes_no": Wordings(r"^(?:is|are|am|was|were|do|does|did|has|have|can|could|will|would|should|if|whether|any)"),
    "other": Wordings(
        r"^(?:why|how|where|whose|who(?! (?:makes|made|wrote|sings|is the (?:author|artist|maker))))",
        rf"{_WHAT} (?:\w+ ){{0,2}}(?:should|will|would|shall|can) (?:i|we)|going to",
        rf"{_WHAT} (?:one|way|side|direction|button|hand|option|key)|difference|wrong with|selected|highlighted",
        r"says?|written|reads?|captcha",  # it makes print up
    ),
    "colour": Wordings(r"colou?rs?|shade"),
    "look": Wordings(r"pattern|material|fabric|made (?:of|from|out of)|shape"),
    "activity": Wordings(r"doing|happening|activity"),
    "name": Wordings(
        r"brand|title|flavour|scent|name|called|author|artist|logo|company|team|model|^who",
        rf"{_WHAT} (?:{_KIND} of )?(?:\w+ )?{_WORK}",
    ),
    "thing": Wordings(_WHAT, r"^(?:identify|describe|tell me about)"),
}
_ASKS_A_KIND = Wordings(rf"{_KIND}|(?:what|which) \w+ (?:is|are) (?:this|that|these)|(?:is|s) in(?:side)? (?:this|the)")
_ASKS_WHAT_IT_IS = Wordings(r"what (?:(?:is|are) (?:this|that|these|it)|(?:this|that|these|it) (?:\w+ )?(?:is|are))")
_SUGGESTS = Wordings(r"^(?:is|are) (?:this|that|these|those) (?:an? \w+|\w+ (?:\w+ ){0,2}or)")
_NAMES_NO_THING = Wordings(
    r"^(?:(?:what|which|is|are|the|its|colours?|shade|of|this|that|these|those|it|they|one|here|now|please) ?)*$"
)
_FOLLOWS_UP = Wordings(r"^(?:and|also|so|then|what about|how about)")
_POINTS_BACK = Wordings(r"it|its|they|them|their")
_POINTS_HERE = Wordings(r"this|these|now|here|i|my|me")
_POINTS_AT_IT = Wordings(r"this|these|that|those")
_ABOUT_A_HAND = Wordings(r"hands?|holding|touching")
_ABOUT_THE_HELD_THING = Wordings(r"holding|touching|(?:in|with) my (?:left |right )?hands?")

_MORE_HUES = "beige tan cream gold maroon navy teal turquoise khaki olive burgundy violet lavender peach light dark"
_LOOKS = """stripes striped plaid checkered checked floral flowers polka dots dot solid plain camouflage wood wooden
    metal steel stainless plastic glass paper cardboard leather denim cotton wool rubber ceramic tile brick stone
    concrete marble granite porcelain clay foam fabric cloth silk lace fleece nylon canvas suede velvet wicker bamboo
    aluminium aluminum brass copper spots spotted paisley argyle zigzag circular rectangular
    round circle square rectangle triangle oval cylinder"""
HUES = known.COLOURS.union(words_of(_MORE_HUES))
LOOKS = HUES.union(words_of(_LOOKS))  # an answer made of these says nothing of who anyone is
_NUMBERS = words_of("one two three four five six seven eight nine ten eleven twelve")
# Names of the table that leave "what is this" open, since the wearer can feel that much.
PACKS = ("a container", "a label", "a book", "a magazine", "a disc", "a disc case")
# These answer nothing.
_EMPTY = words_of(
    """yes no maybe unknown unanswerable unsure blurry blurred unclear food object item thing stuff product text
    picture photo image left right hand"""
)

# The wording with which the model was trained to answer in a word or two.
BRIEFLY = "{}\nGive a very brief answer."
FOR_A_SERVER = (
    "A blind person took this photo, and asks: {}\n"
    "Answer in at most twelve words. If the photo does not show the answer, say only: unanswerable."
)
_DESCRIBE = "Describe this photo in one short sentence."


class Prompt(NamedTuple):
    """For one sentence of "tell me more"."""

    question: str
    opening: str  # the model's words go on from here
    spoken: str  # with a place for the things that it named


MORE = (
    Prompt(_DESCRIBE, "A", "Looks like {}."),
    Prompt("What else is in this photo?", "There is also", "Maybe also {}."),
    Prompt(_DESCRIBE, "In the background there is", "In the background, maybe {}."),
)


def form_of(question: str) -> Form:
    words = grammar.core(question)
    return next((form for form, wordings in _FORMS.items() if wordings.search(words)), "other")


def asks_for_a_kind(question: str) -> bool:
    """As "what kind of soup is this" and "what is in this can" do, which a can's own name does not answer."""
    form = form_of(question)
    return form == "name" or (form == "thing" and _ASKS_A_KIND.search(grammar.core(question)))


def asks_what_it_is(question: str) -> bool:
    return _ASKS_WHAT_IT_IS.search(grammar.core(question))


def suggests_a_name(question: str) -> bool:
    """As "is this shampoo or soap" does, which the thing's name or its label may settle."""
    words = grammar.core(question)
    has_a_name = any(part.name for part in names.parts_of(words.split()))
    return _SUGGESTS.search(words) and has_a_name and LOOKS.isdisjoint(words.split())


def names_a_thing(question: str) -> bool:
    """Whether a question of colour says what it is about, as "what colour is this" does not."""
    return not _NAMES_NO_THING.search(grammar.core(question))


def points_at_it(question: str) -> bool:
    """As "this shirt" does, which is then in the middle of the view."""
    return _POINTS_AT_IT.search(grammar.plain(question))


def mentions_a_colour(question: str) -> bool:
    return _FORMS["colour"].search(grammar.plain(question)) or not known.COLOURS.isdisjoint(words_of(question))


def is_about_a_hand(question: str) -> bool:
    return _ABOUT_A_HAND.search(grammar.plain(question))


def is_about_the_held_thing(question: str) -> bool:
    """What the wearer is doing with it shows only in the whole view."""
    return _ABOUT_THE_HELD_THING.search(grammar.plain(question)) and form_of(question) != "activity"


def is_follow_up(question: str) -> bool:
    """As "and what colour is it?" is. A bare "what is it?" is as often about something new."""
    words = " ".join(words_of(question))
    return _FOLLOWS_UP.search(words) and _POINTS_BACK.search(words) and not _POINTS_HERE.search(words)


def as_asked(question: str) -> str:
    """Without greetings and lead-ins, and in the spelling that the model was trained on."""
    words = re.sub(r"\b(col|flav)our", r"\1or", grammar.core(question))
    words = re.sub(r"\bi\b", "I", words)
    return f"{words[:1].upper()}{words[1:]}?"


def in_our_spelling(answer: str) -> list[str]:
    return ["grey" if word == "gray" else word for word in words_of(answer)]


def answer_words(answer: str) -> list[str]:
    """Those that claim something."""
    return [word for word in in_our_spelling(answer) if word not in known.FUNCTION_WORDS]


def without_doubt(answer: str) -> str:
    return " ".join(word for word in words_of(answer) if word != "maybe")


def says_nothing(answer: str, already: str) -> bool:
    """Beyond the words of `already`: "soup" does not tell what kind of soup."""
    said = set(map(_stem, (*answer_words(already), *_EMPTY)))
    return all(_stem(word) in said for word in answer_words(answer))


def _stem(word: str) -> str:
    return word.removesuffix("s").replace("yoghurt", "yogurt")


def about(question: str, thing: str) -> str:
    """With "it" spelt out, since the model remembers nothing."""
    noun = " ".join(answer_words(thing))
    return re.sub(r"\b(?:it|they|them)\b", f"the {noun}", question, count=1, flags=re.IGNORECASE) if noun else question


def ends_a_noun(following: str) -> bool:
    """Whether a name before this word is a thing of its own, as "coffee" is not in "coffee grinder"."""
    return not following or following in known.LINKS | known.NEVER_SAID or following.endswith("ing")


def joins_adjectives(word: str) -> bool:
    return word == "and"


def noun_phrase(adjectives: list[str], noun: list[str], name: str) -> str:
    """`name` is the table's, which shows whether the thing takes an article."""
    is_countable = name.split()[0] in known.INDEFINITE or is_plural(name)
    is_one = is_countable and not is_plural(noun[-1]) and noun[-1] not in known.UNCOUNTABLE
    described = [*" and ".join(adjectives).split(), *noun]
    return spell(["a", *described] if is_one else described)


def ask_colour(noun: str) -> str:
    return f"What colour {'are' if is_plural(noun) else 'is'} the {noun}?"


def looks_coloured(noun: str, answer: str) -> str:
    colours = [word for word in in_our_spelling(answer) if word in HUES or joins_adjectives(word)]
    return f"The {noun} {'look' if is_plural(noun) else 'looks'} {' '.join(colours)}."


def yes_or_no(answer: str) -> bool | None:
    return {"yes": True, "no": False}.get(next(iter(words_of(answer)), ""))


def count_in(answer: str) -> int | None:
    """None unless it holds exactly one number."""
    numbers = [
        int(word) if word.isdecimal() else _NUMBERS.index(word) + 1
        for word in words_of(answer)
        if (word.isdecimal() and len(word) < 3) or word in _NUMBERS
    ]
    return numbers[0] if len(numbers) == 1 else None
