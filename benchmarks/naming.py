"""How often the shipped models and SmolVLM name the subject, on the same sample of photos like a wearer's."""

import argparse
from collections.abc import Callable
from pathlib import Path

import peer_workers

from edgecap.data.caption_sets import spread
from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.bench.table import markdown
from edgecap.evaluation.wearer import Heard, WearerPhoto, naming_figures
from edgecap.progress import track
from edgecap.weights import SHIPPED
from edgecap_runtime import Captioner, describe, read_photo
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends.onnxruntime import default_threads

KINDS = ("groceries", "clothes", "things", "places", "first-person")
Speaker = Callable[[Pixels], tuple[str, bool]]  # what is said, and whether plainly


def ours(name: str) -> Speaker:
    captioner = Captioner.load(name)

    def speak(frame: Pixels) -> tuple[str, bool]:
        said = describe(captioner.look(frame))
        return "" if said.flaw else said.sentence or "", said.kind == "plain"

    return speak


def smolvlm() -> Speaker:
    work = peer_workers.smolvlm(default_threads(), Path())
    return lambda frame: (work(frame)[0], True)  # it never hedges


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the wearer set's test.jsonl")
    parser.add_argument("--photos", type=int, default=20, help="of each kind")
    options = parser.parse_args()
    listed = read_json_lines(options.data, WearerPhoto)
    photos = [each for kind in KINDS for each in spread([p for p in listed if p.kind == kind], options.photos)]
    rows = []
    for name in (*SHIPPED, peer_workers.SMOLVLM):
        speak = ours(name) if name in SHIPPED else smolvlm()
        heard = [Heard(each, *speak(read_photo(options.data.parent / each.image))) for each in track(photos, name)]
        figures = {key: f"{value:.0f}" for key, value in naming_figures(heard).items() if value is not None}
        rows.append({"Model": name, **figures})
    print(markdown(rows))


if __name__ == "__main__":
    main()
