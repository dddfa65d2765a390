"""`edgecap caption`"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgecap.cli.options import Backend, Beam, Gendered, Json, Model, Threads
from edgecap.cli.output import print_json, print_row
from edgecap.cli.photos import PhotoList, Photos
from edgecap.cli.teach import open_own_things
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.system.storage import writing

if TYPE_CHECKING:
    from PIL.Image import Image

    from edgecap_runtime.camera.preprocess import Pixels
    from edgecap_runtime.model.captioner import Caption
    from edgecap_runtime.scene.describe import Description


def caption(
    paths: Photos,
    model: Model = None,
    spoken: Annotated[bool, Option("--spoken", help="Print what the wearer would hear, not the raw text.")] = False,
    regions: Annotated[bool, Option("--regions", help="Also describe the photo's parts, from left to right.")] = False,
    draw: Annotated[Path | None, Option(help="Draw the regions on each photo, into this folder.")] = None,
    attention: Annotated[Path | None, Option(help="Draw where each word looked, into this folder.")] = None,
    gendered: Gendered = False,
    backend: Backend = "cpu",
    beam: Beam = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Caption photos. A bad one is reported, and the rest are still done."""
    from edgecap.evaluation.attention_maps import draw_attention
    from edgecap.evaluation.region_maps import draw_regions
    from edgecap_runtime.scene.describe import describe, with_doubt
    from edgecap_runtime.scene.regions import RegionDescriber

    for option, folder in (("--attention", attention), ("--draw", draw)):
        if folder and folder.is_file():
            raise EdgecapError(f"{folder} is a file.", f"Give {option} a folder.")
    drawn: Counter[Path] = Counter()

    def save(image: "Image", folder: Path, name: str) -> None:
        drawn[folder / name] += 1
        path = folder / (f"{name}.png" if drawn[folder / name] == 1 else f"{name}-{drawn[folder / name]}.png")
        with writing(path):
            folder.mkdir(parents=True, exist_ok=True)
            image.save(path)

    captioner = (photos := PhotoList(paths)).load(model, threads, backend, beam)
    own = open_own_things(captioner)
    describer = RegionDescriber(captioner, gendered) if regions or draw else None

    def work(frame: "Pixels") -> tuple["Pixels", "Caption", str, "Description | None"]:
        result = captioner.caption(frame)
        recognised = own.recognise(result)
        is_needed = as_json or spoken or result.quality.flaw  # it may take a second search
        heard = describe(result, gendered, recognised) if is_needed else None
        return frame, result, with_doubt(recognised) if recognised else result.text, heard

    for photo, (frame, result, text, heard) in photos.map(captioner, work, closely=bool(own.names)):
        parts = describer.describe(result) if describer else []
        if as_json and heard:
            line = {"image": str(photo), "caption": text, "spoken": heard.spoken, "kind": heard.kind}
            listed = [
                {"text": each.text, "where": each.where, "box": [round(x, 3) for x in each.box]} for each in parts
            ]
            numbers = {"confidence": round(result.confidence, 4), "ms": round(result.ms, 1)}
            print_json({**line, **numbers, **({"regions": listed} if describer else {})})
        else:
            print_row(photo, heard.spoken or "" if spoken and heard else text)
            for part in parts:
                print_row(f"  {part.where}", part.text)
        if heard and heard.kind == "hint" and not (as_json or spoken):
            note(f"The caption of {photo} is a guess. {heard.spoken}")
        if attention:
            save(draw_attention(frame, result), attention, f"{photo.stem}.attention")
        if draw:
            save(draw_regions(frame, parts), draw, f"{photo.stem}.regions")
