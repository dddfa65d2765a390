"""Scores the Flickr8k runs on the test split, and compares them in pairs. `make experiments` trains them first."""

import argparse
from pathlib import Path

from edgecap.data.caption_sets import CaptionSet
from edgecap.data.feature_cache import FeatureCache
from edgecap.evaluation.bench.table import markdown
from edgecap.evaluation.intervals import Scored
from edgecap.evaluation.scores import score
from edgecap.models.backend import best_device
from edgecap.models.checkpoint import load_checkpoint
from edgecap.training.distributed import ProcessGroup
from edgecap.training.validation import caption_all
from edgecap.weights import find_checkpoint
from edgecap_export.graphs import Int8Features
from edgecap_runtime.system.files import cache_folder

RUNS = ("multimodal-rnn", "show-and-tell", "lstm", "mogrifier", "se-mogrifier", "se-mogrifier-self-critical", "siglip2")
COMPARISONS = {
    "An LSTM in place of the plain RNN": ("show-and-tell", "multimodal-rnn"),
    "Attention": ("lstm", "show-and-tell"),
    "Mogrifier rounds": ("mogrifier", "lstm"),
    "SE gates": ("se-mogrifier", "mogrifier"),
    "Both of those": ("se-mogrifier", "lstm"),
    "Self-critical training": ("se-mogrifier-self-critical", "se-mogrifier"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokens", type=Path, help="Flickr8k.token.txt")
    parser.add_argument("runs", type=Path, help="the folder that holds the runs")
    options = parser.parse_args()
    photos = CaptionSet(options.tokens).photos("test")
    group = ProcessGroup(best_device())
    references = [photo.captions for photo in photos]
    scored = {}
    rows = []
    for name in RUNS:
        model = load_checkpoint(find_checkpoint(str(options.runs / name))).to(group.device)
        cache = FeatureCache(cache_folder() / "features", Int8Features(model))
        cache.fill([photo.path for photo in photos])
        texts = caption_all(model, photos, cache, group)
        scored[name] = own = Scored.of(texts, references)
        meteor = score({str(i): text for i, text in enumerate(texts)}, {str(i): r for i, r in enumerate(references)})
        bleu = {f"BLEU-{n}": str(own.bleu(n)) if n in (1, 4) else f"{own.bleu(n).value:.1f}" for n in (1, 2, 3, 4)}
        rows.append({"Recipe": name, **bleu, "METEOR": f"{meteor['METEOR']:.1f}", "CIDEr": str(own.cider())})
    print(markdown(rows), end="\n\n")
    rows = []
    for change, (new, old) in COMPARISONS.items():
        bleu = {f"BLEU-{n}": str(scored[new].bleu(n, minus=scored[old])) for n in (1, 4)}
        rows.append({"Change": change, **bleu, "CIDEr": str(scored[new].cider(minus=scored[old]))})
    print(markdown(rows))


if __name__ == "__main__":
    main()
