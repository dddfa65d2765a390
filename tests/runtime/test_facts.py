import datetime
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgecap_runtime.language.en import messages
from edgecap_runtime.language.en import print_answers as say
from edgecap_runtime.language.en.print_dates import find_dates
from edgecap_runtime.language.en.print_questions import FactKind, FactQuestion, parse_question
from edgecap_runtime.reading.facts.answer import Progress, answer_fact, find_fact
from edgecap_runtime.reading.ocr import TextReader
from edgecap_runtime.reading.passages import fact_reply
from tests.helpers import sign
from tests.labels import drawn_label, page_of

KINDS = {
    "expiry": "When does this expire?|is this milk still good|what's the best before|has it gone off|use-by date",
    "made": "when was this made|what is the production date",
    "due": "when is this bill due",
    "date": "what is the date on this letter",
    "total": "What's the total?|how much did I spend|how much do I owe|how much is this bill for|what does it come to",
    "price": "how much does this cost|how much is it",
    "money": "How much is this note?|what denomination is this|which bill am I holding",
    "sender": "who is this letter from|who sent this",
    "recipient": "who is this addressed to|who is the parcel for",
    "telephone": "is there a phone number on this card|what number do I call",
    "name": "what is the title of this book|what medicine is this",
    "flavour": "what flavor is this yogurt",
    "strength": "how many milligrams is this",
    "dose": "how many do I take|read the instructions on this medicine",
    "cooking": "how long do I microwave this for|how do I cook these",
    "ingredients": "what are the ingredients",
    "contains": "does it contain nuts|is this gluten free|is there any milk in it|is this vegan",
    "nutrient": "how much sugar is in this|how many calories",
    "number": "what is the serial number",
    "display": "what is the oven set to|what does the thermometer say",
    "other": "what do you use it for|what is the code|is this diet or regular|what is written on this note",
}
RECEIPT = "Tea|2.50", "Cake|7.02", "Subtotal|9.52", "Total items|2", "Total savings|1.00"
LETTER = (
    *("Northern Water Ltd", "PO Box 12", "Leeds LS1 4AB", "", "", "Mrs Ada Stone", "4 Mill Lane", "York YO1 7HH", ""),
    *("Dear Mrs Stone,", "Your meter is to be changed.", "Tel: 0113 496 0000 Fax: 0113 496 0001", "Account no. 55012"),
    *("", "Yours sincerely,", "", "Tom Reed"),
)
FIRM = [
    ("when does it expire", ["PROD 29 08 2026", "EXP 29 05 2027"], "It says: EXP 29 May 2027."),
    ("when was it made", ["PROD 29 08 2026", "EXP 29 05 2027"], "It says: PROD 29 August 2026."),
    ("when does it expire", ["Best before:", "03/04/27 L123"], "It says: Best before 03/04/27."),
    ("when does it expire", ["Best before (DD/MM/YY)", "03/04/27"], "It says: Best before 3 April 2027."),
    ("when does it expire", ["MFG 01/2026 EXP 01/2028"], "It says: EXP January 2028."),
    ("when does it expire", ["P 13.01.2026 E 13.01.2028"], "It says: E 13 January 2028."),
    ("when does it expire", ["BB/MA 2027 JL 09"], "It says: BB 9 July 2027."),
    ("when does it expire", ["USE BY 12 JUL", "£2.50"], "It says: USE BY 12 July."),
    ("when does it expire", ["LOT 4471 EXP 0CT2O27"], "It says: EXP October 2027."),
    ("when does it expire", ["賞味期限 2027年3月5日"], "It says: 賞味期限 5 March 2027."),
    ("when does it expire", ["2026.01.13", "2027.01.12"], "The latest date that I read is 12 January 2027."),
    ("when does it expire", ["2027.011215:27"], "The only date that I read is 12 January 2027."),
    ("when is it due", ["Issued 14 May 2027", "Pay by 13 June 2027"], "It says: Pay by 13 June 2027."),
    ("what is the total", [*RECEIPT, "TOTAL|£9.52", "Cash|20.00", "Change|10.48"], "It says: TOTAL £9.52."),
    ("what is the total", ["Total|9.52", "Rounding|-0.02", "Total|9.50", "Card|9.50"], "It says: Total 9.50."),
    ("what is the total", ["Total|9.52", "Tax summary", "Total|0.54"], "It says: Total 9.52."),
    ("what is the total", ["Summe EUR|1.234,50"], "It says: Summe EUR 1.234,50."),
    ("how much do I owe", ["Total charges|$80.00", "Amount due", "-$20.00"], "It says: Amount due -$20.00."),
    ("how much is this", ["£2.50", "per kg"], "It says: £2.50, per kg. End of text."),
    ("who is it for", LETTER, "The address says: Mrs Ada Stone, 4 Mill Lane. End of text."),
    ("who is it from", LETTER, "It says: Northern Water Ltd, Yours sincerely, Tom Reed. End of text."),
    ("what is the phone number", LETTER, "It says: Tel: 0113 496 0000."),
    ("what is the account number", LETTER, "It says: Account no. 55012."),
    ("what flavour is it", ["Yoghurt", "Strawberry", "flavour"], "It says: Strawberry flavour."),
    ("how much salt", ["Per 100 g", "Fat|3 g", "Salt|0.2 g"], "It says: Per 100 g, Salt 0.2 g. End of text."),
    (
        "can I park here",
        ["Welcome.", "", "", "Parking for 2 hours.", "Except on Sundays."],
        "It says: Parking for 2 hours. Except on Sundays. End of text.",
    ),
    ("which note is this", ["20", "BANK OF ENGLAND", "TWENTY POUNDS"], "It says: 20 pounds."),
]


