"""The shipped INT8 bundles against their peers, taking turns on the same photos in one run."""

import argparse
import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import peer_workers
import torch
from onnxruntime import quantization
from transformers import ResNetModel

from edgecap.bundles import find_bundle
from edgecap.data.caption_sets import CaptionSet, spread
from edgecap.evaluation.bench.benchmark import start
from edgecap.evaluation.bench.results import Variant
from edgecap.evaluation.bench.table import markdown
from edgecap.evaluation.bench.worker import PHOTOS_PER_ROUND, BenchWorker, interleave
from edgecap.evaluation.intervals import Scored
from edgecap.weights import DEFAULT_MODEL, SHIPPED
from edgecap_runtime.settings import DEFAULT_BEAM
from edgecap_runtime.system.board import processor


def write_int8_resnet(folder: Path) -> Path:
    """By ONNX Runtime's own tools. Only its speed is wanted, so noise will do for calibration."""

    class OneInput:
        inputs = iter([{"pixels": peer_workers.RESNET_INPUT}])

        def get_next(self) -> Any:
            return next(self.inputs, None)

    network = ResNetModel.from_pretrained(peer_workers.RESNET, return_dict=False).eval()
    fp32, int8 = folder / "fp32.onnx", folder / "int8.onnx"
    torch.onnx.export(
        network, (torch.from_numpy(peer_workers.RESNET_INPUT),), fp32, input_names=["pixels"], dynamo=False
    )
    quantization.quant_pre_process(fp32, fp32, skip_symbolic_shape=True)
    quantization.quantize_static(
        fp32, int8, OneInput(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return int8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="reference captions")
    parser.add_argument("--rounds", type=int, default=20, help=f"of {PHOTOS_PER_ROUND} photos each")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    photos = spread(CaptionSet(options.data).photos("test"), options.rounds * PHOTOS_PER_ROUND)
    paths, bundles = [photo.path for photo in photos], {name: find_bundle(name).folder for name in SHIPPED}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running = {
            name: stack.enter_context(
                start(Variant(name, "cpu", "int8", DEFAULT_BEAM, options.threads), folder, paths[0])
            )
            for name, folder in bundles.items()
        }
        peers: dict[str, tuple[Any, Path]] = {
            **{f"{name} in OpenVINO": (peer_workers.openvino_bundle, folder) for name, folder in bundles.items()},
            "ResNet-50 pass, INT8, ONNX Runtime": (peer_workers.int8_resnet, write_int8_resnet(scratch)),
            "ResNet-50 pass, eager PyTorch": (peer_workers.eager_resnet, scratch),
            "SmolVLM-256M-Instruct": (peer_workers.smolvlm, scratch),
        }
        os.environ["PYTHONPATH"] = str(Path(peer_workers.__file__).parent)  # where the workers import it from
        for name, (load, file) in peers.items():
            running[name] = stack.enter_context(closing(BenchWorker(name, paths[0], load, options.threads, file)))
        interleave(list(running.values()), paths, options.rounds)

    ours, rows = running[DEFAULT_MODEL].latency_ms()["total"].median, []
    for name, each in running.items():
        times, texts = each.latency_ms(), each.texts[: len(photos)]
        rows.append(
            {
                "Program": name,
                "Median ms": f"{times['total'].median:.1f}",
                f"Against {DEFAULT_MODEL}": f"{times['total'].median / ours:.2f}",
                "Encoder ms": f"{times['encoder'].median:.1f}" if "encoder" in times else "",
                "Memory": f"{each.peak_memory_mb:.0f} MB",
                "CIDEr": str(Scored.of(texts, [photo.captions for photo in photos]).cider()) if any(texts) else "",
            }
        )
    print(f"{markdown(rows)}\n\n{len(photos)} photos, {options.threads} threads, {processor()}")


if __name__ == "__main__":
    main()
