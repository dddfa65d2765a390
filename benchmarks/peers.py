"""The shipped INT8 bundles against their peers, on the same photos in one run, as a table and a chart."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import peer_workers
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter
from onnxruntime import quantization
from transformers import ResNetModel

from edgecap.bundles import find_bundle
from edgecap.data.caption_sets import CaptionSet, spread
from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.bench.results import Variant
from edgecap.evaluation.bench.table import markdown
from edgecap.evaluation.bench.worker import PHOTOS_PER_ROUND, BenchWorker, interleave
from edgecap.evaluation.bench.worker_process import load_variant, load_yardstick
from edgecap.evaluation.intervals import Scored
from edgecap.evaluation.wearer import Heard, WearerPhoto, naming_figures
from edgecap.progress import track
from edgecap.weights import DEFAULT_MODEL, SHIPPED
from edgecap_export.exporter import export
from edgecap_runtime import Captioner, describe, read_photo
from edgecap_runtime.model.vlm_folder import prepare_vlm
from edgecap_runtime.settings import DEFAULT_BEAM
from edgecap_runtime.system.board import processor

_KINDS = ("groceries", "clothes", "things", "places")
_CALIBRATION_PHOTOS = 32


class Program(NamedTuple):
    load: tuple[Any, ...]  # a function that is called in the program's own process, and its arguments
    captioner: Callable[[], Captioner] | None = None  # if it has one, which then says what the wearer would hear


def write_int8_resnet(folder: Path) -> Path:
    """By ONNX Runtime's own tools. Only its speed is wanted, so noise will do for calibration."""

    class OneInput:
        inputs = iter([{"pixels": peer_workers.RESNET_INPUT}])

        def get_next(self) -> Any:
            return next(self.inputs, None)

    network = ResNetModel.from_pretrained(peer_workers.RESNET, return_dict=False).eval()
    fp32 = folder / "fp32.onnx"
    int8 = folder / "int8.onnx"
    torch.onnx.export(
        network, (torch.from_numpy(peer_workers.RESNET_INPUT),), fp32, input_names=["pixels"], dynamo=False
    )
    quantization.quant_pre_process(fp32, fp32, skip_symbolic_shape=True)
    quantization.quantize_static(
        fp32, int8, OneInput(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return int8


def programs(data: Path, folder: Path, threads: int) -> dict[str, Program]:
    """What is made in `folder` is used again by a later run."""
    bundles = {name: find_bundle(name).folder for name in SHIPPED}
    for merging in ("none", "heavy"):
        bundles[f"{DEFAULT_MODEL}, --merge {merging}"] = bundle = folder / merging
        if not bundle.exists():
            export(SHIPPED[DEFAULT_MODEL], bundle, "int8", merging=merging)
    found = {
        name: Program(
            (load_variant, bundle, Variant(name, "cpu", "int8", DEFAULT_BEAM, threads)),
            partial(Captioner.load, bundle, threads=threads),
        )
        for name, bundle in sorted(bundles.items(), reverse=True)
    }
    examples = spread(CaptionSet(data / "coco/val.json").photos("val"), _CALIBRATION_PHOTOS)
    for name in (DEFAULT_MODEL, "se-resnet50"):
        if not (graphs := folder / f"openvino-{name}").exists():
            fp32 = find_bundle(name, precision="fp32").folder
            frames = [read_photo(each.path) for each in examples]
            peer_workers.write_openvino(fp32, graphs, frames, is_transformer=name == DEFAULT_MODEL)
        arguments = threads, graphs, bundles[name]
        found[f"{name} in OpenVINO"] = Program(
            (peer_workers.in_openvino, *arguments), partial(peer_workers.openvino_captioner, *arguments)
        )
    resnet = folder / "int8.onnx" if (folder / "int8.onnx").exists() else write_int8_resnet(folder)
    return found | {
        "SmolVLM-256M in our INT8": Program(
            (peer_workers.exported_smolvlm, threads, prepare_vlm(peer_workers.SMOLVLM))
        ),
        "SmolVLM-256M in PyTorch": Program((peer_workers.smolvlm, threads)),
        "The yardstick": Program((load_yardstick, threads)),
        "ResNet-50 pass, INT8, ONNX Runtime": Program((peer_workers.int8_resnet, threads, resnet)),
        "ResNet-50 pass, eager PyTorch": Program((peer_workers.eager_resnet, threads)),
    }


def named(program: Program, worker: BenchWorker, photos: Sequence[WearerPhoto], folder: Path) -> float:
    paths = [folder / photo.image for photo in photos]
    if program.captioner:
        captioner = program.captioner()
        said = [describe(captioner.look(read_photo(path))) for path in track(paths, worker.name)]
        texts = ["" if each.flaw else each.sentence or "" for each in said]
    else:
        texts = worker.caption(paths)
    return naming_figures([Heard(photo, text, True) for photo, text in zip(photos, texts, strict=True)])["named"] or 0


def draw(points: dict[str, tuple[float, float, float]], path: Path) -> None:
    """A point is milliseconds, the share that is named, and CIDEr."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True)
    for axes, title, column in zip(panels, ("Subject named, %", "CIDEr"), (1, 2), strict=True):
        for index, (name, point) in enumerate(points.items()):
            marker = "o" if name.partition(",")[0] in SHIPPED else "X"
            axes.plot(point[0], point[column], marker, color=f"C{index}", markersize=9, label=name)
        axes.set(xscale="log", xlabel="milliseconds a caption", title=title)
        axes.set_xticks([10, 30, 100, 300, 1000])
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with coco/ and wearer/")
    parser.add_argument("--rounds", type=int, default=6, help=f"of timing, with {PHOTOS_PER_ROUND} photos each")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--photos", type=int, default=100, help="for CIDEr, and as many for names. 0 for times alone")
    parser.add_argument("--output", type=Path, default=Path("runs/peers"), help="for the peers' models and the chart")
    options = parser.parse_args()
    captioned = CaptionSet(options.data / "coco/test.json").photos("test")
    timed = [each.path for each in spread(captioned, options.rounds * PHOTOS_PER_ROUND)]
    scored = spread(captioned, options.photos)
    listed = read_json_lines(options.data / "wearer/test.jsonl", WearerPhoto)
    to_name = [each for kind in _KINDS for each in spread([p for p in listed if p.kind == kind], options.photos // 4)]
    options.output.mkdir(parents=True, exist_ok=True)
    chosen = programs(options.data, options.output.absolute(), options.threads)
    # The workers import peer_workers.
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent.absolute()), *sys.path[1:]])
    with ExitStack() as stack:
        running = {
            name: stack.enter_context(closing(BenchWorker(name, timed[0], *each.load))) for name, each in chosen.items()
        }
        interleave(list(running.values()), timed, options.rounds)
        ours = running[DEFAULT_MODEL].latency_ms()["total"].median
        rows = []
        points = {}
        for name, worker in running.items():
            times = {stage: each.median for stage, each in worker.latency_ms().items()}
            row = {"Program": name, "Median ms": f"{times['total']:.1f}"}
            row[f"Against {DEFAULT_MODEL}"] = f"{times['total'] / ours:.2f}"
            row["Encoder ms"] = f"{times['encoder']:.1f}" if "encoder" in times else ""
            row |= {"Memory": f"{worker.peak_memory_mb:.0f} MB", "Named": "", "CIDEr": ""}
            if options.photos and any(worker.texts):
                texts = worker.caption([each.path for each in scored])
                cider = Scored.of(texts, [each.captions for each in scored]).cider()
                share = named(chosen[name], worker, to_name, options.data / "wearer")
                points[name] = times["total"], share, cider.value
                row |= {"Named": f"{share:.0f}", "CIDEr": str(cider)}
            rows.append(row)
    print(f"{markdown(rows)}\n\n{options.threads} threads, {processor()}")
    if points:
        smolvlms = sorted((name for name in points if name.startswith("SmolVLM")), key=points.__getitem__)
        for slower in smolvlms[1:]:
            del points[slower]
        draw(points, options.output / "peers.png")


if __name__ == "__main__":
    main()
