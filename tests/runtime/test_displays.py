import itertools

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from edgecap_runtime import DisplayReader, TextReader, read_photo
from edgecap_runtime.language.en import print_answers as say
from edgecap_runtime.language.en.print_messages import UNREADABLE
from edgecap_runtime.language.en.print_questions import FactQuestion
from edgecap_runtime.reading.display_lines import with_displays
from edgecap_runtime.reading.display_recognition import Look
from edgecap_runtime.reading.display_strips import CHARACTERS
from edgecap_runtime.reading.facts.answer import Progress, answer_fact, find_fact
from edgecap_runtime.reading.page import Display, Line, Page
from edgecap_runtime.reading.passages import page_reply
from tests.helpers import CHECKOUT, edgecap
from tests.labels import page_of

PHOTOS = sorted((CHECKOUT / "tests/fixtures/displays").iterdir())
QUESTION = FactQuestion("display")
# These digits are plain strokes, and share no code with those that the networks learned from.
STROKES = {"a": (0, 0, 1, 0), "b": (1, 0, 1, 1), "c": (1, 1, 1, 2), "d": (0, 2, 1, 2), "e": (0, 1, 0, 2)}
STROKES |= {"f": (0, 0, 0, 1), "g": (0, 1, 1, 1)}
DIGITS = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")
LIT = {**dict(zip("0123456789", DIGITS, strict=True)), "-": "g", "E": "adefg", "r": "eg"}
LIQUID_CRYSTAL = {"ground": (150, 175, 160), "ink": (35, 40, 35)}
RED_LAMPS = {"ground": (15, 15, 20), "ink": (40, 40, 255)}


@pytest.fixture(scope="module")
def displays():
    return DisplayReader()


@pytest.fixture(scope="module")
def reader():
    return TextReader(1)


def shown(text, ground=LIQUID_CRYSTAL["ground"], ink=LIQUID_CRYSTAL["ink"], ghosts=False):
    """A window with digits 100 pixels high."""
    cells = sum(character in LIT for character in text)
    window = np.full((160, 80 * cells + 20 * text.count(":") + 90, 3), ground, np.uint8)
    faint = np.average([ground, ink], axis=0, weights=[12, 1]).tolist()
    left = 60
    for character in text:
        if character == ".":
            cv2.circle(window, (left - 17, 130), 6, ink, -1)
        elif character == ":":
            for y in (60, 100):
                cv2.circle(window, (left - 7, y), 6, ink, -1)
            left += 20
        else:
            for name, stroke in STROKES.items():
                start, end = np.reshape(stroke, (2, 2)) * (46, 48) + (left, 32)
                inset = np.sign(end - start) * 9
                if name in LIT[character] or ghosts:
                    cv2.line(window, start + inset, end - inset, ink if name in LIT[character] else faint, 10)
            left += 80
    return window


def in_view(window, height=100, degrees=0, slant=0, size=(1280, 720), across=0.5):
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, height / 100)
    matrix[:, :2] = matrix[:, :2] @ [(1, -slant), (0, 1)]
    matrix[:, 2] = np.multiply(size, (across, 0.5)) - matrix[:, :2] @ np.divide(window.shape[1::-1], 2)
    smooth = cv2.GaussianBlur(window, (0, 0), max(0.5, 40 / height))
    return cv2.warpAffine(smooth, matrix, size, borderValue=(205, 205, 210))


def box(left, top, width, height):
    return np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32) + np.float32([left, top])


def line(text, *place):
    return Line(text, box(*place), 0.99, 0.99)


@pytest.mark.parametrize("path", PHOTOS, ids=lambda path: path.stem)
def test_a_display_is_read_exactly_when_asked_about_and_in_a_page(reader, path):
    figure = path.stem.replace("minus", "")
    frame = read_photo(path)
    fact = answer_fact(reader, frame, "what does the thermometer say")
    assert fact.text.removesuffix(".").removesuffix(" °C") == f"The display says: {figure}"
    assert fact.is_sure
    assert [each.removesuffix(" °C") for each in reader.read(frame)] == [figure]


def test_displays_of_every_kind_are_mostly_read_and_never_firmly_misread(displays):
    random = np.random.default_rng(0)
    outcomes = []
    for index in range(40):
        whole = random.integers(1, 24)
        text = random.choice([f"{whole}0", f"-{whole}", f"{whole * 4}.{index % 10}", f"{whole}:{index:02}"])
        window = shown(text, **(LIQUID_CRYSTAL, RED_LAMPS)[index % 2], ghosts=index % 3 == 0)
        frame = in_view(window, random.uniform(30, 200), random.uniform(-12, 12), random.choice([0, 0.12]))
        outcomes += [(each.text == text, each.is_firm) for each in displays.read(frame)]
    assert (False, True) not in outcomes
    assert outcomes.count((True, True)) >= 32


def test_small_digits_are_found_in_a_1080p_frame(displays):
    (display,) = displays.read(in_view(shown("37.2"), height=26, size=(1920, 1080), across=0.8))
    assert display.text == "37.2"
    assert display.box.mean(axis=0) == pytest.approx((1536, 540), abs=8)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_display_on_its_side_or_upside_down_is_read_with_a_doubt(displays, degrees):
    found = displays.read(in_view(shown("36.9"), degrees=degrees))
    assert [(each.text, each.is_firm) for each in found] == [("36.9", False)]


