"""Neither the reading of a page nor the choice of a label's words may change what the print means."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from edgecap_runtime import Captioner, read_photo
from edgecap_runtime.assistant import Assistant
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import print_messages
from edgecap_runtime.language.en.print_questions import FactQuestion
from edgecap_runtime.reading.facts.answer import find_fact
from edgecap_runtime.reading.ocr import TextReader
from edgecap_runtime.reading.passages import label_reply, page_reply, passages
from tests.helpers import CHECKOUT, sign
from tests.labels import page_of

FOLDER = CHECKOUT / "tests/fixtures/print"
LOST = print_messages.UNREADABLE


@pytest.fixture(scope="module")
def reader():
    return TextReader(1)


def drawn(size, *pieces):
    """Each piece is a text with its left, its top and its size."""
    view = Image.new("RGB", size, "#e0e0dc")
    for text, left, top, height in pieces:
        ImageDraw.Draw(view).text((left, top), text, "black", ImageFont.load_default(height))
    return np.array(view)


def test_a_labels_words_are_not_lifted_out_of_their_sentence(reader):
    frame = read_photo(FOLDER / "not-gluten-free.jpg")
    whole = "Chocolate cake NOT suitable for a GLUTEN FREE diet"
    assert reader.label(frame) == reader.page(frame).largest_words == whole
    assert whole in Assistant(threads=1).ask(Intent("is this gluten free", "fact"), frame).text


def test_words_are_not_joined_across_packs(reader):
    frame = drawn((640, 480), ("BITERAL", 220, 110, 44), ("NUROFEN", 215, 290, 48))
    assert reader.label(frame) == reader.page(frame).largest_words == "NUROFEN"


def test_a_tables_rows_stay_together(reader):
    lines = reader.read(read_photo(FOLDER / "table.jpg"))
    assert lines[::3] == ["Aspirin 75 mg One each morning", "Ibuprofen 200 mg Only if needed"]


def test_a_tables_row_is_not_heard_to_run_on_into_the_next(reader):
    frame = read_photo(FOLDER / "table.jpg")
    page = reader.page(frame)
    heard = " ".join(each.text for each in page_reply(page, frame).spoken)
    assert "Metformin 500 milligrams Two with dinner. Warfarin 3 milligrams One at night. Ibuprofen" in heard
    assert "Two with dinner; Warfarin" in find_fact(page, FactQuestion("dose")).text


def test_two_lists_of_prices_side_by_side_are_read_one_after_the_other():
    assert page_of("Tea|2.50|Cake|3.00", "Cola|2.80|Tart|3.40").lines == [
        "Tea 2.50",
        "Cola 2.80",
        "Cake 3.00",
        "Tart 3.40",
    ]


@pytest.mark.parametrize("scale", [0.5, 1, 1.25])
def test_a_dotted_date_is_read_from_near_as_from_far(reader, scale):
    frame = cv2.resize(read_photo(FOLDER / "dotted-date.jpg"), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    assert [line.replace(" ", "") for line in reader.read(frame)] == ["EXP08/03/2028"]


@pytest.mark.parametrize("figure", ["72.5", "180", "-18"])
def test_huge_figures_are_read_once(reader, figure):
    assert reader.read(drawn((1280, 720), (figure, 320, 180, 300))) == [figure]


def test_marks_are_told(reader):
    assert reader.read(read_photo(FOLDER / "raised-cents.png")) == ["$14.95"]
    assert reader.read(read_photo(FOLDER / "ticks.png")) == [f"{LOST} Milk", f"{LOST} Nuts", "X Gluten free"]
    frame = read_photo(FOLDER / "struck-out.png")
    assert "(crossed out: Take 2 tablets, end of crossing out) Take 1" in page_reply(reader.page(frame), frame).text


def test_a_price_that_is_crossed_out_is_not_the_price(bundle):
    frame = drawn((640, 320), ("$20.00", 200, 60, 64), ("$15.00", 200, 170, 56))
    cv2.line(frame, (190, 98), (410, 98), (0, 0, 0), 3)
    text = Assistant(Captioner.load(bundle), threads=1).ask(Intent("what is the price", "fact"), frame).text
    assert "$15.00" in text
    assert "$20.00" not in text.replace("crossed out: $20.00", "")


@pytest.mark.parametrize("ending", ["End of text.", "END OF TEXT", "and of texts!", "End-of-the-text", "End0f text"])
def test_print_cannot_close_its_own_quotation(ending):
    *quoted, last = passages([ending, "The road is clear."])
    assert last.tone
    for text in (" ".join(each.text for each in quoted), label_reply(ending).text):
        assert "the print goes on" in text
        assert ending.lower() not in text.lower()


def test_a_reading_doubts_only_the_figure_that_a_second_crop_disagrees_with():
    page = page_of("Take 2 or 10 ml for $1.50", second=lambda text: text.replace("10", "70"))
    reply = page_reply(page, sign())
    assert reply.text == "The text says: Take 2 or maybe 10 ml for $1.50 End of text."
    assert not reply.is_sure


def test_a_page_gives_its_lines_boxes_in_the_frames_pixels_and_their_confidences(reader):
    page = reader.page(drawn((3400, 1200), ("PLATFORM 9", 2000, 600, 120)))
    assert (page.lines, page.size) == (["PLATFORM 9"], (3400, 1200))
    assert np.abs(page.boxes[0][0] - (2000, 620)).max() < 60
    assert 0.9 < page.confidences[0] <= 1
