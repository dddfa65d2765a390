"""Where an exported vision-language model is kept, and how it gets there. Importing this loads no heavy library."""

import hashlib
import math
import shutil
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.child import Child
from edgecap_runtime.system.files import cache_folder, default_bundle_folder
from edgecap_runtime.system.storage import FolderFormat

DEFAULT_VLM = "HuggingFaceTB/SmolVLM-500M-Instruct"
REVISIONS = {DEFAULT_VLM: "753c1752602b5e739af7a7fa6947a635051897a3"}
IN_BUNDLE = "vlm"  # its folder there
INDEX = "index.json"
ENCODER = "encoder.onnx"
TABLE = "table.onnx"
DECODER = "decoder.onnx"
TOKENISER = "tokenizer.json"


def weights_of(graph: str) -> str:
    """Weights have a file of their own. ONNX Runtime then maps them, and never holds two whole copies."""
    return f"{graph}.data"


FILES = (ENCODER, TABLE, DECODER, TOKENISER, *map(weights_of, (ENCODER, TABLE, DECODER)))
BUNDLED_FILES = tuple(f"{IN_BUNDLE}/{name}" for name in (INDEX, *FILES))


class VlmParity(msgspec.Struct, frozen=True):
    """Against PyTorch in FP32."""

    image_similarity: float  # the mean cosine of the image tokens
    word_divergence: float  # the mean Kullback-Leibler divergence of the next token


class _Index(msgspec.Struct):
    format_version: int
    checksums: dict[str, str]
    source: str  # the pretrained model's name
    parity: VlmParity


VLM = FolderFormat(INDEX, _Index, 1, "Make it again, with `edgecap export --open-questions`.", FILES)


def cached_folder(name: str = DEFAULT_VLM) -> Path:
    """`name` is on Hugging Face, or is a folder, whose files may change."""
    identity: object = [name, REVISIONS.get(name)]
    if Path(name).is_dir():
        identity = sorted((str(each.resolve()), each.stat().st_mtime_ns) for each in Path(name).glob("*.*"))
    return (cache_folder() / "vlm" / hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]).absolute()


def find_vlm(bundle: str | None) -> Path | None:
    """The bundle's own, or else the one in the cache. It only looks, and leaves the checksums to whoever opens it."""
    folders = (Path(bundle or default_bundle_folder()).expanduser().absolute() / IN_BUNDLE, cached_folder())
    return next((folder for folder in folders if (folder / INDEX).is_file()), None)


def can_prepare() -> bool:
    return find_spec("torch") is not None


def prepare_vlm(name: str = DEFAULT_VLM) -> Path:
    """Downloads and exports it, unless the cache has it whole."""
    folder = cached_folder(name)
    with suppress(EdgecapError):
        VLM.open(folder)
        return folder
    if not can_prepare():
        raise EdgecapError(
            "Exporting the vision-language model needs the package torch.",
            "Install edgecap in full, or use a bundle from `edgecap export --open-questions -o FOLDER`.",
        )
    shutil.rmtree(folder, ignore_errors=True)  # a damaged index would not own its files
    source = str(Path(name).absolute()) if Path(name).is_dir() else name
    with closing(Child("The export", "edgecap_export")) as child:  # which gives PyTorch's memory back
        child.start(math.inf)
        child.ask(math.inf, "export_vlm", source, folder)
    return folder
