"""Barcodes and QR codes, from pixels to their numbers and text."""

import random

import cv2
import numpy as np
import pytest
import zxingcpp

from benchmarks.drawn_codes import Pose, label, photograph
from edgecap_runtime.reading import gtin
from edgecap_runtime.reading.code import Scan
from edgecap_runtime.reading.codes import scan
from edgecap_runtime.reading.links import hosts_in

EAN = "4006381333931"
TABLE_TOP = np.full((400, 520, 3), 150, np.uint8)


def read(frame):
    return [(code.symbology, code.text, code.gtin) for code in scan(frame).codes]


@pytest.mark.parametrize(
    ("drawn", "expected"),
    [
        ((EAN, "EAN13"), ("EAN-13", EAN, EAN)),
        (("012345000065", "UPCA"), ("UPC-A", "012345000065", "0012345000065")),
        (("0012345000065", "EAN13"), ("UPC-A", "012345000065", "0012345000065")),
        (("01234565", "UPCE"), ("UPC-E", "01234565", "0012345000065")),
        (("96385074", "EAN8"), ("EAN-8", "96385074", "0000096385074")),
        (("PARCEL-0042", "Code128"), ("Code 128", "PARCEL-0042", "")),
        (("Grüße\naus Köln", "QRCode"), ("QR Code", "Grüße\naus Köln", "")),
    ],
)
@pytest.mark.parametrize("turn", [0, 40, 90, 200])
def test_each_kind_is_read_at_any_angle(drawn, expected, turn):
    assert read(photograph(label(*drawn), Pose(module=2.2, turn=turn, noise=3), TABLE_TOP)) == [expected]


def test_a_medicines_data_matrix_gives_its_product():
    code = zxingcpp.create_barcode(f"(01)0{EAN}(17)280131", zxingcpp.BarcodeFormat.DataMatrix, gs1=True)
    (found,) = scan(np.asarray(code.to_image(scale=6))).codes
    assert found.gtin == EAN


def test_a_small_code_on_a_tin_is_read_in_a_1080p_frame():
    pose = Pose(module=2, turn=130, wrap=1.0, blur=0.4, noise=4, centre=(0.7, 0.3))
    (code,) = scan(photograph(label(EAN, "EAN13"), pose)).codes
    assert code.text == EAN
    assert code.centre == pytest.approx((0.7, 0.3), abs=0.03)


def test_the_code_nearest_to_the_middle_is_first():
    frame = photograph(label(EAN, "EAN13"), Pose(centre=(0.2, 0.3)))
    frame = photograph(label("96385074", "EAN8"), Pose(turn=30), frame)
    assert [code.text for code in scan(frame).codes] == ["96385074", EAN]


@pytest.mark.parametrize(
    ("digits", "pose"),
    [
        ("4983897253093", Pose(2.99, 177.3, 0, 0.006, 0.68, 1.56, 3.3)),
        ("4604613878498", Pose(3.08, 188.1, 0.46, 0.1, 0.66, 1.23, 7.4)),
        ("8602090806788", Pose(2.93, 117.4, 0, -0.15, 0.62, 0.54, 1.2)),
        ("6176668834470", Pose(3.02, 13.9, 0, -0.14, 0.69, 1.73, 1.6)),
        ("5996799767680", Pose(2.98, 142.3, 0.59, -0.02, 0.67, 1.49, 2.5)),
    ],
)
def test_blur_that_fools_the_check_digit_gives_no_wrong_number(digits, pose):
    for seed in range(4):
        result = scan(photograph(label(digits, "EAN13"), pose, TABLE_TOP, seed))
        assert [code.text for code in result.codes] == [digits] or result.near


def test_half_a_barcode_is_not_taken_for_a_short_one():
    chance = random.Random(0)
    for _ in range(60):
        printed = label("".join(chance.choices("123456789", k=12)), "EAN13")
        first_bar = np.flatnonzero(printed[len(printed) // 2] < 128)[0]
        printed[:, first_bar + 51 * 8 :] = printed[0, 0]  # hidden from just past its middle, as by glare
        assert not scan(photograph(printed, Pose(), TABLE_TOP)).codes


def test_a_barcode_that_cannot_be_read_is_near_and_other_stripes_are_not():
    assert scan(photograph(label(EAN, "EAN13")[:, :620], Pose(turn=20), TABLE_TOP)).near
    blind = np.tile(np.repeat(np.array([40, 220], np.uint8), 16), (500, 25))
    assert scan(photograph(blind, Pose(turn=20), TABLE_TOP)) == Scan()
    page = np.full((480, 640), 230, np.uint8)
    for row in range(30, 470, 22):
        cv2.putText(page, "Ingredients: wheat flour, milk, salt, 1111 lll III", (10, row), 0, 0.7, 20, 2)
    assert scan(page) == Scan()


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 5000, 3), (5000, 2, 3), (24, 24), (480, 640, 3)])
def test_noise_of_any_shape_has_no_code(shape):
    assert not scan(np.random.default_rng(0).integers(0, 256, shape, np.uint8)).codes


def test_upc_e_and_check_digits_agree_with_the_library():
    chance = random.Random(1)
    for last in "0123456789" * 5:
        code = zxingcpp.create_barcode("0" + "".join(chance.choices("3456789", k=5)) + last, zxingcpp.UPCE)
        (result,) = zxingcpp.read_barcodes(code.to_image(scale=2))
        assert gtin.from_upc_e(result.extra["UPCE"]) == result.text
        assert [gtin.has_check_digit(result.text[:-1] + digit) for digit in "0123456789"].count(True) == 1
        assert gtin.has_check_digit(result.text)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("https://www.example.org/menu?table=4", ["www.example.org"]),
        ("HTTP://EXAMPLE.ORG.:8080/", ["example.org"]),
        ("https://bank.example@evil.test/", ["evil.test"]),
        ("https://bank.example:443 sign in@evil.test/", ["evil.test"]),
        ("https://evil.test\\@bank.example/", ["evil.test"]),
        ("https://evil.test#@bank.example/", ["evil.test"]),
        ("https://bank.example\n.evil.test/", ["bank.example.evil.test"]),
        ("ht\ttps:evil.test", ["evil.test"]),
        ("https://%65vil\u3002test", ["evil.test"]),
        ("https://b\u0430nk.example", ["xn--bnk-6cd.example"]),
        ("http://0xC0000201/bank.example", ["192.0.2.1"]),
        ("https://evil.test/?next=https://bank.example", ["evil.test"]),
        ("example.org/menu", ["example.org"]),
        ("Our menu: https://example.org/a, or www.example.net.", ["example.org", "www.example.net"]),
        ("javascript:steal()//https://bank.example", []),
        ("intent://bank.example#Intent;package=evil;end", []),
        ("ann@example.org", []),
        ("12.50", []),
        pytest.param("a." * 2000 + "!", [], id="no backtracking"),
        ("http://", []),
    ],
)
def test_a_links_host_is_the_one_that_a_browser_would_go_to(text, hosts):
    assert hosts_in(text) == hosts
