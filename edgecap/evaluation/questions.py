"""Whether questions about photos get right answers, through the same router and table as `edgecap ask`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from edgecap.data.json_lines import read_json_lines
from edgecap.progress import track
from edgecap_runtime.assistant import Assistant
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.language.en.spelling import words_of
from edgecap_runtime.language.en.words import FUNCTION_WORDS
from edgecap_runtime.model.vlm_folder import prepare_vlm
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests.vlm import model_service

_MOST_WORDS = 25
_FILLERS = FUNCTION_WORDS | {"i", "im", "am", "is", "are", "my", "me", "its", "to", "for"}
_SPELLINGS = {"gray": "grey", "wooden": "wood"}
_NUMBERS = words_of("zero one two three four five six seven eight nine ten")


class Question(msgspec.Struct):
    image: str
    question: str
    kind: str = "all"
    answers: list[str] = []  # any of these is right

    @property
    def is_answerable(self) -> bool:
        return bool(self.answers) and not self.kind.endswith("unanswerable")


class Asked(NamedTuple):
    question: Question
    replies: tuple[Reply, ...]
    bare: str  # the model's own answer, which nothing has checked

    def is_right(self, text: str) -> bool:
        return self.question.is_answerable and is_right(text, self.question.answers)


def is_right(text: str, answers: Sequence[str]) -> bool:
    """Whether it is short, and holds every content word of one of the answers, singular or plural."""
    words = words_of(text)
    said = set(map(_stem, words))
    wanted = ({_stem(word) for word in words_of(answer) if word not in _FILLERS} for answer in answers)
    return len(words) <= _MOST_WORDS and any(each and each <= said for each in wanted)


def _stem(word: str) -> str:
    return str(_NUMBERS.index(word)) if word in _NUMBERS else _SPELLINGS.get(word, word).removesuffix("s")


def ask_all(assistant: Assistant, data: Path, images: Path | None) -> list[Asked]:
    questions = read_json_lines(data, Question)
    state = assistant.session.vlm
    state.folder = state.folder or prepare_vlm()
    bare_model = assistant.engine(model_service(state.folder))
    asked = []
    for question in track(questions, "Asking"):
        frame = read_photo((images or data.parent) / question.image)
        assistant.session.confirmation = None  # so that no question is taken for the reply to the last one
        replies = assistant.ask(question.question, frame).replies
        asked.append(Asked(question, replies, bare_model.guess(frame, question.question).text))
    return asked


def questions_report(asked: Sequence[Asked]) -> dict[str, dict[str, int]]:
    """Counts, by kind of question. Whatever the model says to an unanswerable one counts as wrong."""
    kinds = sorted({each.question.kind for each in asked})
    by_kind = {kind: _counts([each for each in asked if each.question.kind == kind]) for kind in kinds}
    return by_kind | {"all": _counts(asked)}


def _counts(asked: Sequence[Asked]) -> dict[str, int]:
    # A refusal's own words are left out, since they may hold a "yes" or a "no".
    heard = [(each, " ".join(reply.text for reply in each.replies if reply.answers)) for each in asked]
    from_model = [(each, reply) for each in asked for reply in each.replies if reply.source == "model"]
    plain = [each.is_right(reply.text) for each, reply in from_model if not reply.is_hedged]
    hedged = [each.is_right(reply.text) for each, reply in from_model if reply.is_hedged]
    return {
        "questions": len(asked),
        "right": sum(each.is_right(text) for each, text in heard),
        "declined": sum(not text for _, text in heard),
        "model_plain": len(plain),
        "model_plain_right": sum(plain),
        "model_hedged": len(hedged),
        "model_hedged_right": sum(hedged),
        "bare_model_right": sum(each.is_right(each.bare) for each in asked),
    }
