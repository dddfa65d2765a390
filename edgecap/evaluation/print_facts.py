"""How often a question about print gets its fact, and how often a wrong one is said with no doubt."""

import re
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.narration import Figures
from edgecap.progress import track
from edgecap_runtime.assistant import Answer, Assistant
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.language.en.print_dates import Day, find_dates

_MOST_WORDS = 25  # a fact that is buried in more is not counted
_FIGURE = re.compile(r"(?<![\d.,])-?\d[\d,]*(?:\.\d+)?")
_CURRENCIES = {"EUR": "euro", "SEK": "kron", "INR": "rupee", "USD": "dollar", "GBP": "pound"}


class _Label(msgspec.Struct):
    image: str
    kind: Literal["expiry", "total", "display", "banknote", "code", "medicine"]
    question: str
    printed: str = ""
    date: str = ""  # 2027-03-09, or without a part: 2027-03 or --03-09
    total: str = "0"
    about: float = 0.0
    currency: str = ""
    values: list[int] = []
    format: str = ""
    text: str = ""
    names: list[str] = []

    @property
    def group(self) -> str:
        if self.kind == "code":
            return "qr_code" if self.format.lower().startswith("qr") else "barcode"
        return "several_banknotes" if len(self.values) > 1 else self.kind


class _Outcome(NamedTuple):
    is_given: bool
    is_right: bool
    is_firm: bool
    seconds: float


def print_report(assistant: Assistant, file: Path, images: Path | None) -> Figures:
    """Each question is routed and answered as by `edgecap ask`."""
    groups: dict[str, list[_Outcome]] = {}
    for label in track(read_json_lines(file, _Label), "Asking"):
        frame = read_photo((images or file.parent) / label.image)
        intent = assistant.understand(label.question)
        start = time.process_time()
        answer = assistant.ask(intent, frame)
        outcome = _Outcome(_is_given(answer), _is_right(label, answer), answer.sure, time.process_time() - start)
        groups.setdefault(label.group, []).append(outcome)
    return {f"{group}_{name}": value for group, found in groups.items() for name, value in _figures(found).items()}


def _figures(outcomes: list[_Outcome]) -> Figures:
    right = [each for each in outcomes if each.is_right]
    hedged = [each for each in outcomes if each.is_given and not each.is_firm]
    return {
        "photos": len(outcomes),
        "right": 100 * len(right) / len(outcomes),
        "firmly_wrong": sum(each.is_firm and not each.is_right for each in outcomes),
        "firm_of_right": 100 * sum(each.is_firm for each in right) / len(right) if right else None,
        "right_of_hedged": 100 * sum(each.is_right for each in hedged) / len(hedged) if hedged else None,
        "processor_ms": round(1000 * sum(each.seconds for each in outcomes) / len(outcomes)),
    }


def _is_given(answer: Answer) -> bool:
    return answer.kind not in ("hint", "declined")


def _is_right(label: _Label, answer: Answer) -> bool:
    quoted = len(label.text.split())  # a QR code's text is as long as it is
    is_brief = len(answer.text.split()) - quoted <= _MOST_WORDS
    return _is_given(answer) and is_brief and _JUDGES[label.kind](label, answer.text)


def _figures_in(text: str) -> list[Decimal]:
    return [Decimal(figure.replace(",", "")) for figure in _FIGURE.findall(text)]


def _has_date(label: _Label, text: str) -> bool:
    """It is the only date, and is said as that day or as it is printed."""
    year, month, day = (int(part or 0) for part in [*label.date.replace("--", "-").split("-"), ""][:3])
    dates = find_dates(text, loose=True)
    is_as_printed = [date.parts for date in dates] == [tuple(re.findall(r"\d+", label.printed))]
    return is_as_printed or [date.meanings for date in dates] == [(Day(year, month, day),)]


def _has_value(label: _Label, text: str) -> bool:
    figures = _figures_in(text)
    named = {code for code, name in _CURRENCIES.items() if name in text.lower()}
    return len(figures) == 1 and figures[0] in label.values and named <= {label.currency}


def _has_code(label: _Label, text: str) -> bool:
    if label.group == "qr_code":
        return "".join(label.text.split()) in "".join(text.split())
    return label.text.lstrip("0").casefold() in re.sub(r"(?<=\d)[ ,]+(?=\d)", "", text).casefold()


_JUDGES: dict[str, Callable[[_Label, str], bool]] = {
    "expiry": _has_date,
    "total": lambda label, text: _figures_in(text)[-1:] == _figures_in(label.total),
    "display": lambda label, text: any(abs(float(each) - label.about) <= 1 for each in _figures_in(text)[:2]),
    "banknote": _has_value,
    "code": _has_code,
    "medicine": lambda label, text: any(name.split()[0].casefold() in text.casefold() for name in label.names),
}
