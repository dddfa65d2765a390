"""Finds the models for listening and Piper's voices, downloading and preparing each at its first need."""

import hashlib
import math
import shutil
import sys
from contextlib import closing, nullcontext, suppress
from importlib.resources import files
from pathlib import Path

import msgspec

from edgecap.names import TABLE, standard_lexicon
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError, NonFatalError
from edgecap_runtime.language.en.words import DETERMINERS
from edgecap_runtime.listening import MATCHER, RECOGNISER
from edgecap_runtime.speech.natural_voice import VOICE_FILE
from edgecap_runtime.system.child import Child, serve
from edgecap_runtime.system.files import cache_folder
from edgecap_runtime.system.storage import FolderFormat

_WHISPER = "openai/whisper-base.en", "911407f4214e0e1d82085af863093ec0b66f9cd6"
_MINILM = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
_VOICES = "rhasspy/piper-voices", "787e2bde51f316fdd6727dbe37b765f37c766413"
# Files of edgecap_runtime that the classifier is fitted from, or by.
_SHAPE_THE_MATCHER = (
    "intent.py",
    "language/en/examples.py",
    "language/en/examples.toml",
    "language/en/grammar.py",
    "language/en/grammar.toml",
    "language/en/templates.py",
    "listening/classifier.py",
)
_INSTALLED = Path(sys.prefix, "share/edgecap/speech")  # by device/install.sh, since the service has no network


class _Index(msgspec.Struct):
    format_version: int
    checksums: dict[str, str]


_FORMAT = FolderFormat("index.json", _Index, 1, "Delete the folder.", ())


def find_speech_model(name: str, may_download: bool = True) -> Path:
    """The folder of MATCHER, RECOGNISER, or a Piper voice by its name."""
    cached = (cache_folder() / "speech" / f"{name}-{_fingerprint(name)}").absolute()
    for folder in (_INSTALLED / cached.name, cached):
        with suppress(EdgecapError):  # a copy that is missing or damaged is made again
            _FORMAT.open(folder)
            return folder
    what = f"The {name}" if name in (MATCHER, RECOGNISER) else f"The voice {name}"
    if not may_download:
        fix = "Its first use downloads it, while online. On a wearable, run device/install.sh again."
        raise NonFatalError(f"{what} is not downloaded yet.", fix)
    note(f"{what} is being downloaded and prepared. This happens once.")
    with closing(Child("The download", "edgecap.speech_models")) as child:  # which gives its memory back
        child.ask(math.inf, name, cached)
    for outdated in set(cached.parent.glob(f"{name}-{'?' * 8}")) - {cached}:
        shutil.rmtree(outdated, ignore_errors=True)
    return cached


def _fingerprint(name: str) -> str:
    """Of all that shapes the folder, so that an upgrade does not keep an old one."""
    if name == MATCHER:
        runtime = files("edgecap_runtime")
        shaping = [_MINILM[1].encode(), TABLE.read_bytes(), " ".join(sorted(DETERMINERS)).encode()]
        shaping += [(runtime / each).read_bytes() for each in _SHAPE_THE_MATCHER]
    elif name == RECOGNISER:
        shaping = [_WHISPER[1].encode(), (files("edgecap") / "whisper_conversion.py").read_bytes()]
    else:
        shaping = [_VOICES[1].encode()]
    return hashlib.sha256(b"".join(shaping)).hexdigest()[:8]


def _make(name: str, folder: Path) -> None:
    contents = _matcher() if name == MATCHER else _recogniser() if name == RECOGNISER else _voice(name)
    shutil.rmtree(folder, ignore_errors=True)  # a damaged index would not own its files
    _FORMAT.write(folder, contents)


def _download(origin: tuple[str, str], *names: str) -> list[Path]:
    from edgecap.models.hub import download

    return [download(origin[0], name, origin[1]) for name in names]


def _matcher() -> dict[str, bytes]:
    from edgecap_runtime.listening import classifier

    graph, tokeniser = _download(_MINILM, "onnx/model_quantized.onnx", "tokenizer.json")
    things = (phrase for thing in standard_lexicon().things.values() for phrase in thing.phrases)
    return classifier.fit(graph, tokeniser, things)


def _recogniser() -> dict[str, bytes]:
    from edgecap_runtime.listening.recogniser import TOKENISER

    weights, config, tokeniser = _download(_WHISPER, "model.safetensors", "config.json", "tokenizer.json")
    from edgecap.whisper_conversion import convert_whisper  # after a download that may fail, since it loads slowly

    return {**convert_whisper(weights, config, tokeniser), TOKENISER: tokeniser.read_bytes()}


def _voice(name: str) -> dict[str, bytes]:
    locale, speaker, quality = name.split("-")
    file = f"{locale.partition('_')[0]}/{locale}/{speaker}/{quality}/{name}.onnx"
    try:
        config, graph = _download(_VOICES, f"{file}.json", file)
    except EdgecapError as error:
        raise EdgecapError(error.cause, f"Check that it lists the voice {name}. {error.fix}") from None
    return {VOICE_FILE: graph.read_bytes(), f"{VOICE_FILE}.json": config.read_bytes()}


if __name__ == "__main__":
    serve(lambda: nullcontext(_make))
