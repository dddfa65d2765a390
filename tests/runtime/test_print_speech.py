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
    "Balance -$20.00": "Balance minus 20 dollars",
    "Item 2 -£3.50": "Item 2 minus 3 pounds and 50 pence",
    "$-4 or 2.50-": "minus 4 dollars or minus 2.50",
    "Buses 12,14": "Buses 12 comma 14",
    "€3,50": "3 euros and 50 cents",
    "250 mg/150 mg/50 mg": "250 milligrams slash 150 milligrams slash 50 milligrams",
    "WA 98124-1535": "WA 9 8 1, 2 4, 1 5 3 5",
    "1/2 price": "half price",
    "Use by 3 Dec": "Use by 3 December",
    "USE BY 12 JUL": "USE BY 12 July",
    "Best before 30 MAR 28": "Best before 30 March 28",
    "BB 16.09.27": "BB 16 dot 09 dot 27",
    "2027-01-12": "12 January 2027",
    "EXP 28.04.2021": "expiry 28 April 2021",
    "12/25/27": "25 December 2027",
    "Open Mon-Fri": "Open Monday to Friday",
    "KEEP IT DRY, CONTACT US": "KEEP it DRY, CONTACT us",
    "Vitamin A tablets": "Vitamin A-tablets",
    "Type Il diabetes": "Type 2 diabetes",
    "12 High St.": "12 High Street.",
    "☑ Milk ✗ Nuts": "a tick, Milk a cross, Nuts",
    "菜单 menu": "words in another script menu",
}
UNCHANGED = (
    "24/7|1/2/2027|03/27|Use by 3/8|01-12-2027|05-2027|5G|B12|and/or|A/L|COVID-19|6m+|1-0-1|café|Best by 1/2|Closed 1/5"
    "|Won 3-1|1,00,000|2 may be taken|MADE IN THE US|IT support|St. John|Sun cream|THERMO 2000 10.9|GEN 2"
)


@pytest.mark.parametrize(("text", "spoken"), [*SPOKEN.items(), *((each, each) for each in UNCHANGED.split("|"))])
def test_print_is_read_as_a_person_would(text, spoken):
    assert normalize(text) == spoken


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0125 .,/-+()<$£¢½²x", "mg", "ML", "call ", "day", "m", " NOT "])).map("".join))
def test_any_text_keeps_its_words_and_none_fails(text):
    assert normalize(text).count("NOT") == text.count("NOT")
