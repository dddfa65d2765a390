"""Finds a folder's photos, and reads them as upright 8-bit BGR pixels."""

import logging
import os
import re
import stat
import struct
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.files import printable

_log = logging.getLogger(__name__)
# Pillow warns of odd metadata, and of sizes that we refuse ourselves. `catch_warnings` is not safe among threads.
warnings.filterwarnings("ignore", module=r"PIL\.")

_DRAFT_MARGIN = 1.6  # a JPEG's own reduction is a coarse filter, so ours is left some of the work
MAX_MEGAPIXELS = 80
MAX_SIDE = 65_535  # JPEG's own limit. Each row costs memory beyond its pixels, so a thin picture can take gigabytes
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF")
_PHOTO = re.compile(r"\.(jpe?g|jpe|jfif|mpo|png|webp|bmp|tiff?|gif|avif|hei[cf]|hif)\Z", re.IGNORECASE)
# Captions, notes and metadata, which nobody expects to be described. Any other file that is left out is named.
_COMPANION = re.compile(r"\.(txt|caption|md|[ct]sv|jsonl?|toml|xml|xmp|aae|ini|db)\Z", re.IGNORECASE)
# Thumbnails and deleted files: of Synology and QNAP drives, macOS, Windows, Lightroom, Apple Photos and galleries.
_OTHER_PROGRAMS = re.compile(
    r"/(@eaDir|[@#]recycle|#snapshot|@Recently-Snapshot|__MACOSX|\$RECYCLE\.BIN|System Volume Information"
    r"|[^/]*\.lrdata|[^/]*\.photoslibrary/resources|_*thumb(nail)?s)\Z",
    re.IGNORECASE,
)
_PIPES = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")  # as a shell names them


def find_photos(folder: Path, allow_none: bool = False) -> list[Path]:
    """The photos in and below a folder, in name order, without hidden files and folders."""
    return sorted(folder / name for name in photo_names(folder, allow_none))


def photo_names(folder: Path, allow_none: bool = False) -> list[str]:
    """Relative to the folder, and in no order. Names, since a large folder would need many Path objects."""
    if not folder.is_dir():
        raise EdgecapError(f"{folder} is not a folder.", "Name a folder of photos.")
    names: list[str] = []
    left_out: dict[str, list[str]] = {}  # by reason

    def leave_out(reason: str, path: str) -> None:
        left_out.setdefault(reason, []).append(path)

    def on_error(error: OSError) -> None:
        leave_out("folders that cannot be opened", error.filename)

    tops = [str(folder)]
    visited = set()
    above = set(map(str, folder.resolve().parents))
    for top in tops:  # linked folders come last, so a photo that can be reached twice counts once, by its own name
        for parent, folders, files in os.walk(top, onerror=on_error):
            listed = sorted(folders)
            folders.clear()
            if (real := os.path.realpath(parent)) in visited:
                continue
            visited.add(real)
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
            for name in (name for name in listed if not name.startswith(".")):
                if _OTHER_PROGRAMS.search(path := f"{parent}/{name}"):
                    leave_out("other programs' thumbnails and deleted files", path)
                elif not Path(path).is_symlink():
                    folders.append(name)
                elif os.path.realpath(path) in above:
                    leave_out("links that lead above the folder", path)
                else:
                    tops.append(path)
            for name in (name for name in files if not name.startswith(".")):
                if is_photo_name(name):
                    names.append(prefix + name)
                elif not _COMPANION.search(name):
                    leave_out("files that are not photos of a known format", f"{parent}/{name}")
    for reason, paths in left_out.items():
        more = f" and {len(paths) - 1} more" if paths[1:] else ""
        _log.warning("Left out %s: %s%s.", reason, printable(min(paths)), more)
    if not names and not allow_none:
        raise no_photos(folder)
    return names


def is_photo_name(name: str) -> bool:
    return bool(_PHOTO.search(name))


def no_photos(folder: Path) -> EdgecapError:
    return EdgecapError(f"{folder} holds no photos.", f"Name a folder with {', '.join(_FORMATS)} files.")


def read_photo(path: str | os.PathLike[str], size: int | None = None) -> Pixels:
    """With the `size` that a model will shrink it to, a large JPEG is decoded at up to an eighth of its own."""
    limits = f"{MAX_MEGAPIXELS} megapixels, or of {MAX_SIDE:,} pixels on a side"
    too_large = EdgecapError(f"{path} is over the limit of {limits}.", "Shrink it first.")
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode) and not str(path).startswith(_PIPES):  # reading might never end
            raise EdgecapError(f"{path} is not an ordinary file.", "Name a photo.")
        with Path(path).open("rb") as file:
            if not (start := file.peek()):
                raise EdgecapError(f"{path} is empty.", "Replace it with a whole copy.")
            if is_heif_family := start[4:8] == b"ftyp":
                from pillow_heif import register_heif_opener  # only now, so that no start waits for libheif

                register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
            with Image.open(file, formats=_FORMATS[-2:] if is_heif_family else _FORMATS[:-2]) as image:
                if image.width * image.height > MAX_MEGAPIXELS * 1_000_000 or max(image.size) > MAX_SIDE:
                    raise too_large
                if size:
                    image.draft(None, (round(_DRAFT_MARGIN * size),) * 2)
                ImageOps.exif_transpose(image, in_place=True)
                if image.mode in ("F", "I"):  # neither says which value is white
                    raise EdgecapError(f"{path} has floating-point or 32-bit pixels.", "Save it with 8 or 16 bits.")
                rgb = _as_rgb(image)
                return np.frombuffer(bytearray(rgb.tobytes("raw", "BGR")), np.uint8).reshape(-1, rgb.width, 3)
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise EdgecapError(f"{path} does not exist.", "Check the path.") from None
    except PermissionError:
        raise EdgecapError(f"{path} may not be read by this user.", "Check its permissions.") from None
    except UnidentifiedImageError:
        raise EdgecapError(
            f"{path} is not a photo that can be read.", f"Save it as one of {', '.join(_FORMATS)}."
        ) from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError, struct.error) as error:  # by decoder
        raise EdgecapError(f"{path} cannot be read ({str(error).strip()}).", "Replace it with a whole copy.") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # what lies under a transparent pixel is not what a viewer shows
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
