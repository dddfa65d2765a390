import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from edgecap_runtime import EdgecapError, read_photo
from edgecap_runtime.camera.photos import find_photos

BGR = np.zeros((32, 48, 3), np.uint8)
BGR[:16], BGR[16:, :16] = (204, 102, 0), (0, 51, 255)
RGB = Image.fromarray(BGR[..., ::-1].copy())


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGB", "bmp"), ("RGBA", "png"), ("P", "png"), ("P", "gif"), ("CMYK", "jpg"), ("CMYK", "tif"), ("RGB", "webp")],
)
def test_colour_modes_give_the_same_pixels(tmp_path, mode, suffix):
    path = tmp_path / f"à la plage.{suffix}"
    RGB.convert(mode).save(path, quality=100, lossless=True)
    assert np.abs(read_photo(path).astype(int) - BGR).mean() < 1


def test_grey_and_16_bit(tmp_path):
    grey = np.repeat(BGR[..., :1], 3, axis=2)
    for saved, expected in ((grey[..., 0], grey), (grey[..., 0] * np.uint16(257), grey), (BGR * np.uint16(257), BGR)):
        for name in ("photo.png", "photo.tif"):
            cv2.imwrite(str(tmp_path / name), saved)
            assert np.array_equal(read_photo(tmp_path / name), expected)


@pytest.mark.parametrize("mode", ["I", "F"])
def test_32_bit_pixels_are_refused(tmp_path, mode):
    RGB.convert(mode).save(tmp_path / "deep.tif")
    with pytest.raises(EdgecapError, match="8 or 16 bits"):
        read_photo(tmp_path / "deep.tif")


def test_transparent_pixels_are_white(tmp_path):
    Image.new("RGBA", (4, 4), (9, 99, 0, 0)).save(tmp_path / "clear.png")
    assert read_photo(tmp_path / "clear.png").min() == 255


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise to view
    RGB.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif, quality=100, subsampling=0)
    assert np.abs(read_photo(tmp_path / "turned.jpg").astype(int) - BGR).mean() < 1


def png_that_claims(side):
    png = bytearray(cv2.imencode(".png", BGR)[1])
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return png


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"some text", "not a photo"),
        (cv2.imencode(".jpg", BGR)[1].tobytes()[:-10], "(?i)truncated"),
        (png_that_claims(9_000), "limit of 80 megapixels"),
        (png_that_claims(60_000), "limit of 80 megapixels"),
    ],
    ids=["empty", "text", "truncated", "large", "enormous"],
)
def test_bad_photos_are_refused(tmp_path, content, message):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(EdgecapError, match=message):
        read_photo(tmp_path / "bad.jpg")


def test_folders_are_searched_in_any_letter_case_without_hidden_files(tmp_path):
    for name in ("B.JPG", "a/c.png", "._B.JPG", ".thumbnails/d.png", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_photos(tmp_path) == [tmp_path / "B.JPG", tmp_path / "a/c.png"]
