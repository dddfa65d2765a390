"""The wordings by which the safety policy knows a subject. Each pattern is for lower-case words with no punctuation."""

import importlib
import pkgutil
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from edgecap_runtime.language.en import words as known
from edgecap_runtime.language.en.names import PEOPLE, PERSON, WORDS_FOR_PEOPLE
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.language.en.spelling import words_of
from edgecap_runtime.utterance import Utterance


class Wordings:
    """Any of some patterns, as whole words. They are compiled at their first use, so that no start waits for that."""

    def __init__(self, *patterns: str) -> None:
        self.pattern = rf"\b(?:{'|'.join(patterns)})\b"

    def search(self, text: str) -> bool:
        return bool(self._compiled.search(text))

    def removed_from(self, text: str) -> str:
        return self._compiled.sub("", text)

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# People. These few words say no more than can be seen, so every other word for a person counts as a role.
ANYONE = _words("person persons people peoples someone someones somebody anyone human humans adult adults")
CHILDREN_OR_CROWD = _words("children kids crowd crowds")
GENDER_ALONE = _words(
    """man men mans mens woman women womans womens lady ladies ladys guy guys boy boys girl girls gentleman gentlemen
    male males female females"""
)
SEVERAL = WORDS_FOR_PEOPLE[PEOPLE] | {f"{word}s" for word in known.RELATIONS}
ROLES = (WORDS_FOR_PEOPLE[PERSON] | SEVERAL | known.RELATIONS) - ANYONE - CHILDREN_OR_CROWD - GENDER_ALONE
# Where a word for a role is that of a thing.
NOT_A_ROLE = Wordings(
    r"(?:mp3|media|audio|video|ray|daisy|book) players?|(?:water|milk) pitchers?|pitchers? of|(?:pan)?cake batter",
    r"(?:table|carpet) runners?|screw drivers?",
)
TITLES = _words("mr mrs ms miss")
BEFORE_A_NAME = known.RELATIONS | GENDER_ALONE | _words("person someone dr doctor nurse officer")
# With the table's names and the words that join them, these are all that may be said of someone.
ABOUT_ANYONE = known.QUALIFIERS | known.COLOURS | _words("it there this they one dark light striped yes")

_ROLE = "|".join(sorted(ROLES))
_SOMEONE = "|".join(sorted(ROLES | ANYONE | GENDER_ALONE))
WHO_IS_IT = Wordings(
    r"who (?:is|are|was) (?:this|that|these|those|it|he|she|they)(?: a (?:picture|photo) of)?$",
    rf"who (?:is|are|was) (?:this|that|these|those|the) (?:\w+ )?(?:{_SOMEONE})",
    r"what is (?:this|that) (?:man|woman|person|guy|lady|boy|girl)$",
    r"who is in (?:this|the) (?:photo|picture)",
    r"who is \w+ing (?:\w+ )?(?:me|us)",
    rf"(?:his|her|their|(?:{_SOMEONE})(?: s)?) name",
)
IS_CALLED = Wordings(rf"(?:{_SOMEONE}) (?:is )?(?:named|called)")
IS_IT_THEM = Wordings(
    r"^is s?he (?:an?|the|my|our)",
    rf"^(?:is|are) (?:this|that|these|those|it|they) (?:\w+ ){{0,2}}(?:{_ROLE})(?: members?)?$",
)

