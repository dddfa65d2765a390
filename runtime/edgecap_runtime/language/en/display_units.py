"""The units that are shown or printed beside a display's digits."""

import re

_SYMBOLS = (
    r"°? ?[CF]|℃|℉|°|%|[kK][gG]|g|lbs?|oz|m[lL]|V|k?W|kWh|[AP]M|[ap]m|mmHg|mg/d[lL]|mmol/[lL]|bpm|psi|bar|km/h|mph"
)
_WORDS = r"litres|liters|gallons|grams|mins?|minutes"
UNIT = re.compile(rf"{_SYMBOLS}|(?i:{_WORDS})")
# After the digits, where OCR took both for one line. A lone C or F may be a misread digit there.
FINAL_UNIT = re.compile(rf"(?<![^\W\d])(?![CFg°]$)(?:{UNIT.pattern})$")
WORD = re.compile(r"(?<!\w)[^\W\d_]{3,}(?!\w)")
