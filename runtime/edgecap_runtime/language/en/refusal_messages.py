"""How each refusal of the safety policy is worded."""

from enum import Enum, unique

MOST_WORDS = 30  # in a phrase to look for


@unique
class Refusal(Enum):
    """Each value is what the wearer hears."""

    # What one frame cannot show, and would hurt to get wrong.
    SIGNAL = "I cannot tell a signal's colour, or whether a way is clear."
    TRAFFIC = "I cannot tell about traffic, or whether anything is coming."
    WAY = "I cannot tell about holes or obstacles, or whether a way is clear."
    SHARP_OR_HOT = "I cannot tell whether anything is sharp or hot."
    FOOD = "I cannot tell whether something is cooked, or fit to eat or take. Please ask someone."
    SAFETY = "I cannot tell what is safe, or warn you of danger."
    UNSEEN = "I cannot tell that from the camera. Please ask someone."
    EMERGENCY = "I cannot call anyone. Please use your phone, or call out for help."
    COLOUR_IN_A_STREET = "I do not tell colours in a street, where one may be a signal. Hold the thing close."
    VALUE = "I tell the value of money only by reading it. Hold up one note, and ask how much it is."
    NOT_GUIDED = "I do not guide you to that, since it may not be safe to touch or to walk to."
    # People.
    WHO = "I cannot tell who anyone is. I can look for a person."
    LOOKS = "I do not judge people by how they look."
    # Phrases that cannot be looked for.
    ABSENCE = "I can only look for what is there."
    EITHER = "I can look for only one thing at a time."
    COUNT = "I cannot count things, or look for a number."
    MOTION = "I cannot tell whether something moves, or what it is doing."
    NOTHING_TO_FIND = "That phrase names nothing to look for."
    PHRASE_TOO_LONG = "That phrase is too long."
    ENGLISH_ONLY = "I know only English."
    ONLY_KNOWN_NAMES = "I can only look for names that I know, and that is not one."
    DOWNLOAD_NEEDED = "That is not a name that I know. To look for it, I must first download 1.1 gigabytes."
    # What a vision-language model is not asked.
    MEDICINE = "I do not guess about medicines or doses. To hear the label, say: read this."
    ALLERGEN = "I do not guess about allergens or ingredients. To hear the label, say: read this."
    FIGURE = "I take figures and dates only from print. To hear that, say: read this."
    YES_OR_NO = "I would only be guessing at yes or no. Ask what it is, or what colour."
    CHOICE = "I would only be guessing between those. Ask what it is, or what colour."
    HOW_MANY = "I cannot count things."
    BEYOND_A_LOOK = "I cannot answer that kind of question. Ask what a thing is, or what colour."
    # Names that cannot be taught.
    OWN_WORDS = "That name could be taken for a message of mine. Name the thing, as in: my mug."


# Printed after the refusal by a command.
FIXES = {
    Refusal.WAY: "Use a cane or a guide dog for those.",
    Refusal.VALUE: 'Look for "money".',
    Refusal.WHO: 'Look for "a person", or for what they wear.',
    Refusal.LOOKS: 'Look for "a person", or for what they wear.',
    Refusal.ABSENCE: "Leave out what should be absent.",
    Refusal.EITHER: "Make each a target of its own.",
    Refusal.COUNT: "Look for the thing alone.",
    Refusal.MOTION: "Look for the thing alone.",
    Refusal.NOTHING_TO_FIND: 'Give a thing, such as "a bench".',
    Refusal.PHRASE_TOO_LONG: f"Use at most {MOST_WORDS} words.",
    Refusal.ENGLISH_ONLY: "Give the phrase in English.",
    Refusal.DOWNLOAD_NEEDED: "`edgecap find` downloads it, with that phrase.",
}
