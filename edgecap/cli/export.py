"""`edgecap export`"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from typer import Option

from edgecap.cli.build import build_engines
from edgecap.cli.options import Images, Json, SkipMissing
from edgecap.cli.output import describe_parity, print_json, print_row
from edgecap.progress import note
from edgecap.weights import DEFAULT_MODEL, find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends.tensorrt import gpu
from edgecap_runtime.model.bundle import Precision, open_bundle
from edgecap_runtime.model.vlm_folder import cached_folder, prepare_vlm
from edgecap_runtime.system.files import default_bundle_folder

if TYPE_CHECKING:
    from edgecap_export.exporter import ExportReport


def export(
    int8: Annotated[bool, Option("--int8", help="Quantise. This is the default.")] = False,
    fp16: Annotated[bool, Option("--fp16", help="Half precision, for TensorRT.")] = False,
    fp32: Annotated[bool, Option("--fp32", help="Keep full precision.")] = False,
    checkpoint: Annotated[str, Option(help="A shipped name, or a folder made by `edgecap train`.")] = DEFAULT_MODEL,
    target: Annotated[
        Literal["cpu", "tensorrt"] | None,
        Option(help="tensorrt adds graphs for a GPU, and needs none. Default: tensorrt where that is usable."),
    ] = None,
    calib: Annotated[Path | None, Option(help="Measure the INT8 ranges again, on the photos in this folder.")] = None,
    merge: Annotated[
        Literal["none", "light", "heavy"] | None,
        Option(help="How many of SigLIP 2's tokens the CPU merges. Default: light. heavy suits a Raspberry Pi."),
    ] = None,
    max_drop: Annotated[
        float | None, Option(min=0, help="Keep enough layers in floating point to lose at most this much CIDEr.")
    ] = None,
    data: Annotated[Path | None, Option(help="Validation captions, on which --max-drop is measured.")] = None,
    images: Images = None,
    split: Annotated[str, Option(help="Which split, where the data has them.")] = "val",
    skip_missing: SkipMissing = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The bundle's folder. Default: the one that `run` uses.")
    ] = None,
    text_encoder: Annotated[
        bool,
        Option(help="With -o, add the 170 MB that `find` and `search` need for phrases outside the table of names."),
    ] = True,
    open_questions: Annotated[
        bool | None,
        Option(help="Download the model for open questions, and with -o add its 520 MB. Default: if it is downloaded."),
    ] = None,
    build: Annotated[bool, Option(help="Build the engines at once, where TensorRT is usable.")] = True,
    as_json: Json = False,
) -> None:
    """Make a bundle from a checkpoint, and check it against PyTorch."""
    if int8 + fp16 + fp32 > 1:
        raise EdgecapError("Choose one of --int8, --fp16 and --fp32.")
    precision: Precision = "fp32" if fp32 else "fp16" if fp16 else "int8"
    if calib and precision != "int8":
        raise EdgecapError(f"Only INT8 is calibrated, so --calib cannot go with --{precision}.", "Leave one out.")
    if (max_drop is None) != (data is None) or (data and precision != "int8") or math.isnan(max_drop or 0):
        raise EdgecapError("An accuracy budget needs all of --int8, --max-drop POINTS and --data CAPTIONS.")
    if fp16 and target == "cpu":
        raise EdgecapError("A CPU gains nothing from --fp16.", "Use --int8, --fp32 or --target tensorrt.")
    source = find_checkpoint(checkpoint)
    folder = output or default_bundle_folder()
    has_gpu = target != "cpu" and gpu.is_usable()
    from edgecap.data.caption_sets import CaptionSet
    from edgecap.evaluation.scores import check_can_score
    from edgecap.training.forgetting import check_may_be_default
    from edgecap_export import exporter
    from edgecap_export.budget import Budget

    if not output:
        check_may_be_default(source)
    budget = None
    if data and max_drop is not None:
        budget = Budget(max_drop, CaptionSet(data, images, skip_missing).photos(split))
        check_can_score(len(budget.photos))
    tensorrt = has_gpu or fp16 or target == "tensorrt"
    with_text = text_encoder and bool(output)
    if open_questions is None:
        open_questions = bool(output) and cached_folder().exists()
        if output and not open_questions:
            note("This bundle will answer no open questions. For those, add --open-questions, which downloads 1 GB.")
    vlm = prepare_vlm() if open_questions else None
    report = exporter.export(
        source, folder, precision, calib, tensorrt, budget, with_text, merge, vlm if output else None
    )
    if as_json:
        print_json({"bundle": str(folder), **msgspec.to_builtins(report)})
    else:
        _print_table(report)
        print_row(f"Wrote {folder}" + ("" if output else ", which `run` and `caption` now use."))
    if has_gpu and build:
        note(f"The engines are in {build_engines(open_bundle(folder)).folder}")


def _print_table(report: "ExportReport") -> None:
    print(f"{'':<14}{'Size':>10}{'Caption':>11}")
    print(f"{'PyTorch FP32':<14}{report.pytorch_mb:7.1f} MB{report.pytorch_ms:8.1f} ms")
    print(f"{'CPU ' + report.precision.upper():<14}{report.bundle_mb:7.1f} MB{report.bundle_ms:8.1f} ms")
    if report.tensorrt:
        print(f"{'TensorRT ' + report.tensorrt.precision.upper():<14}{report.tensorrt_mb:7.1f} MB")
    print(f"CPU graphs against PyTorch: {describe_parity(report.parity)}")
    if report.tensorrt:
        print(f"TensorRT graphs, run on the CPU: {describe_parity(report.tensorrt.parity)}")
        if report.tensorrt_build_s:
            print(f"TensorRT for RTX built them in {sum(report.tensorrt_build_s.values()):.1f} s of processor time.")
        else:
            print("To have NVIDIA's compiler check them too, with no GPU, run pip install '.[rtx]' and export again.")
    for target, met in report.budgets.items():
        print(
            f"CIDEr of the {target} graphs on {met.photos} photos: {met.cider:.1f}, against {met.float_cider:.1f} "
            f"with nothing in INT8 and {met.int8_cider:.1f} with everything."
        )
        kept = ", ".join(f"{part} ({harm:.2g})" for part, harm in met.float_parts.items())
        print(f"Kept in floating point, with the word divergence of each: {kept}" if kept else "All stays in INT8.")
    if report.budgets and report.tensorrt and "tensorrt" not in report.budgets:
        print("The TensorRT graphs hold no INT8, so the budget does not apply to them.")
