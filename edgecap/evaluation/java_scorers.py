"""Runs the two Java tools that pycocoevalcap ships: Stanford's tokeniser, and METEOR 1.5.

Its own wrappers write into their package's folder, and wait for ever once Java has died.
"""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pycocoevalcap.meteor import meteor
from pycocoevalcap.tokenizer import ptbtokenizer

from edgecap_runtime.errors import EdgecapError

Captions = dict[str, list[str]]  # by photo
_METEOR_FOLDER = Path(meteor.__file__).parent
_TOKENISER_FOLDER = Path(ptbtokenizer.__file__).parent
# METEOR fails on decimal commas. Java reads _JAVA_OPTIONS last, so these win over every other source.
_JAVA_OPTIONS = (
    "-Duser.language=en -Duser.language.format=en -Duser.country=US -Duser.country.format=US -Duser.region=US "
    "-Dfile.encoding=UTF-8 -Dstdout.encoding=UTF-8"
)
# For a Java that lives but does not answer.
_START_TIMEOUT_S = 300
_TIMEOUT_PER_PHOTO_S = 0.2


def ptb_tokenise(captions: Mapping[str, Sequence[str]]) -> Captions:
    """Lower-case tokens without punctuation. A caption must be one line."""
    # A last line of our own shows that no line was lost or gained, and keeps an empty last caption.
    texts = [*(text for each in captions.values() for text in each), "sentinel"]
    tool = ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    with _java(_TOKENISER_FOLDER, ["-cp", ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR, *tool], len(captions)) as java:
        lines = java.communicate("\n".join(texts))[0].removesuffix("\n").split("\n")
        if lines[len(texts) - 1 :] != ["sentinel"]:
            raise ValueError("the tokeniser did not return one line for each caption")
    kept = (
        " ".join(word for word in line.rstrip().split(" ") if word not in ptbtokenizer.PUNCTUATIONS) for line in lines
    )
    return {photo: [next(kept) for _ in each] for photo, each in captions.items()}


def meteor_score(references: Captions, candidates: Captions) -> float:
    # Left to find its paraphrase table itself, it fails if the folder's path has a space.
    options = ["-", "-", "-stdio", "-l", "en", "-norm", "-a", "data/paraphrase-en.gz"]
    with _java(_METEOR_FOLDER, ["-Xmx2G", "-jar", meteor.METEOR_JAR, *options], len(candidates)) as java:

        def ask(*fields: str, lines: int = 1) -> str:
            """The last line of the answer."""
            assert java.stdin and java.stdout
            print(*fields, sep=" ||| ", file=java.stdin, flush=True)
            if not (answer := [java.stdout.readline() for _ in range(lines)][-1]):
                raise ValueError("METEOR gave no answer")
            return answer.strip()

        statistics = [ask("SCORE", *references[photo], *candidates[photo]) for photo in candidates]
        return float(ask("EVAL", *statistics, lines=len(statistics) + 1))  # each photo's score, then the set's


@contextmanager
def _java(folder: Path, arguments: list[str], photo_count: int) -> Iterator["subprocess.Popen[str]"]:
    """A broken pipe or a ValueError in the block is reported as Java's failure, in its own words."""
    timeout_s = _START_TIMEOUT_S + _TIMEOUT_PER_PHOTO_S * photo_count
    env = {**os.environ, "LC_ALL": "C.UTF-8", "_JAVA_OPTIONS": f"{os.environ.get('_JAVA_OPTIONS', '')} {_JAVA_OPTIONS}"}
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        java = subprocess.Popen(
            ["java", *arguments], stdin=pipe, stdout=pipe, stderr=log, encoding="utf-8", cwd=folder, env=env
        )
        deadline = threading.Timer(timeout_s, java.kill)
        deadline.start()
        try:
            yield java
        except (BrokenPipeError, ValueError) as error:
            with suppress(subprocess.TimeoutExpired):
                java.wait(2)  # for its last words
            log.seek(0)
            said = [line.strip() for line in log if line.strip() and not line.startswith(("Picked up", "\tat "))]
            if deadline.finished.is_set():
                raise EdgecapError(f"Java did not answer in {timeout_s:.0f} s.", "Check `java -version`.") from None
            if java.returncode == -signal.SIGKILL or any("OutOfMemoryError" in line for line in said):
                raise EdgecapError("Java ran out of memory, or was killed.", "METEOR needs 2 GB free.") from None
            raise EdgecapError(
                f"Java failed while scoring ({said[0] if said else error}).",
                "Check `java -version`, and any Java options in the environment.",
            ) from None
        finally:
            deadline.cancel()
            java.kill()
            with suppress(BrokenPipeError), java:  # closes its pipes, and waits
                pass