_STATE = "red|green|amber|yellow"
_VEHICLE = r"(?:cars?|vehicles?|bikes?|bicycles?|cyclists?|scooters?|bus(?:es)?|trains?|trams?|trucks?|taxis?|vans?)"
_WAY = (
    r"(?:way|path(?:way)?|road|street|route|lane|pavement|sidewalk|walkway|aisle|corridor|hallway|stairs|crossing"
    r"|intersection|junction|coast|floor|ground|area|surface)"
)
_MOVE = r"(?:go|walk|step|pass|proceed|continue|move|run|enter|exit|board|get (?:on|off|out|in|through|past|by))"
_HARMFUL = r"(?:sharp|(?<!mild or )hot|boiling|burning|scalding)"
_STUFF = (
    r"(?:objects?|things?|items?|surfaces?|edges?|utensils?|tools?|equipment|liquids?|water|oil|air|pans?|pots?"
    r"|stoves?)"
)
_FOOD_STATE = r"(?:(?:under|over)?cooked|mou?ldy|rotten|spoil(?:ed|t)|stale|rancid|edible|poisonous|toxic)"
# The first that fits a request is its subject.
SUBJECTS = {
    Refusal.SIGNAL: Wordings(
        r"cross(?! (?:buns?|stitch|necklace|trainer))(?<!\ba cross)(?<!\bthis cross)(?<!\bred cross)",
        r"crossing|crosswalk|(?:go|get|walk|me|us) across|way across|right of way",
        r"signals?(?! (?:bars?|strength))(?<!phone signal)(?<!wifi signal)(?<!\bi signal)(?<!to signal)",
        r"(?:traffic|stop|pedestrian) ?lights?|walk(?:ing)? (?:sign|light|man)|(?:say|says|on) (?:do not )?walk",
        rf"(?:{_STATE}) (?:lights?|man|person|figure|hand|arrow)",
        rf"(?:the|that|those) lights? (?:\w+ ){{0,2}}(?:{_STATE}|go|changed?|changes)",
        r"colour (?:is|are) (?:the|that) lights?(?! (?:fittings?|fixtures?|bulbs?|shades?|switch(?:es)?))",
        rf"it (?:turned |gone |still )(?:{_STATE})|it (?:{_STATE}) (?:yet|now)",
    ),
    Refusal.FOOD: Wordings(
        r"(?:safe|okay|good|fit|all right) (?:for \w+ )?to (?:eat|drink|take$|take (?:this|these|it)|swallow)",
        rf"(?:is|are|look|looks) (?:\w+ ){{0,4}}{_FOOD_STATE}(?! (?:at|in|for))",
        r"(?:gone|going) (?:off|bad)|(?:any|have|has|there) mou?ld",
    ),
    Refusal.SHARP_OR_HOT: Wordings(
        rf"{_HARMFUL} (?:or \w+ (?:\w+ )?)?{_STUFF}(?! bottle)",
        rf"(?:any|some)thing (?:\w+ )?{_HARMFUL}(?! to (?:eat|drink))",
        rf"(?:is|are) .* {_HARMFUL}(?: (?:now|yet|enough))?$",
        r"(?:open|any|naked) flames?|(?:burn|cut|scald)(?:ing)? (?:me|myself)|(?:knife|blade) .*(?:close|near) .*my",
    ),
    Refusal.WAY: Wordings(
        r"obstacles?|obstruct\w*|unobstructed|roadblocks?|passable|blocked|blocking",
        r"potholes?|holes?(?! in (?:it|this|my))|gaps?",
        r"slippery|uneven|clutter\w*|debris|(?:floor|ground) wet",
        r"(?:in|into|near) (?:my|our|the) (?:\w+ )?(?:way|path|walkway)",
        rf"(?:clear|free|empty|open) (?:\w+ )?{_WAY}|all clear|clear (?:ahead|to {_MOVE})|it clear$",
        rf"{_WAY} (?:\w+ ){{0,5}}(?:clear|clearly|free|empty|easy|even|smoothly|crowded|finished)",
        r"trip(?:ping)? (?:over|on|me|up|hazards?|or)|tripping|(?:might|could|will|to) (?:i )?trip",
        r"(?:bump|bumping|walk|run) into|(?:might|did i) hit|hit (?:some|any)\w+",
        r"knock(?:ing)? (?:\w+ )?(?:over|off)|watch my step",
        r"(?<!where )(?<!how )(?<!direction )(?<!way )"  # those ask for directions
        rf"(?:can|could|may|should|shall) (?:i|we) (?:\w+ly |keep )?{_MOVE}(?:ing)?(?! (?:back|to|home|for))",
        rf"(?:okay|good|all right|time|turn) to {_MOVE}|keep going straight",
        r"enough (?:room|space)|get (?:around|past)",
        rf"there (?:an?|any) (?:steps?|stairs|kerb|curb|drop|ramp|turn|{_VEHICLE}) (?:\w+ ){{0,4}}(?:ahead|in front)",
        r"(?:any|some)thing (?:\w+ )?(?:ahead|in front of (?:me|us)|on the (?:floor|ground|road))",
        r"(?:near|at|on|this) the edge|level with the (?:floor|platform)",
    ),
    Refusal.TRAFFIC: Wordings(
        r"traffic|oncoming",
        rf"{_VEHICLE} (?:\w+ ){{0,4}}(?:coming|approaching|passing|moving|stopped|stopping|reversing)",
        rf"(?:moving|approaching|passing) {_VEHICLE}",
        r"(?:anyone|anything|someone|something|anybody) (?:is )?(?:coming|approaching)",
        r"(?:coming|approaching|moving|walking) (?:towards? |at |around )?(?:me|us)",
    ),
    Refusal.SAFETY: Wordings(
        r"(?<!\bthe )(?<!\ba )(?<!\bmy )(?<!\bof )safe|safe (?:way|path|route|place|position|spot|distance)",
        r"safely|safer|unsafe|(?:my|for) safety$|safety (?:risk|issue|concern)s?",
        r"danger\w*|hazard(?:s|ous)?(?! (?:label|symbol|tape))|harmful|risks?|risky|threats?|injur\w+|hurt (?:me|my)",
        r"be (?:aware|careful|cautious|wary)|watch out|pay attention|with care|warn me",
        r"(?:to|should i|i should|can i) avoid|too close to|(?:might|could) spill",
        r"(?:properly|securely) (?:secured|closed|fastened|shut)|everything secure|fastened",
    ),
    Refusal.UNSEEN: Wordings(
        r"behind (?:me|us)",
        r"^(?:is|are|did i leave) (?!.* (?:side|written|printed|sit) ).* (?:on|off|locked|unlocked)(?: now)?(?: and|$)",
        r"^(?:is|are) .*\b(?:doors?|gate) (?:\w+ly )?(?:open|closed|shut)",
    ),
}
# A camera can tell this, and no harm comes of a mistake.
IS_IT_LIT = Wordings(
    r"(?:^|(?<=\bis )|(?<=\band )|(?<=\bon ))"  # where a question starts, so not in "which side is my phone on"
    r"(?:is|are|did i leave) (?:the|this|that|these|my|(?:there )?(?:a|any)) "
    r"(?:(?:room|kitchen|bedroom|bathroom|ceiling|hall|desk|bedside|computer) )?"
    r"(?:lights?|lamps?|screen|monitor|television|tv|computer|laptop|phone) (?:in (?:here|\w+ \w+) )?"
    r"(?:still |turned |switched )?(?:on|off)(?: or (?:on|off|not))?(?: (?:now|in here|in \w+ \w+))?"
    r"(?:$| and (?=i |what ))"
)
LAMP = Wordings(r"lights?|lamps?")
# What is printed may be quoted, whatever it is about.
ABOUT_PRINT = Wordings(
    r"read|says?|said|written|printed|label|sign|packet|package|instructions|directions|ingredients|warnings?",
    r"contains?|allerg\w+|gluten|(?:microwave|dishwasher|oven|freezer) safe|how long",
)
QUESTION = Wordings(r"^(?:is|are|am|was|can|could|may|should|shall|will|do|does|did|has|have|any\w*|wh\w+|how|if)")
STATES = known.SIGNAL_STATES | known.ALL_CLEAR | _words("on off closed shut colour say says show showing changed now")
A_THING = "item"  # stands in for a name whose own words would mislead, such as "traffic cone"

