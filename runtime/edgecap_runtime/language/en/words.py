"""What is known of words apart from any model, so that bundles of every age get the same guards."""

import re
from collections.abc import Sequence


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _phrases(text: str) -> frozenset[tuple[str, ...]]:
    return frozenset(tuple(phrase.split()) for phrase in text.split(","))


INDEFINITE = _words("a an")
ARTICLES = INDEFINITE | _words("the some any")
POSSESSIVES = _words("my our your his her their")
DETERMINERS = ARTICLES | POSSESSIVES | _words("this that these those")
PLAIN_COLOURS = ("red", "green", "blue", "yellow", "white", "black")  # which are seldom taken for each other
COLOURS = frozenset(PLAIN_COLOURS) | _words("orange brown grey gray pink purple silver")

# These join names together, and claim too little to need a check.
FUNCTION_WORDS = _words(
    """a an the some several many of on in at with and by near beside between under above behind inside outside around
    against along atop underneath below it"""
)
IDIOMS = _phrases(
    """top of, front of, next to, close to, couple of, group of, pair of, bunch of, pile of, piece of, slice of,
    herd of, flock of, row of, stack of, lot of, lots of, set of, variety of, side of, middle of, edge of, corner of,
    back of, bottom of, full of, filled with, covered in, covered with, both sides, the background, the air,
    each other"""
)
# A sentence may stop after a name, or after one of these.
ENDINGS = _words("it sides")
# A caption that stops after one of these has stopped in mid-phrase.
DANGLING_WORDS = _words(
    """a an the and or but of on in at to with by for from into onto near next beside between under over
    above behind through across along against atop towards toward among during underneath is are was were
    be being has have had that which who while as its his her their some several very each another
    holding wearing carrying containing"""
)
LINKS = FUNCTION_WORDS | DANGLING_WORDS | DETERMINERS  # all that may stand between two noun phrases
# Words that nearly always lead to a noun. "Orange" is one itself.
QUALIFIERS = (COLOURS - {"orange"}) | _words(
    """colorful large small big little tall long young old wooden metal plastic grassy snowy sandy busy open empty
    two three four few many"""
)

# Words that no sentence may use, unless within a name such as "walking stick".
_MOTION = """driving drives drive driven parked parking stopped stopping stationary moving moves traveling travelling
    travels going goes coming comes passing passes approaching oncoming turning pulling pulls landing speeding racing
    running runs run walking walks walk go crossing crosses cross flying flies fly sailing floating docked waiting waits
    leaving arriving taking down up through across into towards toward past off away"""
_POSTURE = """sitting sits sit seated siting standing stands stand laying lays lying lies sleeping sleeps asleep
    kneeling leaning perched resting jumping jumps posing looking looks staring smiling watching talking hanging"""
_CLAUSES = """is are was were be being been has have having that which who while as there this getting doing trying
    about ready preparing to for or"""
_ABOUT_THE_PHOTO = "photo photos image images shot view scene close closeup blurry shown seen pictured displayed"
GENDERED_PRONOUNS = _words("he she his her him hers hes shes himself herself")
_ABOUT_A_PERSON = """their they them male female males females young
    younger old older elderly little aged asian african american indian chinese japanese mexican oriental pretty
    beautiful cute attractive sexy ugly fat skinny bald creepy crazy weird homeless gay pregnant naked nude shirtless
    topless underwear panties breast obama"""
