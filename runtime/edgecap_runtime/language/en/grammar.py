"""What can be told from a request's words alone: its courtesies, its target, and whether it is about safety."""

import re

from edgecap_runtime.intent import Action


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_SPELLINGS = {
    r"\bcan'?t\b|\bcannot\b": "can not",
    r"\bwon't\b": "will not",
    r"n't\b|(?<=\bdo)nt\b": " not",
    r"\blet's\b": "let us",
    r"\b(what|where|who|it|that|there|here|how|colou?r)'s\b|\b(what|where)s\b": r"\1\2 is",
    r"'m\b": " am",
    r"'re\b": " are",
    r"'ve\b": " have",
    r"'ll\b": " will",
    r"'d\b": " would",
    r"\bcolor": "colour",
    r"(?<=\w\w\w)iz(?=e|ing)": "is",
    r"\bgray\b": "grey",
    r"\banymore\b": "any more",
    r"\bok\b": "okay",
}
_COURTESY = re.compile(
    r"^(?:(?:hey|hi|hello|okay|oh|um|uh|er|so|well|and|now|right|alright|sorry|excuse me|edge ?cap|please|kindly|just"
    r"|do me a favour"
    r"|(?:can|could|would|will) you(?: mind| possibly)?|i (?:want|need|would like) you to) )+"
    r"|(?: (?:please|thanks|thank you|for me|(?:will|would|can|could) you|edge ?cap))+$"
)
_SAFETY = re.compile(
    r"\b(?:(?<!the )safe(?:ly)?|unsafe|danger\w*|hazards?(?! label| symbol)|obstacles?|traffic|signals?"
    r"|cross(?:ing|walk)?(?! bun)"
    r"|(?:green|red) (?:man|light)|across the (?:road|street)|(?:in|blocking) (?:my|the) (?:way|path)"
    r"|clear (?:way|path|to)|(?:way|path|road|street|it|coast)(?: ahead)?(?: is)? clear"
    r"|(?:cars?|vehicles?|bikes?) (?:are |is )?coming)\b"
)
_A_CROSSING = _pattern(r"(?:an?|the) (?:zebra |pedestrian )?cross(?:ing|walk)")
_UNSEEN = re.compile(r"\bbehind (?:me|us)\b|^(?:is|are) (?!.* (?:side|written) ).* (?:on|off|locked|hot)$")
_SECOND_THOUGHT = re.compile(r"\bfor now\b|\b(?:wait|actually|instead|on second thought\w*)\b|\b(?:no|do not)$")
_REMARK = re.compile(
    r"^(?:he|she|they|his|her|their)\b"
    r"|\b(?:yesterday|tomorrow|(?:last|next) (?:night|week|weekend|month|year)|years ago)\b"
)
_STATEMENT = re.compile(
    r"(?!.*\byour?\b)(?:the|an?|my|our|i|we|it|that|there|people"
    r"|(?:every|some|no)(?:one|body)|let (?:us|me(?! know)))\b"
)
_CUES: dict[Action, str] = {
    "remember": r"remember|memoris\w+|learn|teach\w*|save|store|record|register|tag|label|mark|note|keep|add"
    r"|call(?:ed)?|name|know|recognise|memory|from now on|down as",
    "forget": r"forget|delete|remove|erase|unlearn|unsave|discard|scrap|rid of|off|out of|throw away|not keep"
    r"|(?:drop|wipe|clear)(?= .*\b(?:from|memory|list|entry|name|saved))"
    r"|(?:stop|(?<!i do )(?<!can )not|not(?= need)|no need|longer) (?:\w+ ){0,4}(?:remember|recognis|know)\w*",
}
_BEFORE_NO_ORDER = (
    r"(?:^(?:how|why|who|when)\b.*|not|never|i|we|he|she|they|always|often|(?:did|do|have) you"
    r"|i (?:will|might|may|would))(?: ever| to)?"
)
_REMINDER = r"(?:remember|forget) (?:to|when|where|how|the (?:time|day))"

# Where a target starts.
_DETERMINER = r"(?:my|our|his|her|their|the|an?|some|any)"
# Each of these has an article or a noun that is not the target.
_IDIOM = _pattern(
    r"\b(?:(?:search|scan|check|a?round|through|in) (?:the|this|my) \w+(?= for (?!me))|a (?:quick |good )?look(?:out)?"
    r"|a (?:hand|shout|nudge|favou?r|search|minute|second|moment)"
    r"(?= (?:with|find\w*|look\w*|and|to|when|if|for)\b|[,.])"
    r"|(?:an|your) eyes?|the (?:lookout|hunt|trail)|(?:the|my) way(?= to)|the life of me|some help|the (?:hell|heck)"
    r"|(?:an?y?|the faintest) (?:idea|clue|chance)|(?:on|in) (?:earth|the world)|(?:near|clos)est"
    r"|(?:the|any) (?:location|position|direction|whereabouts|sign|sight|memory|name) (?=of)"
    r"|the (?:one|thing|item|object) (?:called|named|(?:that )?I (?:called|named|saved as))"
    r"|the (?:entry|name|label) for|the name)\b ?"
)
_BEFORE_BARE_TARGET = (
    r"(?:find(?:ing)?|for|locate|spot|see|seen|where(?:'?s| is| are)|lost|towards?"
    r"|forget|about|delete|remove|erase|unlearn|remember(?:ing)?|learn)"
)
_NO_TARGET = (
    r"(?:it|its|this|that|these|those|them|they|me|you|your|him|us|i|we|out|about|all|if|whether|where|what|when|how|to"
    r"|for|of|in|as|is|one|now|here|there|please|later|(?:any|some|every|no)(?:thing|one|body|where))"
)
_TARGET = _pattern(
    rf"\b(?={_DETERMINER} )|\b{_BEFORE_BARE_TARGET},? (?!(?:{_NO_TARGET}|{_BEFORE_BARE_TARGET})\b(?!-))(?=\S)"
)
# A name to remember follows the first of these that the sentence has.
_NAMING = [
    _pattern(r"\b(?:the name(?: of)?|name is|called|named|as(?: being)?|under(?! the name))[,:]? "),
    _pattern(r"\b(?:call|name|label|tag) (?:this|it|that|these|them)(?: one| thing| object| item)?[,:]? (?!it'?s|is )"),
    _pattern(r"(?:\b(?:it|that|here|they)'(?:s|re)|\b(?:is|are))[,:]? (?!what|how)"),
    _TARGET,
]

