"""Which fact a question about print asks for."""

import re
from typing import Literal, NamedTuple

from edgecap_runtime.intent import Action

FactKind = Literal[
    "expiry",
    "made",
    "due",
    "date",
    "total",
    "price",
    "money",
    "sender",
    "recipient",
    "address",
    "telephone",
    "email",
    "website",
    "name",
    "author",
    "flavour",
    "size",
    "strength",
    "dose",
    "directions",
    "cooking",
    "ingredients",
    "contains",
    "nutrient",
    "number",
    "display",
    "code",
    "other",
]
# A mistake in these does harm, and a display changes, so they are never answered from a page that was read earlier.
NEEDS_NEW_LOOK: tuple[FactKind, ...] = "dose", "strength", "directions", "ingredients", "contains", "money", "display"


class FactQuestion(NamedTuple):
    kind: FactKind
    terms: tuple[str, ...] = ()  # the wearer's words to look for in the print
    is_choice: bool = False  # whether any one of them answers it, as in "is this diet or regular"


# What an allergen may be printed as. The first is the name that people ask by.
ALLERGENS = (
    "milk dairy lactose whey casein caseinate butter buttermilk cream cheese yogurt yoghurt ghee",
    "egg albumen albumin mayonnaise",
    "gluten wheat barley rye oat spelt semolina malt durum coeliac celiac",
    "nut peanut groundnut almond hazelnut walnut cashew pecan pistachio macadamia",
    "soy soya soybean tofu",
    "fish anchovy anchovies cod salmon tuna",
    "shellfish crustacean mollusc shrimp prawn crab lobster",
    "sesame tahini",
    "sulphite sulfite",
    "celery celeriac",
    "mustard",
    "lupin",
    "meat pork beef chicken gelatin gelatine lard",
    "sugar sucrose glucose fructose dextrose syrup",
    "caffeine decaf decaffeinated",
    "alcohol alcoholic ethanol",
)
DIETS = "vegan", "vegetarian", "halal", "kosher"
NUTRIENTS = {  # as asked, and as printed
    "calories": r"calories?|energy|kcal",
    "sodium": "sodium|salt",
    "salt": "salt|sodium",
    "sugar": "sugars?",
    "carbohydrate": r"carb\w*",
    "protein": "proteins?",
    "fat": r"fats?|saturat\w+",
    "fibre": "fib(?:re|er)",
    "cholesterol": "cholesterol",
    "caffeine": "caffeine",
    "potassium": "potassium",
    "calcium": "calcium",
    "iron": "iron",
    "alcohol": r"alc\w*|abv|vol",
    "serving": "servings?|serves",
}
NUTRITION_BASIS = re.compile(r"(?i)\bper\b|serving size|/ ?100 ?(?:g|ml)")
NUMBERS = {  # as asked, and as printed
    "serial": r"serial|s/?n\b",
    "model": r"model|mod\b|m/n",
    "lot": r"lot|batch",
    "batch": r"batch|lot",
    "isbn": "isbn",
    "prescription": r"prescription|rx",
    "account": r"account|acct|a/c",
    "reference": r"ref(?:erence)?",
    "invoice": r"inv(?:oice)?",
    **{name: name for name in ("tracking", "order", "policy", "member", "ticket", "seat", "gate", "flight", "page")},
}

