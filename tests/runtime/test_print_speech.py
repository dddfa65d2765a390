import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgecap_runtime.language.en.print_speech import normalize

SPOKEN = {
    "Children <6 years": "Children less than 6 years",
    "Children \N{FULLWIDTH GREATER-THAN SIGN}6 years": "Children more than 6 years",
    "<=5, ≥12": "less than or equal to 5, more than or equal to 12",
    "<-5°C": "less than -5 degrees Celsius",
    "Next >>": "Next",
    "Soup $4.50": "Soup 4 dollars and 50 cents",
    "$1, $0.99, £1.01 or £12.00.": "1 dollar, 99 cents, 1 pound and 1 penny or 12 pounds.",
    "1.234,50 €": "1,234 euros and 50 cents",
    "$5-$10": "5 dollars to 10 dollars",
    "$2.5m": "2.5 million dollars",
    "£2.50/kg": "2 pounds and 50 pence per kilogram",
    "Dose 250 µg": "Dose 250 micrograms",
    "1MG": "1 milligram",
    "5mg/5ml": "5 milligrams per 5 millilitres",
    "3 g/100 g": "3 grams per 100 grams",
    "5/10 mg": "5/10 milligrams",
    ".5 mg or 2,5 mL or 1,000 IU": "0.5 milligrams or 2.5 millilitres or 1,000 international units",
    "2 x 500 mg": "2 times 500 milligrams",
    "Take 1/2 tablet": "Take half a tablet",
    "½ tsp": "half a teaspoon",
    "3/4 cup": "3 quarters of a cup",
    "1½ tablets": "1 and a half tablets",
    "1-1/2 tsp": "1 and a half teaspoons",
    "1/4-1/2 tablet": "one quarter to half a tablet",
    "1-2 tablets every 4-6 hrs": "1 to 2 tablets every 4 to 6 hours",
    "500-1000 mg": "500 to 1000 milligrams",
    "9:00-17:00, 9am-5pm": "9:00 to 17:00, 9am to 5pm",
    "10² and 20 m²": "10 to the power of 2 and 20 square metres",
    "0800 123 4567": "0 8 0 0, 1 2 3, 4 5 6 7",
    "+44 20 7946 0958": "+ 4 4, 2 0, 7 9 4 6, 0 9 5 8",
    "(555) 123-4567": "5 5 5, 1 2 3, 4 5 6 7",
    "5551234567": "5 5 5, 1 2 3, 4 5 6 7",
    "Call 999": "Call 9 9 9",
    "1000000 IU": "1000000 international units",
    "菜单 menu": "words in another script menu",
}
UNCHANGED = "24/7|1/2/2027|EXP 03/27|Use by 3/8|2027-01-12|01-12-2027|05-2027|5G|B12|and/or|A/L|COVID-19|6m+|1-0-1|café"


@pytest.mark.parametrize(("text", "spoken"), [*SPOKEN.items(), *((each, each) for each in UNCHANGED.split("|"))])
def test_print_is_read_as_a_person_would(text, spoken):
    assert normalize(text) == spoken


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0125 .,/-+()<$£¢½²x", "mg", "ML", "call ", "day", "m", " NOT "])).map("".join))
def test_any_text_keeps_its_words_and_none_fails(text):
    assert normalize(text).count("NOT") == text.count("NOT")
