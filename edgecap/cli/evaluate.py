"""`edgecap eval`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from edgecap.bundles import find_bundle
from edgecap.cli.options import Backend, Beam, Images, Json, Model, SkipMissing, Threads
from edgecap.cli.output import print_json, print_scores
from edgecap.progress import note, track_with
from edgecap.weights import find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import DEFAULT_BEAM
from edgecap_runtime.system.files import printable

if TYPE_CHECKING:
    from edgecap.data.caption_sets import CaptionedPhoto
    from edgecap_runtime.model.captioner import Captioner

Report = Literal[
    "captions",
    "narrator",
    "wearer",
    "video",
    "reading",
    "print",
    "requests",
    "questions",
    "retrieval",
    "ratings",
    "find",
    "small",
    "street",
    "held",
    "taught",
    "people",
    "words",
    "sentences",
    "similarity",
    "stories",
]
_OPTIONS_OF: dict[str, tuple[Report, ...]] = {
    "--save-results": ("captions",),
    "--boxes": ("narrator", "find", "people"),
    "--arrival": ("video",),
    "--checkpoint": ("captions", "narrator", "video"),
}


def evaluate(
    data: Annotated[Path, Option(help="Reference captions, or what the chosen report reads.")],
    report: Annotated[Report, Option(help="What to measure. docs/evaluation.md explains each.")] = "captions",
    model: Model = None,
    checkpoint: Annotated[str | None, Option(help="Score a checkpoint in PyTorch FP32, not a bundle.")] = None,
    images: Images = None,
    boxes: Annotated[Path | None, Option(help="Boxes around the photos' objects.")] = None,
    arrival: Annotated[
        list[float] | None, Option(min=0, help="A second of the video at which a person is in full view. Repeat it.")
    ] = None,
    split: Annotated[str, Option(help="Which split, where the data has them.")] = "test",
    save_results: Annotated[Path | None, Option(help="Also write the captions, as COCO results.")] = None,
    skip_missing: SkipMissing = False,
    backend: Backend = "cpu",
    beam: Beam = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a model's captions, or measure what the wearer would hear."""
    from edgecap.data.boxes import boxes_of
    from edgecap.data.caption_sets import CaptionSet
    from edgecap.evaluation import counting, finding, narration, own_things, reading, retrieval, wearer
    from edgecap_runtime.model.captioner import MANY_PHOTOS, Captioner

    if checkpoint and (model or backend != "cpu"):
        raise EdgecapError("--checkpoint runs in PyTorch, so it cannot go with --model or --backend.", "Choose one.")
    for (option, reports), given in zip(_OPTIONS_OF.items(), (save_results, boxes, arrival, checkpoint), strict=True):
        if given and report not in reports:
            raise EdgecapError(f"{option} goes with --report {' or '.join(reports)}.", "Add that, or leave it out.")
    if save_results and (not save_results.parent.is_dir() or save_results.resolve() == data.resolve()):
        raise EdgecapError(f"Cannot save results as {save_results}.", "Name a new file in a folder that exists.")

    if report in ("find", "people") and not boxes:
        raise EdgecapError(f"--report {report} is judged by boxes.", "Name them with --boxes.")

    def captioner() -> "Captioner":
        if checkpoint:
            folder = find_checkpoint(checkpoint)
            from edgecap.models.backend import load_torch_captioner

            return load_torch_captioner(folder, beam or DEFAULT_BEAM, threads)
        bundle = find_bundle(model)
        count = 1 if report in ("video", "questions") else MANY_PHOTOS
        return Captioner.load(bundle, beam=beam or DEFAULT_BEAM, threads=threads, backend=backend, photos=count)

    def photos() -> Sequence["CaptionedPhoto"]:
        if report == "narrator" and data.suffix.lower() == ".jsonl":
            return narration.read_labels(data, images)
        return CaptionSet(data, images, skip_missing).photos(split)

    if report == "words" or report == "sentences" or report == "similarity" or report == "stories":
        from edgecap.cli.text_reports import print_text_report

        print_text_report(report, model, data, photos, as_json)
    elif report == "reading":
        print_scores(reading.reading_report(data, images, threads), as_json)
    elif report == "requests":
        _print_routing(data, as_json)
    elif report == "questions":
        _print_questions(captioner(), data, images, threads, as_json)
    elif report == "print":
        from edgecap.evaluation.print_facts import print_report
        from edgecap.speech_models import find_speech_model
        from edgecap_runtime.assistant import Assistant

        assistant = Assistant(captioner, threads=threads, find_model=find_speech_model)
        print_scores(print_report(assistant, data, images), as_json)
    elif report == "wearer":
        print_scores(wearer.wearer_report(captioner(), data, images), as_json)
    elif report == "small":
        print_scores(finding.small_things_report(captioner(), data, images), as_json)
    elif report == "street":
        print_scores(wearer.street_report(captioner(), data, images), as_json)
    elif report == "held":
        print_scores(own_things.held_report(captioner(), data, images), as_json)
    elif report == "taught":
        print_scores(own_things.taught_report(captioner(), data, images), as_json)
    elif report == "video":
        _print_transcript(captioner(), data, arrival or [], as_json)
    elif report == "ratings":
        print_scores(retrieval.ratings_report(captioner(), data, images), as_json)
    elif report == "retrieval":
        chosen = photos()
        print_scores(retrieval.retrieval_report(captioner(), chosen), as_json)
    elif report in ("narrator", "find", "people"):
        found = boxes_of([boxes] if boxes else [], chosen := photos())
        if report == "find":
            figures = finding.finding_report(captioner(), chosen, found)
        elif report == "people":
            figures = counting.counting_report(captioner(), chosen, found)
        else:
            figures = narration.narration_report(captioner(), chosen, found)
        print_scores(figures, as_json)
    else:
        from edgecap.evaluation.scores import check_can_score

        check_can_score(len(chosen := photos()))
        print_scores(_caption_scores(captioner(), chosen, save_results), as_json)