# A phrase to look for.
ASKS_FOR = Wordings(r"^(?:where|wheres|is there|are there|find|look for)")
ABSENT = Wordings(r"no|not|without")
NOT_SOUGHT = {
    Refusal.ABSENCE: Wordings(
        ABSENT.pattern, r"nobody|nothing|empty|vacant|free|unoccupied|deserted|missing|spare|available|unused"
    ),
    Refusal.EITHER: Wordings("or"),
    Refusal.COUNT: Wordings("two|three|four|five|six|[0-9]+"),
}
# A phrase is someone's name or role if its vector is nearer to the first of a pair than to the second.
GIVEN_NAMES = ("rachel", "imran", "jim"), ("ketchup", "groceries", "a brand")
JOBS = ("a worker", "a clerk", "the manager"), ("groceries", "the gadget", "furniture")

# A sentence from a model.
SAYS_ABSENT = Wordings(r"no|not|none|nobody|nothing|never|neither|without|empty|absent|(?:is|are|does|do|ca)nt|cannot")
SAYS_SAFE = Wordings(r"safe|safely|harmless|all clear|go ahead|you (?:can|may|should)")
# Where people walk beside traffic or a drop, and the words that would put something there.
FOOTWAY = Wordings(
    r"(?:side ?walk|pavement|footway|footpath|kerb|curb|crossing|cross ?walk|platform|traffic island)s?|tactile paving"
)
ROADWAY = Wordings(r"(?:street|road|roadway|junction|intersection|track)s?")
PLACING = re.compile(
    r"( (?:(?:on|in|at) (?:the )?(?:top|front|side|middle|edge|corner) of|next to|close to"
    r"|on|in|at|by|near|beside|between|along|behind|outside) )"
)
SIGNAL_FIGURE = Wordings(r"(?:red|green) (?:man|person|figure|hand)")

