import difflib
import json
import random
import shutil

import cv2
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from edgecap.names import standard_lexicon
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.language.en import print_messages
from edgecap_runtime.model.heads.presence import NO_DETECTIONS, Detections
from edgecap_runtime.reading.ocr import TextReader
from edgecap_runtime.reading.page import Line, text_of
from edgecap_runtime.reading.passages import label_passage, passages
from edgecap_runtime.reading.reading_order import in_reading_order
from edgecap_runtime.scene.mostly_text import BOOK, PRINTED, is_mostly_text
from tests.helpers import CHECKOUT, edgecap, noisy, offline, refusal, sign

PAGE = [  # text, left, top and width, in reading order
    ("The headline over both", 0, 0, 420),
    ("first of the left", 0, 30, 200),
    ("second of the left", 0, 55, 190),
    ("first of the right", 230, 30, 200),
    ("second of the right", 230, 55, 180),
]
PRICES = [("Tea", 0, 0, 50), ("2.50", 300, 2, 50), ("Coffee", 0, 30, 90), ("3.10", 300, 29, 50)]


LEAFLET = ["Keep it in a cool place", "Do NOT take this medicine", "if you are pregnant"]
WORDS = """a bus cat is eating on the sink while two people sit near an open window with some flowers do not take this
medicine if you are under 16 years old or have had 2 doses in one day. Keep out of sun, and swim no more"""


@pytest.fixture(scope="module")
def reader():
    return TextReader(1)