def _caption_scores(captioner: "Captioner", photos: Sequence["CaptionedPhoto"], save: Path | None) -> dict[str, float]:
    from edgecap.evaluation.scores import score
    from edgecap_runtime.system.storage import to_json, write_file

    captions = captioner.map(captioner.caption, (photo.path for photo in photos))
    results = {photo.id: caption.text for photo, caption in track_with(photos, captions, "Captioning")}
    if save:
        write_file(save, to_json([{"image_id": key, "caption": text} for key, text in results.items()]))
    note(f"Scoring {len(photos)} captions.")
    references = {str(photo.id): photo.captions for photo in photos}
    return score({str(key): text for key, text in results.items()}, references)


def _print_routing(data: Path, as_json: bool) -> None:
    from edgecap.evaluation.requests import requests_report
    from edgecap.speech_models import find_speech_model
    from edgecap_runtime.listening import MATCHER
    from edgecap_runtime.listening.matcher import Matcher

    matcher = Matcher(find_speech_model(MATCHER))
    for wordings, figures in requests_report(data, matcher.match).items():
        if as_json:
            print_json({"wordings": wordings, **figures})
        else:
            print(f"{wordings.capitalize()} wordings")
            print_scores(figures, as_json)


def _print_questions(
    captioner: "Captioner", data: Path, images: Path | None, threads: int | None, as_json: bool
) -> None:
    from edgecap.evaluation.questions import ask_all, questions_report
    from edgecap.speech_models import find_speech_model
    from edgecap_runtime.assistant import Assistant

    assistant = Assistant(captioner, threads=threads, find_model=find_speech_model)
    for kind, counts in questions_report(ask_all(assistant, data, images)).items():
        if as_json:
            print_json({"kind": kind, **counts})
        else:
            print(printable(kind))
            print_scores(counts, as_json)


def _print_transcript(captioner: "Captioner", video: Path, arrivals: list[float], as_json: bool) -> None:
    from edgecap.evaluation.replay import mention_delays, replay
    from edgecap_runtime.settings import Settings

    said = replay(captioner, video, Settings())
    delays = mention_delays(said, arrivals)
    if as_json:
        print_json({"utterances": len(said), "delays_s": delays, "transcript": [each._asdict() for each in said]})
        return
    for each in said:
        remark = " (cut short)" if each.cut_short else ""
        print(f"{each.t:7.1f}  {each.kind:<8}{each.text}{remark}")
    waits = ", ".join("never" if delay is None else f"{delay:+.1f} s" for delay in delays)
    of_people = f" Delay in mentioning each person: {waits}." if delays else ""
    print(f"Utterances: {len(said)}.{of_people}")
