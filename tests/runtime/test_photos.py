import os
import struct
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from edgecap_runtime import EdgecapError, read_photo
from edgecap_runtime.camera.photos import find_photos
from tests.helpers import call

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


def png_that_claims(width, height=None):
    png = bytearray(cv2.imencode(".png", BGR)[1])
    png[16:24] = struct.pack(">II", width, height or width)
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
        (png_that_claims(1, 79_000_000), "65,535 pixels on a side"),
    ],
    ids=["empty", "text", "truncated", "large", "enormous", "thin"],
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


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "a.heif", "a.avif", "misnamed.jpg"])
def test_phones_photos_are_read_upright(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned, options = RGB.rotate(90, expand=True), {"exif": exif.tobytes(), "quality": 100}
    if name.endswith("avif"):
        turned.save(tmp_path / name, subsampling="4:4:4", **options)
    else:
        pillow_heif.from_pillow(turned).save(tmp_path / name, chroma=444, **options)
    (photo,) = find_photos(tmp_path)
    assert np.abs(read_photo(photo).astype(int) - BGR).mean() < 2
    photo.write_bytes(photo.read_bytes()[:-40])
    with pytest.raises(EdgecapError, match="be read"):
        read_photo(photo)


def test_other_photos_do_not_load_libheif_and_may_come_through_a_pipe(tmp_path):
    RGB.save(tmp_path / "a.png")
    code = "import sys, edgecap_runtime as e; print(e.read_photo('/dev/stdin').shape, 'pillow_heif' in sys.modules)"
    assert (
        call("sh", "-c", 'cat "$0" | "$1" -c "$2"', tmp_path / "a.png", sys.executable, code) == "(32, 48, 3) False\n"
    )


def test_a_fifo_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "m.jpg")
    with pytest.raises(EdgecapError, match="not an ordinary file"):
        read_photo(*find_photos(tmp_path))


def test_only_the_users_photos_count_each_once_and_the_rest_is_named(tmp_path, caplog):
    album = tmp_path / "album"
    others = ["@eaDir/a.jpg/THUMB.jpg", "$RECYCLE.BIN/b.jpg", "Previews.lrdata/c.jpg", "Thumbnails/d.jpg"]
    for name in ["3d.mpo", "trip/a.jpg", "../outside/b.jpg", "../unrelated/c.jpg", "raw.dng", "a.xmp", *others]:
        (album / name).parent.mkdir(parents=True, exist_ok=True)
        (album / name).touch()
    for link, target in {"linked": "../outside", "again": "trip", "trip/loop": "..", "up": ".."}.items():
        (album / link).symlink_to(target)
    assert find_photos(album) == [album / name for name in ("3d.mpo", "linked/b.jpg", "trip/a.jpg")]
    named = {message.rpartition("/")[2] for message in caplog.messages}
    assert named == {"$RECYCLE.BIN and 3 more.", "up.", "raw.dng."}
