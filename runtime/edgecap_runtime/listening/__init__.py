"""From sound or typed text to an Intent. docs/asking.md describes the steps."""

# Their names for a FindSpeechModel.
MATCHER = "matcher"
RECOGNISER = "recogniser"
LONGEST_TEXT = 300  # characters
