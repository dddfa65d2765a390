"""`edgecap score`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgecap.cli.options import Json
from edgecap.cli.output import print_scores
from edgecap.progress import note


def score(
    results: Annotated[Path, Argument(help='COCO results: [{"image_id": ..., "caption": ...}, ...]')],
    references: Annotated[Path, Option(help="COCO captions JSON, or any format that `train` reads.")],
    tokenised: Annotated[bool, Option("--tokenised", help="Both files are tokenised already.")] = False,
    as_json: Json = False,
) -> None:
    """Score a results file: BLEU-1 to 4, METEOR, ROUGE-L and CIDEr, times 100."""
    from edgecap.data.formats import read_entries, read_results
    from edgecap.evaluation import scores

    candidates = read_results(results)
    truths = {str(entry.id): entry.captions for entry in read_entries(references)}
    print_scores(scores.score(candidates, truths, tokenised), as_json)
    if len(candidates) < len(truths):
        note(f"Only {len(candidates)} of the {len(truths)} photos have a result. CIDEr depends on which.")