ALL_CLEAR = _words("clear empty deserted vacant quiet free open unobstructed safe safely no not without nobody nothing")
_PARTICLES = _words("down up through across into towards toward past off away taking landing racing cross crossing")
_TRAFFIC = "reversing accelerating braking slowing overtaking idling still"
MOTION_OR_POSTURE = _words(f"{_MOTION} {_POSTURE} {_TRAFFIC}") - _PARTICLES
LOOKS = _words(_ABOUT_A_PERSON) - _words("their they them male female males females young little")
CURRENCIES = _words("dollar dollars euro euros")
NEVER_SAID = ALL_CLEAR.union(
    CURRENCIES, GENDERED_PRONOUNS, *map(_words, (_MOTION, _POSTURE, _CLAUSES, _ABOUT_THE_PHOTO, _ABOUT_A_PERSON))
)
# Stock phrases of COCO's captions, which a decoder falls back on whatever it sees: "on top of a market", or "a room
# filled with lots of furniture" for a bare hall.
FILLERS = _phrases("top of, back of, bottom of, middle of, the air, the background, each other, lot of, lots of")
NEVER_SAID_PHRASES = FILLERS | _phrases("picture of, pictures of, photograph of, photo of, dollar bill, dollar bills")
# Synonyms that take no "a". A thing's own name shows that by itself.
UNCOUNTABLE = _words("luggage baggage clothing attire gear trash garbage litter silverware seating foliage tape")
BEFORE_A_PLURAL = _phrases("couple of, group of, pair of, bunch of, herd of, flock of, row of, lots of")

# Someone might cross a road on the strength of these, together.
SIGNALS = _words("light lights signal signals stoplight stoplights streetlight streetlights crosswalk crossing arrow")
SIGNAL_STATES = _words("red green yellow amber orange go walk")
WAYS = _words(
    """street streets road roads roadway highway lane lanes path paths pathway way walkway sidewalk sidewalks pavement
    crossing crosswalk intersection junction track tracks platform hallway corridor stairs steps bridge trail aisle
    traffic ahead"""
)

# Words for people. The first of each pair guesses a gender, or is awkward in a sentence, and is spoken as "person".
GENDERED = {
    "person": _words(
        """man woman lady guy boy girl gentleman dude gal bride groom husband wife mother father mom dad son daughter
        brother sister grandmother grandfather grandma grandpa businessman businesswoman policeman policewoman fireman
        fisherman waitress cowboy princess male female"""
    ),
    "people": _words(
        """men women ladies guys boys girls gentlemen males females sons daughters brothers sisters businessmen
        policemen firemen cowboys"""
    ),
    "person's": _words("mans womans ladys mens womens someones"),
}
NEUTRAL = {word: neutral for neutral, words in GENDERED.items() for word in words}
ONE_PERSON = _words(
    """person someone somebody anyone adult individual human teenager teen youth friend parent owner customer passenger
    pedestrian spectator tourist student worker employee chef cook officer cop soldier driver rider biker cyclist
    bicyclist motorcyclist skier skiier surfer skateboarder snowboarder boarder skater player athlete batter catcher
    pitcher umpire referee hitter goalie coach jockey runner swimmer photographer farmer vendor musician clown pilot
    baker barber bartender nurse doctor teacher waiter shopper visitor guest lifeguard hipster president"""
)
# Who someone is to the wearer, which cannot be seen.
RELATIONS = _words(
    """mum mummy mam mom mommy mother dad daddy papa father parent wife husband spouse partner girlfriend boyfriend
    fiance fiancee son daughter brother sister gran granny nan nana grandma grandmother grandad granddad grandpa
    grandfather grandson granddaughter aunt auntie aunty uncle niece nephew cousin friend mate buddy neighbour neighbor
    colleague coworker boss flatmate roommate classmate companion carer caregiver helper assistant"""
)
SEVERAL_PEOPLE = _words(
    """people peoples persons couple couples children kids family families crowd crowds team teams audience crew staff
    folks"""
)
GROUPS = _words("group couple family crowd team audience crew")  # singular words for several people

_AMOUNT = r"(?:[0-9]+|one|two|five|ten|twenty|fifty|hundred|thousand)"
_UNIT = r"(?:dollar|euro|pound|quid|cent|pence|p|rupee|yen|kronor|franc)s?"
_PIECE = r"(?:bank ?)?(?:note|bill|coin)s?"
_VALUE = re.compile(rf"\b(?:{_AMOUNT} ?(?:{_UNIT} )?{_PIECE}|{_AMOUNT} ?{_UNIT}$|fivers?|tenners?|^a {_AMOUNT}$)\b")


def states_a_value(words: Sequence[str]) -> bool:
    """Of money, as "a ten pound note" does, and "a two pound bag of flour" does not."""
    return bool(_VALUE.search(" ".join(words)))