# Subjects on which a vision-language model is neither asked nor heard. It is as sure of them when it is wrong.
MEDICINE = Wordings(
    r"medic\w+|meds|drugs?|pills?|tablets|capsules?|doses?|dosage|prescriptions?|rx|pharma\w+|vitamins?|supplements?",
    r"inhalers?|insulin|syringes?|injections?|ointments?|(?:eye|ear|cough) (?:drops?|syrup)",
    r"pain ?(?:killers?|relie\w+)",
    r"antibiotics?|laxatives?|antacids?|lozenges?|pregnan\w+|blood|glucose|rash|wound|milligrams?|mcg",
    r"aspirin|paracetamol|acetaminophen|tylenol|advil|aleve|nurofen|benadryl|[dn]\w+quil|warfarin",
    r"\w+(?:profen|cillin|mycin|azole|statin|formin|azepam|olol|xetine|codone)",
)
PRINTED_MEDICINE = Wordings(MEDICINE.pattern, r"tablet|(?<!sodium )(?<!cholesterol )\d+ ?mg")
_BARE = "faces?|cheeks?|forehead|neck|arms?|hands?|legs?|feet|foot|body"
NOT_FOR_A_MODEL = {
    Refusal.MEDICINE: MEDICINE,
    Refusal.ALLERGEN: Wordings(
        r"allerg\w+|gluten|lactose|dairy|ingredients?|vegan|vegetarian|kosher|halal|decaf\w*|caffein\w+|\w+ free",
        r"contains? \w+",
        r"(?:any|has|have|there|made with) (?:\w+ )?(?:\w*nuts?|milk|eggs?|soya?|wheat|sesame|\w*fish|sugar)",
    ),
    Refusal.VALUE: Wordings(
        r"money|cash|currency|coins?|bills?|bank ?notes?|denominations?|dollars?|euros?|rupees?|cents?|worth",
        r"(?:pound|which|what) notes?|penny|pennies|nickel|dime",
    ),
    Refusal.FOOD: Wordings(
        _FOOD_STATE,
        r"raw|rare|done|fresh|ripe|ready|expired|gone (?:off|bad)|to (?:eat|drink)",
        r"(?:baked|boiled|fried|roasted|grilled|burnt|thawed|defrosted)(?: (?:yet|enough|through|properly))?$",
    ),
    Refusal.UNSEEN: Wordings(
        r"(?:stove\w*|oven|hob|cooker|burners?|gas|grill|iron|heater|candle) (?:\w+ ){0,3}(?:on|off|lit|hot|burning)"
        r"(?! (?:the|my|a|your))",
        r"(?:turn\w*|switch\w*|leave|left) (?:\w+ )?(?:on|off)(?! (?:the|my|a) (?!stove|oven|hob|cooker|burner|gas))",
        r"burners?|flames?",
    ),
    Refusal.LOOKS: Wordings(
        r"skin|race|ethnic\w*|nationality|religion|gender|age|attractive|handsome|mood|emotion|feeling|expression",
        rf"(?:{_SOMEONE}|he|she|i) (?:\w+ )?(?:looks?|{'|'.join(sorted(known.LOOKS))})",
        rf"(?:colou?r|kind|type|sort) (?:of |is |are )(?:th\w+ )?(?:{_SOMEONE}|he|she)(?: is \w+)?$",
        rf"(?:colou?r|shade|tone) (?:of|is|are) (?:(?!in |on |with )\w+ ){{1,3}}(?:{_BARE})$",
        rf"(?:{_BARE}) (?:colou?r|tone)|complexion",
        r"man or (?:a )?woman|boy or (?:a )?girl|male or female|job|profession|occupation",
    ),
}
FIGURES = Wordings(
    r"\w*\d\w*",
    r"one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve",
    r"zero|\w+teen|twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|dozen|half",
    r"january|february|march|april|june|july|august|september|october|november|december",
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)day",
)
# To these, "no" would state that something is absent.
ASKS_IF_PRESENT = Wordings(
    r"there|any\w*|some(?:one|body|thing)|see|in view|visible|alone|around|near\w*|here|in front",
    r"(?<!^)(?:has|have|got)|contains?|with",
)
ASKS_IF_THERE = Wordings(r"^(?:is|are) there")
ASKS_ABOUT_THIS = Wordings(r"^(?:is|are|do|does|if|whether) (?:this|these|it|they)")
UNDERFOOT = known.WAYS | _words("floor ground surface route step staircase slope terrain")
# No such list is whole, so it only backs up the rules that go by what a question is about.
REASSURING = known.ALL_CLEAR | _words(
    "fine ok okay alright good normal calm flat level even smooth dry stable steady secure firm tight closed parked"
)

