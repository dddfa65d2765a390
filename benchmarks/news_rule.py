"""Whether sentence similarity tells news from rewording better than the narrator's rule. Usage: news_rule.py DATA"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from edgecap.bundles import find_bundle
from edgecap.data.caption_sets import CaptionSet
from edgecap.data.things import mentioned
from edgecap.evaluation.bench.table import markdown
from edgecap.evaluation.replay import replay
from edgecap.names import standard_lexicon
from edgecap.research.text.data import caption_pairs
from edgecap.research.text.similarity import Similarity
from edgecap.weights import SHIPPED
from edgecap_runtime.model.captioner import Captioner
from edgecap_runtime.narration.scene_changes import SceneChangeDetector, Verbosity
from edgecap_runtime.scene.describe import Description
from edgecap_runtime.scene.observation import Seen
from edgecap_runtime.settings import Settings


def main(data: Path) -> None:
    model = Similarity()
    lexicon = standard_lexicon()
    val, test = (caption_pairs(CaptionSet(data / f"coco/{name}.json").photos(name)) for name in ("val", "test"))
    on_val, on_test = (np.array([model.score(pair.first, pair.second) for pair in pairs]) for pairs in (val, test))
    threshold = max(np.linspace(0, 1, 101), key=lambda cut: np.mean((on_val >= cut) == [pair.label for pair in val]))
    same = np.array([pair.label for pair in test])
    nothing_new = [mentioned(lexicon, [pair.second]) <= mentioned(lexicon, [pair.first]) for pair in test]
    print(f"Caption pairs told right by a similarity of {threshold:.2f}: {np.mean((on_test >= threshold) == same):.1%}")
    print(f"By naming a new thing, which is all of the rule that needs no photo: {np.mean(nothing_new == same):.1%}")

    def by_similarity(news: SceneChangeDetector, seen: Seen, _manner: Verbosity) -> Description | None:
        sentence = seen.description.sentence
        last = news._last and news._last[1].sentence
        return seen.description if sentence and not (last and model.score(last, sentence) >= threshold) else None

    rows = []
    for name in SHIPPED:
        captioner = Captioner.load(find_bundle(name))
        for video in sorted(data.glob("videos/*.mp4")):
            present = replay(captioner, video, Settings())
            with patch.object(SceneChangeDetector, "_change_of_scene", by_similarity):  # the rule for people stays
                other = replay(captioner, video, Settings())
            for rule, said in (("present", present), ("similarity", other)):
                print(
                    f"{name}, {video.name}, {rule}:",
                    *(f"  {each.t} {each.text}" for each in said),
                    sep="\n",
                    file=sys.stderr,
                )
            rows.append(
                {"Model": name, "Video": video.stem, "Present rule": str(len(present)), "Similarity": str(len(other))}
            )
    print(markdown(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
