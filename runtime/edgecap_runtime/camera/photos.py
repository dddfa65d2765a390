"""Photo files as upright 8-bit BGR pixels."""

import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError

MAX_MEGAPIXELS = 80
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
# HEIC and AVIF are listed so that a phone's photos are reported as unreadable, not passed over in silence.
_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".heic", ".avif")


def find_photos(folder: Path, allow_none: bool = False) -> list[Path]:
    """The photos in and below a folder, in name order, without hidden files and folders."""
    return sorted(folder / name for name in photo_names(folder, allow_none))


def photo_names(folder: Path, allow_none: bool = False) -> list[str]:
    """Relative to the folder, and in no order. Names, since a large folder would need many Path objects."""
    if not folder.is_dir():
        raise EdgecapError(f"{folder} is not a folder.", "Name a folder of photos.")
    names = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        names += [prefix + name for name in files if name.lower().endswith(_SUFFIXES) and not name.startswith(".")]
    if not names and not allow_none:
        raise no_photos(folder)
    return names


def no_photos(folder: Path) -> EdgecapError:
    return EdgecapError(f"{folder} holds no photos.", f"Name a folder with {', '.join(_FORMATS)} files.")


def read_photo(path: str | os.PathLike[str]) -> Pixels:
    too_large = EdgecapError(f"{path} is over the limit of {MAX_MEGAPIXELS} megapixels.", "Shrink it first.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of odd metadata, and of sizes that we refuse below
            with Image.open(path, formats=_FORMATS) as image:
                if image.width * image.height > MAX_MEGAPIXELS * 1_000_000:
                    raise too_large
                ImageOps.exif_transpose(image, in_place=True)
                if image.mode in ("F", "I"):  # neither says which value is white
                    raise EdgecapError(f"{path} has floating-point or 32-bit pixels.", "Save it with 8 or 16 bits.")
                rgb = _as_rgb(image)
                return np.frombuffer(bytearray(rgb.tobytes("raw", "BGR")), np.uint8).reshape(-1, rgb.width, 3)
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise EdgecapError(f"{path} does not exist.", "Check the path.") from None
    except UnidentifiedImageError:
        cause = "is empty" if Path(path).stat().st_size == 0 else "is not a photo that can be read"
        raise EdgecapError(f"{path} {cause}.", f"Save it as one of {', '.join(_FORMATS)}.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise EdgecapError(f"{path} cannot be read ({error}).", "Replace it with a whole copy.") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # what lies under a transparent pixel is not what a viewer shows
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
