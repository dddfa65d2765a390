"""`edgecap eval`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgecap.cli.options import Backend, Beam, Images, Json, Model, SkipMissing, Threads
from edgecap.cli.output import print_scores
from edgecap.progress import note, track
from edgecap.weights import find_checkpoint
from edgecap_runtime.captioner import Captioner
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.search import DEFAULT_BEAM


def evaluate(
    data: Annotated[Path, Option(help="Reference captions, in any format that `train` reads.")],
    model: Model = None,
    checkpoint: Annotated[str | None, Option(help="Score a checkpoint in PyTorch FP32, not a bundle.")] = None,
    images: Images = None,
    split: Annotated[str, Option(help="Which split, where the data has them.")] = "test",
    save_results: Annotated[Path | None, Option(help="Also write the captions, as COCO results.")] = None,
    skip_missing: SkipMissing = False,
    backend: Backend = "cpu",
    beam: Beam = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Caption a set of photos with a bundle or a checkpoint, and score the captions."""
    from edgecap.cli.bundles import find_bundle
    from edgecap.data.caption_sets import CaptionSet
    from edgecap.evaluation.scores import check_can_score, score
    from edgecap_runtime.photos import read_photo
    from edgecap_runtime.storage import to_json, write_file

    if checkpoint and (model or backend != "cpu"):
        raise EdgecapError("--checkpoint runs in PyTorch, so it cannot go with --model or --backend. Choose one.")
    if save_results and (not save_results.parent.is_dir() or save_results.resolve() == data.resolve()):
        raise EdgecapError(f"Cannot save results as {save_results}. Name a new file in a folder that exists.")
    photos = CaptionSet(data, images, skip_missing).photos(split)
    check_can_score(len(photos))
    beam = beam or DEFAULT_BEAM
    if checkpoint:
        folder = find_checkpoint(checkpoint)
        from edgecap.models.backend import load_torch_captioner

        captioner = load_torch_captioner(folder, beam, threads)
    else:
        captioner = Captioner.load(find_bundle(model), beam=beam, threads=threads, backend=backend)
    results = {photo.id: captioner.caption(read_photo(photo.path)).text for photo in track(photos, "Captioning")}
    if save_results:
        write_file(save_results, to_json([{"image_id": key, "caption": text} for key, text in results.items()]))
    note(f"Scoring {len(photos)} captions from {'PyTorch' if checkpoint else 'the bundle, on ' + backend}.")
    references = {str(photo.id): photo.captions for photo in photos}
    print_scores(score({str(key): text for key, text in results.items()}, references), as_json)