_NUTRIENT = "|".join(printed for name, printed in NUTRIENTS.items() if name != "alcohol")
_ALLERGEN = "|".join(word for group in (*ALLERGENS, *DIETS) for word in group.split())
_HAS = r"contains?|containing|have|has|got|any|is there|are there|made (?:with|from)"
_MEDICINE = r"medic\w+|pills?|tablets?|capsules?|drugs?|prescription|supplement|vitamins?|syrup|drops"
_APPLIANCE = r"oven|stove|thermostat|thermometer|microwave|timer|clock|watch|scales?|meter|treadmill|dryer|washer|pump"
_MONEY = r"money|note|bills?|cash|dollars?|euros?|rupees?"
_MAIL = r"letter|mail|envelope|parcel|package|card|note|bill|this|it"
# The first that fits decides. They are left to `re` to compile at their first use, so that no start waits for that.
_KINDS: list[tuple[FactKind, str]] = [
    ("code", r"\b(?:bar ?code|qr|upc)\b"),
    ("number", r"\b(?:lot|batch) (?:number|code)"),
    ("made", r"\bwhen\b.*\b(?:made|manufactured|produced|packed|baked|bottled|filled)\b"),
    ("made", r"\b(?:production|manufactur\w+|pack\w*) date|date of (?:manufacture|production)"),
    ("expiry", r"\bexp[ia]\w*r\w*|\bexp\b|\b(?:use|used|sell|best|eat|good|valid) (?:by|before|until|till?|through)\b"),
    ("expiry", r"\b(?:out of|in|past its) date\b|\bgo(?:es|ne)? (?:bad|off)\b|\bstill (?:good|fresh|valid)\b"),
    ("expiry", r"shelf life"),
    ("expiry", r"\bhow long\b.*\b(?:keep|last|good|valid)\b|\bwhen\b.*\b(?:use|eat|drink|consume|used|eaten)\b.* by\b"),
    ("expiry", r"\blast day\b|\b(?:until|till?) when\b|\bbb date|\bwhen\b.*\bruns? out\b|\bwhen\b.*\b(?:spoil|throw)"),
    ("due", r"\bdue date\b|\bwhen\b.*\b(?:due|pay)\b|\bdeadline"),
    ("date", r"\bdated?\b"),
    ("nutrient", rf"\bhow (?:much|many)\b.*\b(?:{_NUTRIENT}|alcohol|servings)\b|\bcalor|\bnutrition|\bserving size"),
    ("nutrient", rf"\b(?:{_NUTRIENT}|alcohol) (?:content|count|level|percent\w*)"),
    ("nutrient", rf"\b(?:amount of|total) (?:{_NUTRIENT})\b"),
    ("dose", r"\bdos(?:e|es|age|ing)\b|\bhow (?:many|much|often)\b.*\b(?:take|taken|swallow)\b|\bhow often\b"),
    ("dose", r"\bhow (?:many|much)\b.*\b(?:i|we|to) give\b"),
    ("dose", rf"\b(?:directions|instructions)\b.*\b(?:{_MEDICINE})\b"),
    ("dose", r"\b(?:how|when) (?:do|should|can|to)\b.*\btake\b(?!.*\b(?:off|out|apart|picture|photo|bus|train)\b)"),
    ("dose", r"\bcan (?:a |my )?\w+ take (?:this|these|it|them)\b"),
    ("strength", r"\b(?:milligrams?|mg|micrograms?|strength)\b|\bhow strong\b"),
    ("contains", rf"\b(?:{_HAS}) (?:\w+ ){{0,2}}(?:{_ALLERGEN})(?:e?s)?\b"),
    ("contains", rf"\b(?:{_ALLERGEN}|fat|salt)(?:e?s)? free\b|\bfree (?:of|from)\b|\b(?:{'|'.join(DIETS)}|allergic)\b"),
    ("contains", r"\bmay contain"),
    ("contains", rf"\b(?:suitable|safe|ok|okay) for\b|\b(?:{_ALLERGEN})(?:e?s)? in (?:it|this|these|here|there)\b"),
    ("ingredients", r"\bingredient|\ballerg(?:ens?|ies|y (?:advice|information|warnings?))\b"),
    ("ingredients", r"\bmade (?:of|from|with)\b"),
    ("contains", r"\b(?:does|do) (?:this|it|these|they|that)\b.* contain \w"),
    ("cooking", r"\b(?:how|what temperature)\b.*\b(?:cook\w*(?<!ie)(?<!ies)|bake|prepare|(?:re)?heat|boil)(?:ed|d)?\b"),
    ("cooking", r"\b(?:cooking|baking|heating|preparation|microwave) (?:\w+ )?(?:instructions?|directions?|times?)\b"),
    ("cooking", r"\bhow (?:long|many minutes)\b.*\b(?:microwave|oven)\b(?<!left on the microwave)"),
    ("cooking", r"\bhow\b.*\b(?:i|to|you) make\b"),
    ("cooking", r"\b(?:instructions?|directions?)\b.*\b(?:cook|mak|prepar|bak)(?:e|ing)?\b|\bmicrowav(?:able|ed)\b"),
    ("directions", r"\b(?:instructions?|directions|warnings?)\b|\bhow (?:do i|to|should i) use\b"),
    ("telephone", r"\b(?:(?:tele)?phone|cell|mobile|contact|fax) numbers?\b"),
    ("telephone", r"\bnumber\b.*\b(?:call|ring|dial|phone them)\b"),
    ("email", r"\be ?mail address|\bthe e ?mail\b(?! say)"),
    ("website", r"\bweb ?(?:site|page|address)\b|\burl\b"),
    ("sender", r"\bwho(?:se|s)?\b.*\b(?:from|sent|signed)\b|\bsender\b|\breturn address"),
    ("sender", r"\bwhere\b.*\b(?:letter|mail|parcel) (?:\w+ )?from"),
    ("recipient", rf"\bwho(?:se|m)?\b.*\b(?:{_MAIL}) (?:for|to)\b|\baddressed\b|\brecipient"),
    ("recipient", r"\b(?:letter|mail|parcel) for me"),
    ("recipient", r"\bwhose (?:letter|mail|parcel|package|prescription|name)\b"),
    ("address", r"\baddress\b|\b(?:post|zip) ?code"),
    ("author", r"\bauthor\b|\bwho (?:wrote|is (?:this|the) book by)"),
    ("total", r"\btotal\b|\bhow much\b.*\b(?:owe|pay|paid|spend|spent|charged|due|receipt|invoice|come to|came to)\b"),
    ("total", r"\b(?:amount|balance) (?:due|owed|to pay|payable)|\bhow much\b.*\b(?:bill|check|cheque) (?:is )?for\b"),
    ("total", r"\bwhat\b.*\b(?:owe|pay(?! attention)|paid|spend|charged|comes? to|came to|add up to)\b"),
    ("total", r"\bhow much (?:is|was) (?:the|my|our) (?:bill|check)$"),
    ("total", r"\b(?:amount|sum)\b.*\b(?:receipt|invoice|bill)\b|\bfinal amount|\bthe (?:sum|damage)$|\bbottom line"),
    ("display", rf"\b(?:{_APPLIANCE})\b.*\b(?:say|read|reading|show|showing|set|at|on|register)s?\b|\bdisplay"),
    ("display", r"\btemperature\b|\bhow (?:hot|warm|cold) is (?:the|my) (?:oven|fridge|freezer)|\bthe reading$"),
    (
        "display",
        r"\bhow (?:many|much) (?:\w+ )?did i (?:pump|put in)|\bhow many lit(?:re|er)s$|\bminutes (?:are )?left",
    ),
    ("display", r"\b(?:digits?|figures?) (?:\w+ )?on (?:the|this) screen"),
    ("display", rf"\b(?:number|time|reading|setting|left|weight)\b.*\b(?:{_APPLIANCE})\b(?! from)"),
    ("display", r"\bblood (?:pressure|sugar)|\btime (?:is )?left|\bmy weight|\bdo i weigh"),
    ("money", r"\bdenomination|\bcurrency\b|\bbank ?notes?\b"),
    (
        "money",
        rf"\b(?:how much|value|worth|what|which)\b(?!.*\b(?:written|read)).*\b(?:{_MONEY})\b(?! say)",
    ),
    ("money", r"\b(?:dollar|euro|pound|rupee) (?:bill|note)|\bhow many (?:dollars|euros|rupees|kronor)\b"),
    ("money", r"\b(?:is|be) (?:this )?an? (?:\d+|one|five|ten|twenty|fifty|hundred)$"),
    ("size", r"\b(?:size|weighs?|weight|ounces|grams|kilograms|litres|liters|volume)\b|\bhow many pounds"),
    ("size", r"\bhow (?:big|heavy)|\bhow much is in\b"),
    ("price", r"\b(?:prices?|costs?|worth)\b|\bhow (?:much (?:is|are|was|for)|expensive)\b|\bhow much$"),
    ("number", rf"\b(?:{'|'.join(NUMBERS)}) (?:number|code|no)\b|\b(?:serial|model|isbn)\b"),
    ("number", r"\b(?:what|which) (?:page|seat|gate)\b"),
    ("flavour", r"\b(?:flavou?r\w*|scent\w*|fragrance)\b"),
    ("name", r"\b(?:title|brand|name|called|manufacturer|company)\b|\bwho (?:makes|made)\b"),
    (
        "name",
        rf"\b(?:what|which) (?:(?:kind|type|sort) of \w+|book|cd|dvd|album|movie|film|game|magazine|{_MEDICINE})\b",
    ),
]
# The words for these seldom mean anything else. A name, a date or directions may well be asked of the scene.
_ONLY_PRINT_TELLS: tuple[FactKind, ...] = (
    *("expiry", "made", "due", "total", "sender", "recipient", "telephone"),
    *("dose", "strength", "cooking", "nutrient", "flavour"),
)
_NARROWED: dict[FactKind, str] = {  # and for these, only some of the words
    "contains": r"\bfree$|\bmay contain|^any .* in (?:it|this|these)$",
    "ingredients": r"\ballerg",
    "display": r"\b(?:what|is this)\b.*\btemperature\b|\bset (?:to|at)$|^how (?:much|many|hot|warm|cold)\b",
    "size": r"\bwhat size\b|\bhow many (?:ounces|grams|litres|liters|pounds)\b",
    "number": r"\b(?:serial|model|lot|batch) number",
    "code": r"\bwhat\b.*\b(?:in|on) (?:this|the) (?:bar ?code|qr)|\bupc\b",
    "money": r"\b(?:is|s) this (?:money|currency|bank ?note)|^how many \w+ (?:is|are) (?:this|these)$",
}
_FILLER = frozenset(
    """a about all also am an and any anyone anything are as at be been but by can could did do does for from get give
    go going got had has have hello help here hey hi how i i'd i'm if in is it it's its just kind know let like long
    look m many me much my need of ok okay on one or out please possible read s said say says see should show so some
    someone t tell thank thanks that the their them there these they thing this those time to type us very want was we
    what what's whats when where whether which who why will with wondering would yes you your able appear word words
    written printed mention anywhere contain contains bag bottle box card container item jar label letter pack package
    packet page paper picture photo product sign text tin allergic suitable safe made free""".split()  # noqa: SIM905
)