def test_a_figure_at_the_edge_of_the_view_gets_a_doubt_since_it_may_have_lost_a_digit(reader):
    frame = in_view(shown("275"), across=0.04)  # the 2 is out of view
    assert answer_fact(reader, frame, QUESTION).text.startswith(f"The display says: 75. {say.UNSURE}")
    assert "maybe 75" in page_reply(reader.page(frame), frame).text


@pytest.mark.parametrize("text", ["88:88", "E4"])
def test_what_is_no_figure_is_declined(reader, text):
    frame = in_view(shown(text, **RED_LAMPS))
    fact = answer_fact(reader, frame, QUESTION)
    assert fact.quote is None
    assert fact.progress is Progress.NEAR
    assert reader.read(frame) == [UNREADABLE]


def test_a_word_in_segments_is_left_to_ocr(reader):
    frame = in_view(shown("Err", **RED_LAMPS))
    assert answer_fact(reader, frame, QUESTION).quote is None
    assert reader.read(frame) == ["Err"]


def test_a_digit_under_glare_is_not_left_out_of_a_firm_figure(displays):
    window = shown("4567")
    cv2.ellipse(window, (165, 80), (45, 90), 0, 0, 360, (255, 255, 255), -1)
    assert not any(each.is_firm for each in displays.read(in_view(window)))


def test_the_rows_of_a_monitor_are_said_from_the_top(reader):
    window = np.vstack([shown("128"), np.hstack([shown("")[:, :80], shown("84")])])
    assert answer_fact(reader, in_view(window), QUESTION).text == "The display says: 128, 84."


def test_the_unit_beside_the_digits_is_said(reader):
    window = Image.fromarray(np.hstack([shown("72.5"), shown("")]))
    ImageDraw.Draw(window).text((295, 75), "kg", LIQUID_CRYSTAL["ink"], ImageFont.load_default(56))
    assert answer_fact(reader, in_view(np.array(window)), QUESTION).text == "The display says: 72.5 kg."


@pytest.mark.parametrize("colours", [LIQUID_CRYSTAL, RED_LAMPS])
def test_ordinary_print_is_no_display(displays, colours):
    for text, size in itertools.product(["180", "21.5", "12:30", "-18", "1111", "SOS", "HELLO"], [30, 140]):
        picture = Image.new("RGB", (640, 360), colours["ground"])
        ImageDraw.Draw(picture).text((320, 180), text, colours["ink"], ImageFont.load_default(size), "mm")
        assert displays.read(np.array(picture)) == [], text


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 3000, 3), (3000, 25, 3), (25, 25, 3), (480, 640)])
def test_a_frame_of_any_shape_with_nothing_in_it_has_no_display(displays, shape):
    assert displays.read(np.random.default_rng(0).integers(0, 256, shape, np.uint8)) == []


def test_a_texts_probability_sums_all_of_its_alignments():
    steps = np.full((3, len(CHARACTERS)), 1e-12)
    steps[:, CHARACTERS.index("")] = 0.4
    steps[:, CHARACTERS.index("1")] = 0.6
    look = Look("1", box(0, 0, 1, 1), 1.0, np.log(steps))
    assert look.probability_of("11") == pytest.approx(0.6 * 0.4 * 0.6)
    assert look.probability_of("1") == pytest.approx(1 - 0.4**3 - 0.6 * 0.4 * 0.6)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([line("720", 90, 90, 200, 120), line("12.5", 150, 90, 170, 120), line("8", 20, 100, 50, 100)], ["72.5"]),
        ([line("725kg", 90, 90, 290, 120)], ["72.5 kg"]),
        ([line("72C", 90, 90, 220, 120)], ["72.5"]),
        ([line("Weight 725", 0, 90, 320, 120)], ["Weight", "72.5"]),
        ([line("LITRES", 120, 230, 150, 40), line("Pump 4", 100, 400, 150, 40)], ["Pump 4", "72.5 LITRES"]),
        ([line("kg", 320, 100, 40, 30), line("lb", 320, 160, 40, 30)], ["kg", "lb", "72.5"]),
        ([line("kg", 700, 100, 40, 30)], ["kg", "72.5"]),
    ],
)
def test_a_display_takes_the_place_of_what_ocr_made_of_it(lines, expected):
    merged, _ = with_displays(lines, [Display("72.5", box(100, 100, 200, 100), is_firm=True)])
    assert [each.text for each in merged] == expected


def test_a_doubtful_display_within_a_line_of_words_is_print():
    lines = [line("Take 2 tablets", 0, 90, 600, 120)]
    merged, kept = with_displays(lines, [Display("", box(200, 100, 60, 100))])
    assert [each.text for each in merged] == ["Take 2 tablets"]
    assert kept == []


def test_a_second_frame_does_not_lift_a_displays_doubt():
    pages = [Page(["75"], size=(640, 480), displays=(Display("75", box(left, 9, 99, 60)),)) for left in (3, 5)]
    assert not find_fact(pages[1], QUESTION, earlier=find_fact(pages[0], QUESTION)).is_sure


def test_the_marks_of_a_dial_are_not_taken_for_its_setting():
    assert find_fact(page_of("150", "200", "250"), QUESTION).text.startswith("I could not read a display.")
    assert find_fact(page_of("21.5"), QUESTION).text == f"The largest figure is 21.5. {say.UNSURE}"


def test_the_read_command_prints_a_displays_doubt(tmp_path):
    cv2.imwrite(str(tmp_path / "cut.png"), in_view(shown("275"), across=0.04))
    assert "maybe 75" in edgecap("read", tmp_path / "cut.png").stdout
