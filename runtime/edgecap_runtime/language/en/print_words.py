"""The words for signs, amounts and abbreviations in print. A pair is a singular and a plural."""

from collections.abc import Iterable

TO = "to"
PER = "per"
TIMES = "times"
NUMBER = "number"
MINUS = "minus"
SLASH = "slash"
COMMA = "comma"
DOT = "dot"
SYMBOLS = {
    "<": "less than",
    ">": "more than",
    **dict.fromkeys(("<=", "≤", "≦", "⩽"), "less than or equal to"),
    **dict.fromkeys((">=", "≥", "≧", "⩾"), "more than or equal to"),
    **dict.fromkeys(("+/-", "+-", "±"), "plus or minus"),
    "->": "right arrow",
    "<-": "left arrow",
    **dict.fromkeys("✓✔√☑✅", "a tick,"),
    **dict.fromkeys("✗✘✕✖☒❌", "a cross,"),
    **dict.fromkeys("☐□", "an empty box,"),
    "~": "about",
    "^": "to the power of",
}
_CENTS = "cent", "cents"
CURRENCIES: dict[str, tuple[tuple[str, str], tuple[str, str] | None]] = {
    "$": (("dollar", "dollars"), _CENTS),
    "€": (("euro", "euros"), _CENTS),
    "£": (("pound", "pounds"), ("penny", "pence")),
    "₹": (("rupee", "rupees"), ("paisa", "paise")),
    "¥": (("yen", "yen"), None),
    "¢": (_CENTS, None),
}
SCALES = {"k": "thousand", "m": "million", "bn": "billion"} | {each: each for each in ("million", "billion")}
UNITS = (
    {
        unit: (name.replace("(s)", ""), name.replace("(s)", "s"))
        for units, name in {
            "μg ug mcg": "microgram(s)",
            "mg": "milligram(s)",
            "g": "gram(s)",
            "kg Kg": "kilogram(s)",
            "oz": "ounce(s)",
            "lb lbs": "pound(s)",
            "μl μL": "microlitre(s)",
            "ml mL": "millilitre(s)",
            "cl cL": "centilitre(s)",
            "dl dL": "decilitre(s)",
            "l L": "litre(s)",
            "tsp": "teaspoon(s)",
            "tbsp": "tablespoon(s)",
            "IU": "international unit(s)",
            "mmol": "millimole(s)",
            "kcal": "kilocalorie(s)",
            "kJ": "kilojoule(s)",
            "μm": "micrometre(s)",
            "mm": "millimetre(s)",
            "cm": "centimetre(s)",
            "m": "metre(s)",
            "km": "kilometre(s)",
            "m2": "square metre(s)",
            "yd yds": "yard(s)",
            "mph": "mile(s) an hour",
            "sec secs": "second(s)",
            "min mins": "minute(s)",
            "h hr hrs": "hour(s)",
            "yr yrs": "year(s)",
            "°C": "degree(s) Celsius",
            "°F": "degree(s) Fahrenheit",
            "V": "volt(s)",
            "W": "watt(s)",
            "kW": "kilowatt(s)",
            "kWh": "kilowatt hour(s)",
        }.items()
        for unit in units.split()
    }
    | {"ft": ("foot", "feet")}
    | dict.fromkeys(("fl oz", "fl. oz"), ("fluid ounce", "fluid ounces"))
)
PERIODS = "hour", "day", "night", "week", "month", "year", "dose"  # before which a slash means "per"
MEASURES = "tablet", "pill", "capsule", "dose", "cup", "glass", "teaspoon", "tablespoon", "pint", "mile", "inch", "hour"
BEFORE_DIGITS = "call", "dial", "ring", "tel", "telephone", "phone", "fax", "text", "pin", "code"
AFTER_FRACTION = "of", "a", "an", "price", "off", "full"  # with anything else after it, "1/2" may be a date
VOLUMES = "ml", "mL", "ML", "cl", "cL", "dl", "dL", "l", "L", "tsp", "tbsp", "fl oz"
DAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
SHORT_DAYS = {day[:3].lower(): day for day in DAYS} | {"tues": DAYS[1], "thur": DAYS[3], "thurs": DAYS[3]}
STREETS = {"st": "Street", "rd": "Road", "ave": "Avenue", "dr": "Drive", "ln": "Lane", "blvd": "Boulevard"}
ABBREVIATIONS = {
    "EXP": "expiry",
    "Exp": "expiry",
    "BBE": "best before end",
    "approx": "approximately",
    "Qty": "quantity",
}
SPELLED_IN_CAPITALS = "IT", "US"  # espeak takes these words for initials
BEFORE_LETTER = "vitamin", "type", "grade", "class", "group", "block", "gate", "platform", "zone", "row", "hepatitis"
ROMAN = {"I": 1, "II": 2, "III": 3, "IV": 4}
_PARTS = {2: "half", 3: "third", 4: "quarter", 5: "fifth", 8: "eighth"}


def joined(parts: Iterable[str]) -> str:
    return " and ".join(parts)


def fraction(whole: str | None, numerator: int, denominator: int) -> str:
    part = f"one {_PARTS[denominator]}" if numerator == 1 else f"{numerator} {_PARTS[denominator]}s"
    if denominator == 2:  # "one half" could be misheard as one and a half
        part = "a half" if whole else "half"
    return joined([whole, part]) if whole else part


def fraction_of(numerator: int, denominator: int, measure: str) -> str:
    article = "an" if measure.lower().startswith(("i", "o", "hour")) else "a"
    part = fraction(None, numerator, denominator)
    return f"{part} {article} {measure}" if denominator == 2 else f"{part} of {article} {measure}"
