"""The reports of `edgecap eval` on word vectors, sentence distances and stories."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from edgecap.bundles import find_bundle
from edgecap.cli.output import print_json
from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.evaluation.bench.table import markdown
from edgecap.research.model_folder import SIMILARITY, STORY
from edgecap.research.stories.storyteller import Storyteller
from edgecap.research.stories.tell import story_report
from edgecap.research.text.data import caption_pairs, flattened, read_sentence_pairs
from edgecap.research.text.sentence_pairs import sentence_report
from edgecap.research.text.train_similarity import similarity_report
from edgecap.research.text.word_vectors import word_report
from edgecap.weights import BEST_OF_RUN, find_checkpoint
from edgecap_runtime.errors import EdgecapError


def print_text_report(
    report: Literal["words", "sentences", "similarity", "stories"],
    model: str | None,
    data: Path,
    photos: Callable[[], Sequence[CaptionedPhoto]],
    as_json: bool,
) -> None:
    if report == "similarity":
        is_sts = data.is_dir()
        pairs = flattened(read_sentence_pairs("sts", data, "test")) if is_sts else caption_pairs(photos())
        rows = similarity_report(find_checkpoint(model) if model else SIMILARITY, pairs, is_sts)
    elif report == "stories":
        folders = list(Path(model).glob(f"*/{BEST_OF_RUN}")) or [find_checkpoint(model)] if model else [STORY]
        tellers = sorted(map(Storyteller.load, folders), key=lambda each: (each.planner is None, each.settings.kind))
        rows = story_report(tellers, find_bundle(tellers[0].settings.captioner), data)
    elif model is None:
        raise EdgecapError(f"--report {report} scores a run of `edgecap train`.", "Name its folder with --model.")
    elif report == "words":
        rows = word_report(find_checkpoint(model), data)
    else:
        rows = sentence_report(Path(model), data)
    if as_json:
        for row in rows:
            print_json(row)
    else:
        print(markdown([{name: _cell(value) for name, value in row.items()} for row in rows]))


def _cell(value: str | float | None) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
