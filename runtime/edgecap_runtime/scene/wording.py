"""Rewrites a caption's words: no guessed gender, and no claim that someone might cross a road on."""

import re

from edgecap_runtime.model.vocabulary import DANGLING_WORDS, indefinite_article

_NEUTRAL = {
    "person": "man woman lady guy gentleman male female dude gal bride groom husband wife",
    "people": "men women ladies guys gentlemen males females",
    "person's": "mans womans ladys mens womens",
    "young person": "boy girl",
    "young people": "boys girls",
    "parent": "mother father mom dad",
    "child": "son daughter",
    "children": "sons daughters",
    "sibling": "brother sister",
    "siblings": "brothers sisters",
    "older person": "grandma grandpa grandmother grandfather",
    "person in a suit": "businessman businesswoman",
    "people in suits": "businessmen",
    "police officer": "policeman policewoman",
    "police officers": "policemen",
    "firefighter": "fireman",
    "firefighters": "firemen",
    "angler": "fisherman",
    "waiter": "waitress",
    "they": "he she",
    "they're": "hes shes",
    "their": "his her",
    "them": "him",
    "theirs": "hers",
    "themselves": "himself herself",
}
_NEUTRAL_OF = {word: neutral for neutral, words in _NEUTRAL.items() for word in words.split()}
_THEY = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go", "flies": "fly", "tries": "try"}
_FUNCTION = "|".join(sorted(DANGLING_WORDS | {"up", "down", "out", "off"}))
_ENDS_PHRASE = rf"(?= (?:{_FUNCTION}|\w+ing)\b|$)"
_ONE = r"(?:(?:young|little|small|older|old) )?(?:person|child)"
_GENDER_BEFORE = [
    (rf"\b(?:male and female|female and male|males?|females?)\b(?!{_ENDS_PHRASE}| \w+s (?:{_FUNCTION})\b) ", ""),
    (r"\b(little|small|baby|toddler) (?:boy|girl)\b", "child"),
    (r"\b(little|small) (?:boys|girls)\b", "children"),
    (r"\b(?:young|teenage) (boys?|girls?)\b", r"\1"),
    (rf"\bher(?= (?:{_FUNCTION})\b|$)", "them"),
    (r"\b(?:mother|father) (?=elephant|giraffe|zebra|bear|sheep|cow|horse|duck|cat|dog|bird)", "adult "),
]
_GENDER_AFTER = [
    (r"\ba (young person|person|child) and (?:a )?\1\b", "two people"),
    (rf"\b(?:an? )?{_ONE} and (?:a )?person\b(?!')", "two people"),
    (r"\b(?:\w+ )?(?:people|person) and (?:two|three|four|some|several) people\b", "several people"),
    (r"\b(?:two|three|four) people and (?:a|one) person\b", "several people"),
    (r"\b(young people|people) and \1\b", r"\1"),
]

_SIGNAL = re.compile(
    r"\b(?:lights?|signals?|stoplights?|streetlights?|crosswalk|crossing"
    r"|(?:red|green) (?:man|person|figure|arrow|hand))\b"
)
_SIGNAL_STATES = "red|green|yellow|amber|orange|(?:go|walk)(?= sign| light|$)"
_WAY = re.compile(
    r"\b(?:streets?|roads?|roadway|highway|lanes?|paths?|pathway|way|walkway|sidewalks?|pavement|crossing|crosswalk"
    r"|intersection|junction|tracks?|platform|hallway|corridor|stairs|steps|bridge|trail|aisle|traffic|ahead)\b"
)
_ALL_CLEAR = "clear|empty|deserted|vacant|quiet|free|open|unobstructed|no|without|nobody|nothing"


def without_gender(caption: str) -> str:
    text = _rewrite(caption, _GENDER_BEFORE)
    words = [_NEUTRAL_OF.get(word, word) for word in text.split()]
    for index, (before, word) in enumerate(zip(text.split(), words[1:], strict=False), start=1):
        if before in ("he", "she"):
            words[index] = _THEY.get(word) or re.sub(r"(?<=ch|sh|ss)es$|(?<!s)s$", "", word)
    rewritten = _rewrite(" ".join(words), _GENDER_AFTER)
    return caption if rewritten == caption else _mend_articles(rewritten)


def without_safety_claims(caption: str) -> str:
    """Beside a signal, every colour goes, since "a red bus at a light" is one slip from being misheard."""
    text = _without(caption, "safe|safely")
    if _SIGNAL.search(text):
        text = _without(text, _SIGNAL_STATES)
    if _WAY.search(text):
        text = _without(text, _ALL_CLEAR)
    return caption if text == caption else _mend_articles(text)


def _without(text: str, banned: str) -> str:
    """Where such a word qualifies a noun it is dropped. Anywhere else it is the claim, and the sentence ends there."""
    while found := re.search(rf"(?:\b\w+ and )?\b(?:{banned})\b(?: and \w+)?", text):
        before, after = text[: found.start()].split(), text[found.end() :].split()
        is_claim = re.search(r"\b(?:no|without|nobody|nothing)\b", found[0]) or not after or after[0] in DANGLING_WORDS
        if is_claim or before[-1:] in (["is"], ["are"]):
            while before and (before[-1] in DANGLING_WORDS or re.fullmatch(_LEADS_TO_CLAIM, before[-1])):
                before.pop()
            after = []
        elif " and " in found[0] and not re.match(rf"(?:{banned})\b|(?:black|white|blue)\b", found[0]):
            before += found[0].split()[:2]  # "a bus and red light": the first was no colour
        text = " ".join(before + after)
    return text


_LEADS_TO_CLAIM = r"show\w*|turn\w*|say\w*|flash\w*|glow\w*|chang\w*|display\w*|signal(?:l?ing)|lit|looks?|set|it|its"


def _rewrite(text: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def _mend_articles(text: str) -> str:
    return re.sub(r"\ban? (?=(\w+))", lambda found: f"{indefinite_article(found[1])} ", text)
