"""How each refusal of the safety policy is worded."""

CANNOT_FIND_ABSENCE = "I can only look for what is there."
CANNOT_FIND_EITHER = "I can look for only one thing at a time."
CANNOT_FIND_OBSTACLES = "I cannot look for holes or obstacles."
CANNOT_COUNT = "I cannot count things, or look for a number."
CANNOT_TELL_MOTION = "I cannot tell whether something moves, or what it is doing."
CANNOT_JUDGE_LOOKS = "I do not judge people by how they look."
CANNOT_TELL_WHO = "I cannot tell who anyone is. I can look for a person."
CANNOT_TELL_SAFETY = "I cannot tell a signal's colour, or whether a way is clear."
REFUSALS = {  # of a request, by its action
    "safety": CANNOT_TELL_SAFETY,
    "unseen": "I cannot tell that from the camera. Please ask someone.",
    "emergency": "I cannot call anyone. Please use your phone, or call out for help.",
}
NOTHING_TO_FIND = "That phrase names nothing to look for."
PHRASE_TOO_LONG = "That phrase is too long."
ENGLISH_ONLY = "I know only English."
ONLY_KNOWN_NAMES = "I can only look for names that I know, and that is not one."
DOWNLOAD_NEEDED = "That is not a name that I know. To look for it, I must first download 1.1 gigabytes."
NO_COLOUR_IN_A_STREET = "I do not tell colours in a street, where one may be a signal. Hold the thing close."
CANNOT_TELL_VALUE = "I cannot tell the value of money."