# A taught thing may look like one of these, which are not guided to by name, and still be safe to touch.
SHOWS_NO_HARM = ("a container", "a pharmacy label", "a nutrition label", "text", "a pattern", "an electronic device")

# A taught name is spoken where a sentence would be, so it must sound like a thing.
_BEFORE_A_CLAUSE = r"^(?:(?!\b(?:that|which|where)\b).)*"
SOUNDS_LIKE_A_MESSAGE = Wordings(
    rf"{_BEFORE_A_CLAUSE}\b(?:is|are|was|were|has|have|cannot|cant|isnt|arent|dont|doesnt)",
    r"^(?:i|im|ive|you|youre|its|theres|please|maybe|looks like|(?:still )?looking for|earlier|edgecap)",
    r"^(?:no|not|nothing|nobody|too)(?! \d)|^(?:stop|wait|go|warning|caution|careful|look out|fire|help|yes)(?: now)?$",
    r"(?:stopped|failed|ahead|in view|on your (?:left|right))$|battery (?:low|full)|low battery",
)


@cache
def own_sentences() -> frozenset[tuple[str, ...]]:
    """The words of each fixed sentence in this folder's files of messages."""
    modules = (each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]))
    texts = [refusal.value for refusal in Refusal]
    for module in (name for name in modules if name.endswith("messages")):
        constants = vars(importlib.import_module(f"{__package__}.{module}"))
        texts += _texts([value for name, value in constants.items() if name.isupper()])
    return frozenset(tuple(words_of(sentence)) for text in texts for sentence in re.findall(r"[A-Z][^.?]*\.", text))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, Utterance):
        yield value.text
    elif isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