# Where it ends. A name may hold more than a thing to find does, as "my pills in the blue box" can.
_END = (
    r"(?<!\bDr)(?<!\bMr)(?<!\bMrs)(?<!\bSt)(?!\. \d)[,.;:?!]+(?:\s|$)"
    r"|\s(?:please|thanks|thank you|okay|for (?:me|us|now|later|good|next time|(?:the )?future)|from now"
    r"|in (?:the )?future|next time|now|any ?more|again|so|because|looks? like|(?:will|would|can|could) you"
    r"|(?:and |then )?(?:remember|save|learn|forget|delete) (?:it|that|this|them)"
    r"|(?:from|off|out of|to|into|[io]n) (?:your|memory|(?:the|my) (?:\w+ )?(?:list|things|items|objects|memory)))"
    r"\b(?!-)"
)
_NAME_END = _pattern(_END)
_TARGET_END = _pattern(
    rf"{_END}|'s (?:on|in|here|there|a?round|near\w*|gone|got)\b"
    r"|\s(?:is|are|was|were|has|have|had|(?:might|could|may|would|can) be|went|go|gone|got|seems?|appears?|comes?"
    r"|(?:end|ended|wind|wound) up|down|up|off|(?<!way )out|on$|on(?=\?)|be|been|get|left|kept|stands?|sitting|standing"
    r"|(?:shows|turns) up|disappeared|vanished|lying|located|hiding|visible|if|when|where|that|which|I|you|but"
    r"|and (?:tell|let|I|say|can)|(?:a \w+|\w+ \w+s) ago|earlier|today|right now|this (?:morning|time)"
    r"|anywhere|somewhere|around|about|near|nearby|close by|next to|here|there|ahead|at"
    r"|(?:in|on|under|by|from) (?:the|this|my|here|front|view|sight)|on a (?:table|desk|shelf))\b(?![-'])"
)


def plain(text: str) -> str:
    """In lower case and one spelling, with no punctuation, contractions or courtesies."""
    text = text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    for spelling, standard in _SPELLINGS.items():
        text = re.sub(spelling, standard, text)
    return _COURTESY.sub("", " ".join(re.findall(r"\w+(?:'\w+)?", text)))


def gist(target: str) -> str:
    """Equal for two ways to write one target, such as "my pill-boxes" and "the pillboxes"."""
    return re.sub(rf"^{_DETERMINER} |\W", "", target.lower()).removesuffix("s")


def mentions_safety(text: str, sought: str = "") -> bool:
    """A crossing may be `sought`, since that says nothing of whether to cross."""
    words = plain(text)
    return bool(_SAFETY.search(_A_CROSSING.sub("", words) if _A_CROSSING.fullmatch(sought) else words))


def asks_the_unseen(text: str) -> bool:
    """An answer about what is ahead would be taken for one about what is behind, or about whether a thing is on."""
    return bool(_UNSEEN.search(plain(text)))


def later_clauses(text: str) -> list[str]:
    return re.split(r"[,.;:!] | and (?:then )?| then ", text)[1:]


def is_remark(text: str) -> bool:
    """A statement about other people or other times asks nothing of a camera."""
    return "?" not in text and bool(_REMARK.search(plain(text)))


def is_statement(text: str) -> bool:
    """It may still be a request, as "my keys are missing" is."""
    return "?" not in text and bool(_STATEMENT.match(plain(text)))


def is_order(action: Action, text: str) -> bool:
    """Whether it says outright to remember or to forget. "Don't forget my mug" is close in meaning, and does not."""
    cue, words = _CUES[action], plain(text)
    is_none = re.search(rf"\b(?:{_BEFORE_NO_ORDER} (?:{cue})|{_REMINDER})\b", words)
    is_withdrawn = action == "forget" and _SECOND_THOUGHT.search(words.removeprefix("actually "))
    return bool(re.search(rf"\b(?:{cue})\b", words)) and not is_none and not is_withdrawn


def target_of(action: Action, text: str) -> str:
    """What to find, remember or forget, in the user's own capitals. It is empty if the sentence names nothing."""
    text = " ".join(re.sub('["\u201c\u201d]', " ", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())
    if action == "remember":
        start = next(filter(None, (pattern.search(text) for pattern in _NAMING)), None)
    else:
        start = _TARGET.search(text := _IDIOM.sub("", text)) or re.match(r"(?=\w+, where)", text)
    if not start:
        return ""
    rest = _pattern(r"^(?:some|any) ").sub("", text[start.end() :])
    determiner = _pattern(rf"(?:{_DETERMINER}\b(?![-'.]) ?)?").match(rest)
    assert determiner
    noun = (_TARGET_END if action == "find" else _NAME_END).split(rest[determiner.end() :])[0].strip(" '")
    is_named = any(map(str.isalnum, noun)) and not _pattern(_NO_TARGET).fullmatch(noun)
    return determiner[0].lower() + noun if is_named else ""