def asked(words, *rows, earlier=None, looks_like_money=False, **options):
    return find_fact(page_of(*rows, **options), parse_question(words), earlier, looks_like_money)


@pytest.fixture(scope="module")
def reader():
    return TextReader(1)


@pytest.mark.parametrize(("kind", "wordings"), KINDS.items())
def test_the_kind_of_fact_is_told_from_the_wearers_words(kind, wordings):
    assert {each: parse_question(each).kind for each in wordings.split("|")} == dict.fromkeys(wordings.split("|"), kind)


@pytest.mark.parametrize(("words", "rows", "answer"), FIRM)
def test_the_fact_is_quoted_and_its_figures_are_firm_only_if_a_second_reading_agrees(words, rows, answer):
    fact = asked(words, *rows)
    assert (fact.text, fact.is_sure, fact.progress) == (answer, True, Progress.FOUND)
    if re.search(r"\d", answer):
        for second in (lambda text: None, lambda text: text.translate(str.maketrans("0123456789", "1234567890"))):
            doubted = asked(words, *rows, second=second)
            assert not doubted.is_sure
            assert say.UNSURE in doubted.text


def test_a_lost_point_is_a_disagreement():
    assert not asked("total", "Total|12.50", second=lambda text: text.replace(".", "")).is_sure


def test_another_frame_confirms_a_figure_and_a_frozen_one_does_not():
    first = asked("total", "Total|12.50", second=lambda text: None)
    assert first.progress is Progress.NEAR
    assert asked("total", "", "Total|12.50", second=lambda text: None, earlier=first).is_sure
    assert not asked("total", "Total|12.50", second=lambda text: None, earlier=first).is_sure
    assert not asked("total", "", "Total|12.60", second=lambda text: None, earlier=first).is_sure


@pytest.mark.parametrize(
    ("words", "rows"),
    [
        ("when does it expire", ["Packed on 12 May 2027"]),
        ("when does it expire", ["12.05"]),
        ("when does it expire", ["Date: 14 May 2027", "Dear Sir"]),
        ("total", ["Total|9.52", "Cash|20.00", "Change|11.48"]),
        ("total", ["Subtotal|9.52"]),
        ("how much is it", ["Tea|£2.50", "", "", "", "Cake|£3.00"]),
    ],
)
def test_what_may_not_be_the_answer_is_never_firm(words, rows):
    fact = asked(words, *rows)
    assert fact.quote
    assert not fact.is_sure


def test_what_is_not_in_view_is_said_to_be_so_with_the_way_to_it():
    far = asked("when does it expire", "Oat drink", "Fat 1.50 g", "Tel 01 23 45 67 89")
    assert far.text == f"I could not read an expiry date. {say.way_to_turn('expiry')}"
    assert far.progress is Progress.NOT_IN_VIEW
    near = asked("when does it expire", "Best before: see lid")
    assert near.text == "I could not read an expiry date. It says: Best before: see lid."
    assert near.progress is Progress.NEAR
    assert asked("total", *RECEIPT[:2], cut_off=("bottom",)).text.endswith("Move the camera down.")
    assert asked("does it open on Sundays", *LETTER).text == say.OFFER_TO_READ


