"""Drafts short, COCO-like captions with the vision-language model that also answers open questions."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.vlm.model import State, VisionLanguageModel

_QUESTION = "Describe this photo in one short sentence."
MAX_WORDS = 13
_MAX_TOKENS = 16
_BANNED_WORDS = {"image", "photo", "photograph", "close", "blurry", "blurred", "view"}
_CLAUSE_WORDS = {"that", "which"}  # what follows is mostly a sign's text, or a guess
_PERSON = re.compile(
    r"\b(?:persons?|people|(?:wo)?m[ae]n|(?:boy|girl|kid|guy|adult|friend|worker|individual)s?|child(?:ren)?|lady|"
    r"couple(?! of)|family|baby|someone|somebody|chef|cook|mechanic|artist|he|she|his|her|him|their)\b"
)
# A phrase that holds one of these is about the photo, about printed text, or a guess.
_UNWANTED = re.compile(
    r"\b(?:image|photo|th(?:e|is) picture|picture of|subject|background|foreground|words?|letters?(?! opener)|"
    r"numbers?|name|logo|brand|text|phrase|says?|reads?|labell?ed|possibly|probably|likely|appears?|seems?|perhaps)\b"
)
_PHRASE_START = re.compile(
    r",| (?=(?:and|with|in|on|at|near|next to|beside|behind|under|above|against|inside|while|for|from|is|are|"
    r"featuring|showing|displaying|surrounded)\b)"
)
_COPULA = re.compile(r" (?:is|are) (?=\w+(?:ing|ed)\b|(?:in|on|at|next|full|laid|held)\b)")
_DANGLING = re.compile(
    r"(?:,| (?:a|an|the|and|or|of|with|in|on|at|to|by|for|is|are|has|next|filled|covered|placed|sits|topped))+$"
)
_PERSON_USING_HANDS = re.compile(
    r"An? (?:young )?(?:person|man|woman|boy|girl|child|worker)(?:'s (?P<part>hands?)| and an? \w+)? "
    r"(?:is |are )?(?=(?:holding|using|cutting|chopping|slicing|pointing|reaching|touching|opening|pouring|"
    r"washing|cleaning|pulling|picking|putting|placing|writing|drawing|stirring|mixing|painting|typing|"
    r"preparing|cooking|making|sewing|knitting|folding|ironing|peeling|working on|fixing|repairing)\b)"
)


class Hint(NamedTuple):
    """What is known of a photo beforehand."""

    label: str = ""
    first_person: bool = False  # any hands, arms and legs are the wearer's


def tidy(answer: str, first_person: bool = False) -> str:
    """Cut an answer to whole phrases, of at most `MAX_WORDS` words. Empty if nothing usable is left.

    An answer with no full stop ran out of tokens, so its last phrase is dropped.
    """
    if first_person and (match := _PERSON_USING_HANDS.match(answer)):
        action = re.sub(r" (?:in|with) (?:his|her|their) (?:left |right )?hands?", "", answer[match.end() :])
        answer = f"{'Hands' if match['part'] == 'hands' else 'A hand'} {action}"
    text = _COPULA.sub(" ", answer, count=1)
    ends = [match.start() for match in _PHRASE_START.finditer(text)] + [len(text) - 1] * text.endswith(".")
    for end in reversed(ends):
        caption = _DANGLING.sub("", text[:end])
        words = len(caption.split())
        only_adjectives = text[end] == "," and words < 5  # of "A long, wide corridor"
        unwanted = _UNWANTED.search(caption) or (first_person and _PERSON.search(caption))
        if 2 <= words <= MAX_WORDS and not only_adjectives and not unwanted:
            return re.sub(r"^A (?=[aeio])", "An ", caption) + "."
    return ""


def _names(caption: str, label: str) -> bool:
    """Whether a caption holds the stem of the label's last word. The model spells yoghurt without its h."""
    noun = label.lower().rpartition(" ")[2]
    return noun[: max(3, len(noun) - 2)].replace("gh", "g") in caption.lower().replace("gh", "g")


def _opening(label: str) -> str:
    return label[0].upper() + label[1:] if re.search(r"[^su]s$", label) else f"A {label}".strip()


class Labeller:
    """Any number of threads may use one."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        self._model = VisionLanguageModel(folder, threads)
        tokens = self._model.template.spellings(self._model.vocabulary_size)

        def where(test: Callable[[str], object]) -> NDArray[np.bool_]:
            return np.array([bool(test(token)) for token in tokens])

        self._ends = where(lambda token: token.startswith((".", "\n", "<end_of_utterance>")))
        self._ends |= where(lambda token: token[:1] == " " and token[1:] in _CLAUSE_WORDS)
        # Without capitals, digits and quotes there is little way to spell a brand or to read a sign.
        self._banned = where(lambda token: not re.fullmatch(r" ?[a-z]+|[-,]|'s", token)) & ~self._ends
        self._banned |= where(lambda token: token[:1] == " " and token[1:] in _BANNED_WORDS)
        self._people = where(lambda token: token[:1] == " " and _PERSON.fullmatch(token[1:]))
        self._first = where(lambda token: token[:1] == " " or token == "n")  # a new word, or the end of "An"

    def caption(self, pixels: Pixels, hint: Hint) -> str:
        """Empty if the model gave nothing usable.

        The first try is free, since the model invents things when it is forced. If that misses the label, or calls
        the wearer a person, a second try starts with the label, and cannot use a word for people.
        """
        photo = self._model.prefill(self._model.encode(pixels))
        # Words alone, so that a label is no formula in a spreadsheet.
        label = " ".join(re.findall(r"[^\W_][\w'-]*", hint.label))
        caption = tidy(self._generate(photo, label, "A", no_people=False), hint.first_person)
        if caption and _names(caption, label):
            return caption
        return tidy(self._generate(photo, label, _opening(label), hint.first_person), hint.first_person)

    def _generate(self, photo: State, label: str, opening: str, no_people: bool) -> str:
        """With a full stop, unless it ran out of tokens."""
        banned = self._banned | self._people if no_people else self._banned

        def choose(log_probs: Floats, step: int) -> int:
            excluded = banned if step else banned | ~self._first
            return int(np.where(excluded, -np.inf, log_probs).argmax())

        template = self._model.template
        question = f"Hint: {label}. {_QUESTION}" if label else _QUESTION
        asked = self._model.read(photo, template.question(question, opening))
        answer: list[int] = []
        for token in self._model.generate(asked, _MAX_TOKENS, choose):
            if self._ends[token.id]:
                return f"{opening}{template.decode(answer)}."
            answer.append(token.id)
        return opening + template.decode(answer)
