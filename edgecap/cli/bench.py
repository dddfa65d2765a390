"""`edgecap bench`"""

import itertools
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import msgspec
from typer import Exit, Option

from edgecap.cli.options import Images, Json, SkipMissing
from edgecap.cli.output import print_json, report
from edgecap.evaluation.bench.results import BenchBackend, Variant, read_report
from edgecap.progress import note
from edgecap.weights import DEFAULT_MODEL, SHIPPED, find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model import bundle
from edgecap_runtime.settings import DEFAULT_BEAM, MAX_BEAM
from edgecap_runtime.system.board import require_linux
from edgecap_runtime.system.files import default_bundle_folder

if TYPE_CHECKING:
    from edgecap.evaluation.bench.benchmark import ModelFiles

_MAX_VARIANTS = 32  # each is a process, and all are in memory at once
_REPORT = "bench.json"
_CHART = "bench.png"


def bench(
    model: Annotated[
        list[str] | None, Option(help="A bundle, a checkpoint or a shipped name. Default: the one that `run` uses.")
    ] = None,
    backend: Annotated[list[str] | None, Option(help="cpu, the default; tensorrt, tensorrt-on-cpu or pytorch.")] = None,
    precision: Annotated[
        list[str] | None, Option(help="int8, the default; fp16 or fp32. A bundle has its own.")
    ] = None,
    beam: Annotated[list[int] | None, Option(min=1, max=MAX_BEAM, help="Beam width. Default: 3.")] = None,
    threads: Annotated[list[int] | None, Option(min=1, max=256, help="Default: the cores, up to 4.")] = None,
    data: Annotated[Path | None, Option(help="Reference captions. Without them there are only timings.")] = None,
    images: Images = None,
    split: Annotated[str, Option(help="Which split, where the data has them.")] = "test",
    photos: Annotated[int | None, Option(min=2, help="Score only this many photos, spread over the set.")] = None,
    skip_missing: SkipMissing = False,
    rounds: Annotated[int, Option(min=1, max=10_000, help="Turns of five timed captions for each variant.")] = 20,
    live: Annotated[
        bool, Option("--live", help="Also time `run`: a frame to its first sound, and its CPU on a still scene.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help=f"A folder for {_REPORT} and, with --data, the chart {_CHART}.")
    ] = None,
    baseline: Annotated[Path | None, Option(help=f"An earlier {_REPORT}. Exit with 1 on a regression.")] = None,
    max_drop: Annotated[float, Option(min=0, help="Points of CIDEr or BLEU-4 that may be lost.")] = 1.0,
    max_slowdown: Annotated[float, Option(min=1, help="How many times the latency ratio may grow.")] = 1.25,
    as_json: Json = False,
) -> None:
    """Measure accuracy against latency. Repeat any of the first five options to compare every combination."""
    require_linux("edgecap bench")
    from edgecap.data.caption_sets import CaptionSet, spread
    from edgecap.evaluation.bench.baseline import check_comparable, regressions
    from edgecap.evaluation.bench.benchmark import benchmark, describe_data
    from edgecap.evaluation.bench.table import describe
    from edgecap_runtime.camera.photos import find_photos
    from edgecap_runtime.model.backends.onnxruntime import default_threads
    from edgecap_runtime.system.storage import to_json, write_file

    if photos and not data:
        raise EdgecapError("--photos limits the scored photos, so it needs --data.")
    if output and (output.is_file() or bundle.is_bundle(output)):
        raise EdgecapError(f"{output} is a file or a bundle.", "Give -o a folder of its own.")
    if baseline and baseline.is_dir():
        baseline /= _REPORT
    earlier = read_report(baseline) if baseline else None
    if baseline and output and baseline.resolve() == (output / _REPORT).resolve():
        raise EdgecapError(f"-o {output} would overwrite the baseline.", "Choose another folder.")
    captioned = spread(CaptionSet(data, images, skip_missing).photos(split), photos) if data else []
    if data:
        from edgecap.evaluation.scores import check_can_score

        check_can_score(len(captioned))
    backends = _choices("backend", backend, BenchBackend)
    precisions = _choices("precision", precision, bundle.Precision)
    sources = _sources(model or [None], backends, precisions, beam or [DEFAULT_BEAM], threads or [default_threads()])
    if earlier:
        check_comparable(earlier, list(sources), describe_data(captioned))
    if output:
        output.mkdir(parents=True, exist_ok=True)

    found = benchmark(sources, captioned, find_photos(Path(str(files("edgecap_export") / "samples"))), rounds, live)
    if as_json:
        print_json(msgspec.to_builtins(found))
    else:
        print(describe(found), flush=True)
    if output:
        (output / _CHART).unlink(missing_ok=True)  # it shows the report that this one replaces
        write_file(output / _REPORT, to_json(found))
    if output and data:
        from edgecap.evaluation.bench.chart import draw_chart

        draw_chart(found, output / _CHART)
    if earlier:
        if earlier.machine.processor != found.machine.processor:
            note(f"The baseline is from another processor ({earlier.machine.processor}), so speed is judged loosely.")
        if problems := list(regressions(earlier, found, max_drop, max_slowdown)):
            for problem in problems:
                report(problem)
            raise Exit(1)
        note(f"No regression in {'accuracy or ' if earlier.data else ''}latency against {baseline}.")


def _choices(option: str, given: list[str] | None, kind: object) -> list[Any]:
    known = get_args(kind)
    if wrong := [each for each in given or [] if each not in known]:
        raise EdgecapError(f"There is no --{option} {wrong[0]}.", f"Choose from {', '.join(known)}.")
    return given or [known[0]]


def _sources(
    models: Sequence[str | None],
    backends: Sequence[BenchBackend],
    precisions: Sequence[bundle.Precision],
    beams: Sequence[int],
    threads: Sequence[int],
) -> dict[Variant, "ModelFiles"]:
    """Combinations that come to the same thing, such as PyTorch at two precisions, are run once."""
    combinations = list(dict.fromkeys(itertools.product(models, backends, precisions)))
    if (count := len(combinations) * len(set(beams)) * len(set(threads))) > _MAX_VARIANTS:
        raise EdgecapError(
            f"That is {count} variants, and the limit is {_MAX_VARIANTS}.", "Split them over several runs."
        )
    sources = {}
    for model, backend, wanted in combinations:
        name, precision, source = _source(model, backend, wanted)
        if precision != wanted and len(precisions) > 1:
            note(f"{name} has no {wanted} on {backend}, so {precision} is measured.")
        for beam, thread_count in itertools.product(beams, threads):
            sources[Variant(name, backend, precision, beam, thread_count)] = source
    return sources


def _source(
    model: str | None, backend: BenchBackend, precision: bundle.Precision
) -> tuple[str, bundle.Precision, "ModelFiles"]:
    from edgecap.bundles import find_bundle
    from edgecap.cli.build import build_engines
    from edgecap.evaluation.bench.benchmark import ModelFiles

    if backend == "pytorch":
        from edgecap.models.checkpoint import load_checkpoint

        if bundle.is_bundle(Path(model) if model else default_bundle_folder()) and model not in SHIPPED:
            raise EdgecapError(
                f"{model or 'The model that `run` uses'} is a bundle, and PyTorch needs a checkpoint.",
                "Name one with --model.",
            )
        folder = find_checkpoint(model or DEFAULT_MODEL)
        size = sum(parameter.nbytes for parameter in load_checkpoint(folder).parameters())
        return model or DEFAULT_MODEL, "fp32", ModelFiles(folder, size / 1e6)
    if backend == "cpu":
        found = find_bundle(model, precision="int8" if precision == "int8" else "fp32")
        precision = found.model.precision
        graphs = (bundle.ENCODER, bundle.DECODER_STEP)
    else:
        found = find_bundle(model, precision=precision, tensorrt=True)
        precision = found.tensorrt.precision
        graphs = (bundle.TENSORRT_ENCODER, bundle.TENSORRT_DECODER_STEP)
    if backend == "tensorrt":
        build_engines(found)
    size = sum(
        (found.folder / name).stat().st_size for name in (*graphs, *bundle.HEAD_FILES) if name in found.checksums
    )
    return model or found.model.name, precision, ModelFiles(found.folder, size / 1e6)