def test_an_allergen_that_is_not_read_is_never_said_to_be_absent():
    rows = "Ingredients: oats, whey.", "Storage: keep cool.", "May contain nuts."
    quotation = "It says: Ingredients: oats, whey. May contain nuts. End of text."
    assert asked("does it contain milk", *rows).text == f"The print mentions whey. {quotation}"
    unknown = asked("does it contain sesame", *rows)
    assert (unknown.text, unknown.is_sure) == (f"{say.NOT_MENTIONED} {quotation}", False)
    assert asked("does it contain sesame", "Crackers").text.startswith("I cannot tell.")
    assert asked("is it nut free", *rows, cut_off=("right",)).text.count(say.MAY_BE_MORE) == 1


def test_a_dose_is_whole_and_ends_with_a_caution():
    rows = "Directions", "Adults|10 ml", "6 to 12 years|5 ml", "Storage: keep cool.", "Never with alcohol."
    fact = asked("what is the dose", *rows)
    whole = "Directions Adults 10 ml; 6 to 12 years 5 ml, Never with alcohol."
    assert fact.text == f"It says: {whole} End of text. {say.CHECK_THE_DOSE}"
    assert "10 millilitres" in fact_reply(fact).spoken[0].text


@pytest.mark.parametrize(
    ("rows", "answer"),
    [
        (["50", "", "50"], "It says: 50."),
        (["50", "EURO", "50", "X34898089979"], "It says: 50 euros."),
        (["50", "EURO"], f"It says: 50 euros. {say.UNSURE}"),
        (["20", "200", "200"], f"It says: 200. {say.UNSURE}"),
        (["20", "20", "50", "50"], say.SEVERAL_NOTES),
        (["FIVE HUNDRED RUPEES", "500", "2019"], "It says: 500 rupees."),
        (["2013", "37"], f"{messages.MONEY} {say.way_to_turn('money')}"),
    ],
)
def test_a_notes_value_is_firm_only_if_it_is_read_in_two_places(rows, answer):
    assert asked("how much is this", *rows, looks_like_money=True).text == answer


def test_a_figure_on_what_is_not_money_is_no_value():
    assert not asked("which note is this", "Platform", "20", "20").quote


@given(st.dates(datetime.date(2015, 1, 1), datetime.date(2049, 12, 31)), st.data())
def test_a_date_is_put_into_words_only_if_it_is_that_day(day, data):
    forms = "%d/%m/%Y|%m/%d/%Y|%Y-%m-%d|%d.%m.%y|%y.%m.%d|%m-%d-%y|%d %b %Y|%b %d, %Y|%d%b%Y|%Y %b %d|%d %m %Y"
    printed = day.strftime(data.draw(st.sampled_from(forms.split("|"))))
    (found,) = find_dates(f"EXP {printed} 12:30")
    assert (day.year, day.month, day.day) in found.meanings
    assert found.in_words in (printed, f"{day.day} {day:%B %Y}")


_PIECES = "Total|EXP|12|.|/|05|2027|50| |$|-|Dear|From:|Take|Ingredients:|not|nuts|Tel|\N{REPLACEMENT CHARACTER}|May|,"


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from([*_PIECES.split("|"), "|"]), max_size=7).map("".join), max_size=5))
def test_any_page_gets_an_answer_to_any_question(rows):
    page = page_of(*(re.sub(r" *\| *", "|", " ".join(row.split())) for row in rows))
    for kind in FactKind.__args__:
        terms = {"nutrient": ("salt",), "number": ("lot",)}.get(kind, ("nuts",))
        assert fact_reply(find_fact(page, FactQuestion(kind, terms))).spoken[0].text


def test_a_fact_is_read_from_pixels_whichever_way_up(reader):
    for turns in (0, 2):
        frame = np.ascontiguousarray(np.rot90(sign("PROD 13.01.2026", "EXP 13.01.2028"), turns))
        assert answer_fact(reader, frame, "when does this expire").text == "It says: EXP 13 January 2028."
    assert "Too dark" in answer_fact(reader, np.zeros((240, 320, 3), np.uint8), "what is the total").text


def letters(text):
    return re.sub(r"[\W_]", "", text.casefold())


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(200, 300), marks=pytest.mark.slow)], ids=["6", "100"])
def test_no_answer_loses_a_qualifier(reader, seeds):
    lost = []
    for seed in seeds:
        label = drawn_label(seed)
        fact = answer_fact(reader, label.pixels, label.question)
        answers = [fact.text]
        if label.claim:
            largest = fact.page.largest_words, reader.label(label.pixels)
            answers += [words for words in largest if letters(label.claim) in letters(words)]
        lost += [(seed, each) for each in answers if not all(letters(one) in letters(each) for one in label.needed)]
    assert lost == []


def test_a_page_is_searched_without_onnx_runtime():
    check = "import sys, edgecap_runtime.reading.facts.answer; exit('onnxruntime' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
