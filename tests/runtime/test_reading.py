import queue
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime import messages
from edgecap_runtime.camera.capture import Frame
from edgecap_runtime.live.reader import Reader, passages
from edgecap_runtime.scene.ocr import TextReader, in_reading_order
from tests.helpers import edgecap, offline, refusal, sign, wait_for

PAGE = [  # text, left, top and width, in reading order
    ("The headline over both", 0, 0, 420),
    ("first of the left", 0, 30, 200),
    ("second of the left", 0, 55, 190),
    ("first of the right", 230, 30, 200),
    ("second of the right", 230, 55, 180),
]
PRICES = [("Tea", 0, 0, 50), ("2.50", 300, 2, 50), ("Coffee", 0, 30, 90), ("3.10", 300, 29, 50)]


@pytest.mark.parametrize(
    ("pieces", "lines"), [(PAGE, [each[0] for each in PAGE]), (PRICES, ["Tea 2.50", "Coffee 3.10"])]
)
@given(degrees=st.floats(-25, 25), random=st.randoms())
def test_columns_are_read_down_and_tables_across_at_any_slant(pieces, lines, degrees, random):
    pieces = random.sample(pieces, len(pieces))
    corners = np.array([[(x, y), (x + width, y), (x + width, y + 24), (x, y + 24)] for _, x, y, width in pieces])
    slant = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    assert in_reading_order([each[0] for each in pieces], corners @ slant) == lines


def test_the_command_reads_offline_and_reports_a_bad_photo(tmp_path):
    for name, pixels in {"a": sign("PLATFORM 9", "$(rm) EXIT"), "b": sign(), "c": sign(size=(1, 9000))}.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), pixels)
    (tmp_path / "d.png").touch()
    result = edgecap("read", ".", "--threads", 1, cwd=tmp_path, env=offline(tmp_path / "offline"))
    assert "d.png is empty" in refusal(result)
    assert result.stdout.replace(" ", "") == "a.png\tPLATFORM9\na.png\t$(rm)EXIT\n"
    assert result.stderr.count("No text was found") == 2


def test_a_packet_is_read_in_order_whichever_way_up_it_is():
    lines, reader = ["Take one tablet", "twice a day", "with water"], TextReader(1)
    for turns in range(4):
        assert reader.read(np.ascontiguousarray(np.rot90(sign(*lines), turns))) == lines


def test_a_long_page_comes_in_passages_and_an_empty_one_says_why():
    lines = [f"This is line number {number} of a rather long letter" for number in range(30)]
    spoken = [each.text for each in passages(lines, sign())]
    assert " ".join(spoken) == " ".join([messages.TEXT_SAYS, *lines])
    assert max(map(len, spoken)) <= 160
    assert passages([], sign() * 0)[0].text.startswith("I found no text. Too dark.")


def test_the_button_reads_the_view_and_a_press_ends_the_work():
    posted, capture = queue.SimpleQueue(), SimpleNamespace(recent=[Frame(1, 0, sign("FIRST"))])
    with Reader(capture, 1, posted.put) as reader:
        reader.begin()
        process = wait_for(lambda: reader._engine._process)
        capture.recent = [Frame(2, 0, sign("GATE 12", "CLOSED"))]
        reader.begin()
        assert [each.text for each in posted.get(timeout=60).passages] == ["The text says: GATE 12, CLOSED"]
        assert process.poll() is not None
        reader.close()
