"""`edgecap export`"""

from pathlib import Path
from typing import Annotated

import msgspec
from typer import Option

from edgecap.cli.options import Json
from edgecap.cli.output import print_json
from edgecap.weights import DEFAULT_MODEL, find_checkpoint
from edgecap_runtime.bundle import Precision
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.files import default_bundle_folder


def export(
    int8: Annotated[bool, Option("--int8", help="Quantise for the CPU. This is the default.")] = False,
    fp32: Annotated[bool, Option("--fp32", help="Keep full precision.")] = False,
    checkpoint: Annotated[str, Option(help="A shipped name, or a folder made by `edgecap train`.")] = DEFAULT_MODEL,
    calib: Annotated[Path | None, Option(help="Measure the INT8 ranges again, on the photos in this folder.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The bundle's folder. Default: the one that `run` uses.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a bundle from a checkpoint, and check it against PyTorch."""
    if fp32 and (int8 or calib):
        raise EdgecapError(f"--fp32 cannot go with {'--int8' if int8 else '--calib'}. Choose one.")
    source, folder = find_checkpoint(checkpoint), output or default_bundle_folder()
    precision: Precision = "fp32" if fp32 else "int8"
    from edgecap_export import exporter

    report = exporter.export(source, folder, precision, calib)
    if as_json:
        print_json({"bundle": str(folder), "precision": precision, **msgspec.to_builtins(report)})
        return
    parity = report.parity
    print(
        f"{'':<14}{'Size':>10}{'Caption':>11}\n"
        f"{'PyTorch FP32':<14}{report.pytorch_mb:7.1f} MB{report.pytorch_ms:8.1f} ms\n"
        f"{'Bundle ' + precision.upper():<14}{report.bundle_mb:7.1f} MB{report.bundle_ms:8.1f} ms\n"
        f"Against PyTorch: region similarity {parity.region_similarity:.4f}, word divergence "
        f"{parity.word_divergence:.4f}, the same caption for {parity.same_captions} of {parity.photos} photos.\n"
        f"Wrote {folder}" + ("" if output else ", which `run` and `caption` now use.")
    )
