"""The child process that runs pycocoevalcap's two Java tools. After a failure, METEOR's wrapper can hang for ever.

It runs in an empty folder, and reads [references, candidates, whether they are tokenised, whether METEOR is wanted]
as JSON. It prints both tokenised, and METEOR or 0.
"""

import json
import shutil
import sys
from pathlib import Path

from pycocoevalcap.meteor import meteor
from pycocoevalcap.tokenizer import ptbtokenizer

Captions = dict[str, list[str]]


def move_tools_here() -> None:
    """Both wrappers work beside their `__file__`. There, the tokeniser must write, and METEOR fails on a space."""
    here = Path.cwd()
    for wrapper, jar in ((meteor, meteor.METEOR_JAR), (ptbtokenizer, ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)):
        home = Path(wrapper.__file__).parent
        shutil.copy(home / jar, here)
        if (home / "data").is_dir():
            (here / "data").symlink_to(home / "data")
        wrapper.__file__ = str(here / "wrapper.py")


def clean(captions: Captions) -> Captions:
    """Any line break would move every later caption to the wrong photo, and ||| separates METEOR's fields."""
    return {photo: [" ".join(text.replace("|", " ").split()) for text in texts] for photo, texts in captions.items()}


def tokenise(captions: Captions) -> Captions:
    wrapped: dict[str | None, list[dict[str, str]]] = {
        photo: [{"caption": text} for text in texts] for photo, texts in captions.items()
    }
    # A last line of our own shows that no line was lost or gained, and keeps an empty last caption.
    tokenised = ptbtokenizer.PTBTokenizer().tokenize({**wrapped, None: [{"caption": "sentinel"}]})
    if tokenised.pop(None, None) != ["sentinel"]:
        sys.exit("the tokeniser did not return one line for each caption")
    return tokenised


if __name__ == "__main__":
    move_tools_here()
    *both, is_tokenised, with_meteor = json.load(sys.stdin)
    references, candidates = (clean(each) if is_tokenised else tokenise(clean(each)) for each in both)
    score = meteor.Meteor().compute_score(references, candidates)[0] if with_meteor else 0
    json.dump([references, candidates, score], sys.stdout)