def action_for_fact(words: str) -> Action | None:
    """For words that plainly name a fact which only print can give."""
    kind = parse_question(words).kind
    if kind in _ONLY_PRINT_TELLS or (kind in _NARROWED and re.search(_NARROWED[kind], _bare(words))):
        return kind if kind == "money" or kind == "code" else "fact"
    return None


def _bare(words: str) -> str:
    return " ".join(re.findall(r"\w+", words.casefold()))


def parse_question(words: str) -> FactQuestion:
    text = _bare(words)
    kind: FactKind = next((kind for kind, pattern in _KINDS if re.search(pattern, text)), "other")
    content = tuple(dict.fromkeys(word for word in text.split() if word not in _FILLER))
    if kind == "contains":
        named = tuple(word for word in content if re.fullmatch(rf"(?:{_ALLERGEN}|{'|'.join(DIETS)})(?:e?s)?", word))
        return FactQuestion(kind, named or content)
    if kind == "nutrient":
        named = tuple(name for name in NUTRIENTS if re.search(rf"\b{name[:4]}", text))
        return FactQuestion(kind, named or tuple(NUTRIENTS))
    if kind == "number":
        return FactQuestion(kind, tuple(name for name in NUMBERS if name in text.split()))
    if kind == "telephone":
        return FactQuestion(kind, ("fax",) if "fax" in content else ())
    if kind == "other":
        return FactQuestion(kind, content, is_choice="or" in text.split())
    return FactQuestion(kind)


def term_pattern(term: str) -> re.Pattern[str]:
    """The word, singular or plural."""
    stem = re.sub("(?<=[a-z]{3})(?:ies|es|s|e|y|ing|ed)$", "", term)
    return re.compile(rf"(?i)(?<![^\W_]){re.escape(stem)}(?:ies|es|s|e|y|ing|ed)?(?![^\W_])")


def other_names(term: str) -> list[str]:
    """Those of the allergen that it names, and the word itself."""
    pattern = term_pattern(term)
    return next((group.split() for group in ALLERGENS if pattern.search(group)), [term])
