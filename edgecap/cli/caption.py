"""`edgecap caption`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

from edgecap.cli.options import Backend, Beam, Gendered, Json, Model, Threads
from edgecap.cli.output import print_json
from edgecap.cli.photos import Photos, each_photo
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.search import DEFAULT_BEAM


def caption(
    paths: Photos,
    model: Model = None,
    attention: Annotated[Path | None, Option(help="Draw where each word looked, into this folder.")] = None,
    gendered: Gendered = False,
    backend: Backend = "cpu",
    beam: Beam = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Caption photos. A bad one is reported, and the rest are still done."""
    from edgecap.cli.bundles import find_bundle
    from edgecap.evaluation.attention_maps import draw_attention
    from edgecap_runtime.captioner import Captioner
    from edgecap_runtime.judgement.description import describe

    if attention and attention.is_file():
        raise EdgecapError(f"{attention} is a file. Give --attention a folder.")
    captioner = None
    drawn: Counter[str] = Counter()
    for photo, frame in each_photo(paths):
        # Loaded this late so that a mistyped path is not answered with a download and an export.
        captioner = captioner or Captioner.load(
            find_bundle(model), beam=beam or DEFAULT_BEAM, threads=threads, backend=backend
        )
        result = captioner.caption(frame)
        if as_json:
            spoken = describe(result, gendered)
            print_json(
                {
                    "image": str(photo),
                    "caption": result.text,
                    "spoken": spoken.spoken,
                    "kind": spoken.kind,
                    "confidence": round(result.confidence, 4),
                    "ms": round(result.ms, 1),
                }
            )
        else:
            print(f"{photo}\t{result.text}", flush=True)
        if attention:
            attention.mkdir(parents=True, exist_ok=True)
            drawn[photo.stem] += 1
            number = "" if drawn[photo.stem] == 1 else f"-{drawn[photo.stem]}"
            draw_attention(frame, result).save(attention / f"{photo.stem}.attention{number}.png")
