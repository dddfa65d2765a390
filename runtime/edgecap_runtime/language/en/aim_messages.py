"""What `edgecap doctor` says to someone who aims the camera with no screen."""

OVERHEAD = ("a ceiling", "a ceiling light", "a ceiling fan", "the sky")  # in the table of names
UNDERFOOT = ("a floor", "the ground")
TOO_HIGH = "The camera may point too high. Tilt it down."
TOO_LOW = "The camera may point too low. Tilt it up."
COMPARE = "The picture is clear. Face a thing that you know, and turn the camera until I name it, ahead."
NAMES_NOTHING = "I cannot tell what is in view."


def with_view(description: str | None, advice: str) -> str:
    return f"The camera sees this. {description} {advice}" if description else f"{NAMES_NOTHING} {advice}"
