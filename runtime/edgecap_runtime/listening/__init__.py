"""From sound or typed text to an Intent. docs/listening.md describes the steps."""

MATCHER, RECOGNISER = "matcher", "recogniser"  # their names for a FindSpeechModel
LONGEST_TEXT = 300  # characters