def printed(lines, size=24):
    font = ImageFont.load_default(size)
    page = Image.new("RGB", (round(max(map(font.getlength, lines))) + 60, size * 3 // 2 * len(lines) + 60), "#e0e0dc")
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((30, 30 + size * 3 // 2 * number), line, "black", font)
    return np.array(page)


@pytest.mark.parametrize(
    ("pieces", "lines"), [(PAGE, [each[0] for each in PAGE]), (PRICES, ["Tea 2.50", "Coffee 3.10"])]
)
@given(degrees=st.floats(-25, 25), shuffler=st.randoms())
def test_columns_are_read_down_and_tables_across_at_any_slant(pieces, lines, degrees, shuffler):
    pieces = shuffler.sample(pieces, len(pieces))
    corners = np.array([[(x, y), (x + width, y), (x + width, y + 24), (x, y + 24)] for _, x, y, width in pieces])
    slant = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    rows = in_reading_order([Line(each[0], box) for each, box in zip(pieces, corners @ slant, strict=True)])
    assert list(map(text_of, rows)) == lines


def test_the_command_reads_offline_and_reports_a_bad_photo(tmp_path):
    for name, pixels in {"a": sign("PLATFORM 9", "$(rm) EXIT"), "b": sign(), "c": sign(size=(1, 9000))}.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), pixels)
    (tmp_path / "d.png").touch()
    result = edgecap("read", ".", "--threads", 1, cwd=tmp_path, env=offline(tmp_path / "offline"))
    assert "d.png is empty" in refusal(result)
    assert result.stdout.replace(" ", "") == "a.png\tPLATFORM9\na.png\t$(rm)EXIT\n"
    assert result.stderr.count("No text was found") == 2


def test_the_command_prints_any_text_under_an_ascii_locale_and_marks_what_it_cannot_read(tmp_path):
    shutil.copy(CHECKOUT / "tests/fixtures/prices-and-units.png", tmp_path / "a.png")
    cv2.imwrite(str(tmp_path / "b.png"), smudged(printed(LEAFLET), 5))
    result = edgecap("read", ".", cwd=tmp_path, env={"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0})
    lines = [row.split("\t")[1] for row in result.stdout.splitlines()]
    assert lines == ["Soup $4.50", "Dose 250 μg", "Take 1/2 tablet", LEAFLET[0], "[unreadable]", LEAFLET[2]]


def test_a_packet_is_read_in_order_whichever_way_up_it_is(reader):
    lines = ["Take one tablet", "twice a day", "with water"]
    for turns in range(4):
        assert reader.read(np.ascontiguousarray(np.rot90(sign(*lines), turns))) == lines


def test_lines_that_run_another_way_than_the_page_are_read_too(reader):
    page = np.full((400, 500, 3), (224, 224, 220), np.uint8)
    parts = ["Keep this leaflet in a safe place"], ["Do not swallow"], ["Batch number"]
    for turns, lines, top, left in zip((0, 2, 1), parts, (0, 90, 180), (0, 0, 380), strict=True):
        part = np.rot90(printed(lines), turns)
        page[top : top + part.shape[0], left : left + part.shape[1]] = part
    assert reader.read(page) == [lines[0] for lines in parts]


def smudged(page, sigma, columns=slice(None)):
    """In its second line."""
    page[64:100, columns] = cv2.GaussianBlur(page[64:100, columns], (0, 0), sigma)
    return page


@pytest.mark.parametrize("sigma", [2, 3, 5])
@pytest.mark.parametrize("columns", [slice(None), slice(62, 118), slice(28, 118)], ids=["line", "NOT", "Do NOT"])
def test_a_smudge_is_read_rightly_or_said_to_be_unreadable(reader, sigma, columns):
    page = smudged(printed(LEAFLET), sigma, columns)
    first, second, third = reader.read(np.ascontiguousarray(np.rot90(page, 2 * (sigma == 3))))
    assert [first, third] == LEAFLET[::2]
    assert print_messages.UNREADABLE in second or second.replace(" ", "").startswith("DoNOTtakethis")


@pytest.mark.parametrize("squeeze", [1, 0.75])
def test_a_smudge_within_one_detected_line_is_not_passed_over(reader, squeeze):
    box = np.array([(24, 64), (324, 64), (324, 98), (24, 98)], np.float32)
    line = reader._recogniser.recognise(smudged(printed(LEAFLET), 6, slice(62, 118)), box, squeeze)
    assert line.text.split()[:3] == ["Do", print_messages.UNREADABLE, "take"]


def test_borders_rules_and_noise_are_no_smudges(reader):
    page = cv2.rectangle(printed(LEAFLET), (8, 8), (335, 160), (0, 0, 0), 2)
    assert reader.read(noisy(cv2.line(page, (30, 96), (300, 96), (0, 0, 0), 2))) == LEAFLET


def in_view(size, *parts):
    """Each part is pixels, with their top and left, which may lie outside the view."""
    view = Image.new("RGB", size, "#e0e0dc")
    for pixels, top, left in parts:
        view.paste(Image.fromarray(pixels), (left, top))
    return np.array(view)


@pytest.mark.parametrize("size", [11, 14])
def test_small_print_under_a_heading_is_read_at_1080p(reader, size):
    parts = (printed(["Tablets"], 120), 200, 600), (printed(LEAFLET, size), 500, 680)
    lines = reader.read(in_view((1920, 1080), *parts))
    assert [line.replace(" ", "") for line in lines] == [line.replace(" ", "") for line in ["Tablets", *LEAFLET]]


def test_large_print_is_found_in_a_third_of_the_pixels(reader, monkeypatch):
    model, shown = reader._detector._model, []
    monkeypatch.setattr(
        model, "run", lambda pixels, *rest, run=model.run: shown.append(pixels.size) or run(pixels, *rest)
    )
    view = in_view((1600, 900), (printed(LEAFLET, 60), 200, 300))
    assert reader.read(view) == LEAFLET
    assert sum(shown) < view.size / 3


def test_squeezing_loses_no_repeated_figure_and_threads_change_nothing(reader):
    lines = ["Call 0800 111 4477 or 1100 2233", "Fill all 11 little bottles with 1000 ml", "Lot 99887711"]
    assert reader.read(printed(lines)) == TextReader(2).read(printed(lines)) == lines


@settings(max_examples=12, deadline=None, derandomize=True)
@given(height=st.sampled_from([1, 3, 31, 70, 200]), width=st.sampled_from([1, 33, 513, 3300]), turned=st.booleans())
def test_a_view_of_any_shape_is_taken(reader, height, width, turned):
    view = in_view((width, height), (printed(["EXIT"], 40), -20, 0))
    view = np.ascontiguousarray(np.rot90(view, turned))
    page, label = reader.page(view), reader.label(view)
    if height >= 70 and width == 513:
        assert page.lines == ["EXIT"]
    elif min(height, width) <= 3:
        assert (page.lines, page.cut_off, page.largest_words, label) == ([], (), "", "")


@pytest.mark.parametrize(
    ("size", "top", "left", "edges"),
    [
        ((480, 320), 60, 60, ()),
        ((480, 320), -28, -24, ()),  # close to two edges, and whole
        ((480, 320), 60, -80, ("left",)),
        ((480, 320), 60, 240, ("right",)),
        ((480, 320), -46, 60, ("top",)),
        ((480, 320), 166, -80, ("left", "bottom")),
        ((170, 320), 60, -80, ("left", "right")),
        ((700, 160), -20, -80, ("left",)),
    ],
)
def test_the_edges_that_text_runs_off_are_those_of_the_view(reader, size, top, left, edges):
    view = in_view(size, (printed([*LEAFLET, "or under 16 years old"]), top, left))
    assert reader.page(view).cut_off == edges
    opposite = {"left": "right", "right": "left", "top": "bottom", "bottom": "top"}
    assert set(reader.page(np.ascontiguousarray(np.rot90(view, 2))).cut_off) == {opposite[edge] for edge in edges}


def carton():
    """With small print and a barcode's figures, before a shelf with a price, and with a tag that the view cuts."""
    front = (
        (printed(["Oat", "Drink"], 56), 60, 220),
        (printed(["shake well before use", "7394376616037"], 15), 260, 220),
    )
    return in_view((640, 480), *front, (printed(["24.90"], 60), 340, 440), (printed(["Orange juice"], 22), 10, -60))


def test_a_label_is_its_largest_words_and_not_what_lies_behind(reader):
    page = reader.page(carton())
    assert reader.label(carton()) == reader.label(np.rot90(carton(), 2).copy()) == page.largest_words == "Oat Drink"
    assert "juice" in " ".join(page.lines)
    assert page.cut_off == ()
    assert label_passage(reader.label(carton())).text == "It says Oat Drink."


@pytest.mark.parametrize(
    ("lines", "words"), [(["NO", "SUGAR"], "NO SUGAR"), (["X"], ""), (["73943766"], ""), ([" "], "")]
)
def test_a_label_keeps_its_short_words_and_has_no_lone_letter_or_barcode(reader, lines, words):
    text = printed(lines, 60)
    assert reader.label(in_view((480, 360), (text, 180 - len(text) // 2, 240 - text.shape[1] // 2))) == words


def test_the_command_says_which_way_to_move(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), in_view((480, 320), (printed(LEAFLET), 60, -80)))
    result = edgecap("read", "a.png", cwd=tmp_path)
    assert "Move the camera left." in result.stderr and "Move" not in result.stdout
    assert json.loads(edgecap("read", "a.png", "--json", cwd=tmp_path).stdout)["cut_off"] == ["left"]


def test_mostly_text_needs_both_a_printed_thing_and_its_print():
    lexicon = standard_lexicon()

    def fires(subject, pixels):
        probabilities = np.array([name in lexicon.lineage(subject) for name in lexicon.things])
        detections = Detections(lexicon, *[probabilities.astype(np.float32)] * 4)
        return is_mostly_text(detections, preprocess(pixels, 224))

    words = WORDS.split()
    page = printed([" ".join(words[start : start + 8]) for start in range(14)])
    tilted = cv2.warpAffine(
        page, cv2.getRotationMatrix2D((220, 280), 20, 0.9), page.shape[1::-1], borderValue=(60, 90, 140)
    )
    blank = cv2.rectangle(np.full_like(page, 220), (60, 60), (380, 480), (0, 0, 0), 3)
    assert fires("a letter", page) and fires("a menu", tilted) and fires("a notebook", page)
    assert not (fires("a letter", blank) or fires("a dog", page) or fires("a notebook", sign("NOTES")))
    assert not is_mostly_text(NO_DETECTIONS, preprocess(page, 224))
    names = {*PRINTED, BOOK}
    assert all(names.intersection(lexicon.lineage(name)) == {name} for name in names)


def test_reading_gives_its_memory_back(reader):
    reader.read(sign("EXIT"))
    before = psutil.Process().memory_info().rss
    for height in (700, 500, 600):
        reader.read(sign("EXIT", size=(height, 800)))
    assert psutil.Process().memory_info().rss - before < 30 * 2**20


@pytest.mark.slow
@pytest.mark.parametrize("turns", [0, 2], ids=["upright", "upside down"])
def test_no_line_of_200_lines_of_clean_print_is_lost(reader, turns):
    chooser, exact = random.Random(0), 0
    for size in range(16, 36, 2):
        lines = [" ".join(chooser.choices(WORDS.split(), k=chooser.randint(2, 12))) for _ in range(20)]
        read = reader.read(np.ascontiguousarray(np.rot90(printed(lines, size), turns)))
        for line, found in zip(lines, read, strict=True):
            assert difflib.SequenceMatcher(None, line.replace(" ", ""), found.replace(" ", "")).ratio() > 0.9
            exact += line == found
    print(exact, "of 200 lines are exact")
    assert exact >= 190


def said(lines, flaw=None):
    return [each.text for each in passages(lines, flaw)]


def test_a_long_page_comes_in_passages_and_an_empty_one_says_why():
    lines = [f"This is line number {number} of a rather long letter" for number in range(30)]
    assert " ".join(said(lines)) == " ".join([print_messages.TEXT_SAYS, *lines, "End of text."])
    assert max(map(len, said(lines))) <= 175
    assert said([], "dark")[0].startswith("I found no text. Too dark.")


@pytest.mark.parametrize(
    ("edges", "advice"),
    [
        (("left",), "The text runs off the left. Move the camera left."),
        (("right", "top"), "The text runs off the right and the top. Move the camera right and up."),
        (("left", "top", "bottom"), "The text does not fit in the view. Move the camera back."),
    ],
)
def test_the_way_to_move_is_said_before_the_text(edges, advice):
    assert [each.text for each in passages(["EXIT"], None, edges)] == [advice, *said(["EXIT"])]


def test_a_label_is_spoken_as_a_person_would_say_it():
    assert label_passage("Aspirin 250 mg").text == "It says Aspirin 250 milligrams."
    assert label_passage("Oatly!").text == "It says Oatly!"


def test_what_could_not_be_read_is_said_to_be_so():
    lost = print_messages.UNREADABLE
    assert said(["Take one", lost, lost, "a day"])[0] == "The text says: Take one, something that I cannot read, a day"
    assert said([lost, lost]) == [print_messages.ALL_UNREADABLE]


def test_figures_on_two_lines_are_not_run_together_and_a_figure_keeps_its_unit():
    assert said(["Step 1", "1/2 tablet of 250", "mg"])[0] == "The text says: Step 1, half a tablet of 250 milligrams"
