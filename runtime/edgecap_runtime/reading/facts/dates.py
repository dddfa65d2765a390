"""The day that a thing expires, was made or is due."""

import re
from typing import Literal, NamedTuple

from edgecap_runtime.language.en import print_cues as cues
from edgecap_runtime.language.en.print_answers import Lead
from edgecap_runtime.language.en.print_dates import Day, PrintedDate, find_dates, repaired, stated_order
from edgecap_runtime.language.en.print_messages import STRUCK
from edgecap_runtime.reading.boxes import are_parallel, around, gaps_between, offset_of, thickness_of
from edgecap_runtime.reading.facts.quote import Quote, joined, part_at, phrases, sentences
from edgecap_runtime.reading.page import Line, Page

Role = Literal["expiry", "made", "due", "date"]

_CUES: dict[Role, re.Pattern[str]] = {"expiry": cues.EXPIRES, "made": cues.MADE, "due": cues.DUE, "date": cues.DATED}
_LETTERS: dict[Role, re.Pattern[str]] = {"expiry": cues.EXPIRES_LETTER, "made": cues.MADE_LETTER}
_YEARS = range(2015, 2051)  # of a pack. They rank dates and rule out codes, and never settle how a date is spoken
_CUE_LETTERS = 12  # how many may stand between a cue and its date, as "DD/MM/YY" does
_LONGEST_STAMP = 30  # in characters
_MOST_STAMPS = 4
# In heights of a line.
_CUE_ALONG = 8.0
_CUE_ACROSS = 2.0
_STAMP = re.compile(r"\W*(?:\d\d?:\d\d\S*\W*)?(?:[A-Z]{1,2}\d{0,2}\W*)?")  # a time and a machine's letter


class _Dated(NamedTuple):
    date: PrintedDate
    parts: tuple[Line, ...]
    is_alone: bool  # on its line, as a stamp is
    role: Role | None = None
    cue: str = ""

    @property
    def days(self) -> list[Day]:
        return [day for day in self.date.meanings if day.year in _YEARS or not day.year]


def find_date(page: Page, role: Role) -> Quote | None:
    order = stated_order(" ".join(page.lines))
    found = _dates(page, order)
    if named := [each for each in found if each.role == role and (each.days or role == "date")]:
        best = min(named, key=lambda each: each.date.is_loose)
        differ = len({each.date.meanings for each in named if each.date.is_loose == best.date.is_loose}) > 1
        return _quote(best, Lead.SAYS, order, is_guess=differ)
    if role == "due":
        return None
    full = [each for each in found if not each.date.is_loose and (each.days or role == "date")]
    if role == "date":
        if (expiry := find_date(page, "expiry")) and (expiry.lead is Lead.SAYS or len(full) != 1):
            return expiry
        return _quote(full[0], Lead.SAYS, order, is_guess=len(full) > 1) if full else None
    return _unnamed(page, found, full, role, order)


def pointer_to_date(page: Page) -> str | None:
    """Such as "Best before: see lid"."""
    for sentence in sentences(page):
        if (cue := cues.EXPIRES.search(sentence.text)) and (place := cues.ELSEWHERE.search(sentence.text, cue.end())):
            return sentence.text[cue.start() : place.end()]
    return None


def likely_stamps(page: Page) -> list[Line]:
    """The few short lines that may be a misread date, the largest first."""
    stamps = [
        part
        for part in page.parts
        if (len(re.findall(r"\d", part.text)) >= 4 and len(part.text) <= _LONGEST_STAMP) or not part.score
    ]
    return sorted(stamps, key=lambda part: -thickness_of(part.box))[:_MOST_STAMPS]


def _unnamed(page: Page, found: list[_Dated], full: list[_Dated], role: Role, order: str | None) -> Quote | None:
    """Stamps often have no words beside them, or have them in a script that is not read."""
    bare = [each for each in full if each.role in (None, "date")]
    others = [each for each in found if each.role not in (None, "date", role) and each.days]
    if role == "made":
        if len({max(each.days) for each in bare}) < 2:
            return None
        return _quote(min(bare, key=lambda each: max(each.days)), Lead.EARLIER_DATE, order, is_guess=True)
    made = [each for each in others if each.role == "made"]
    bare = [each for each in bare if all(max(each.days) > min(other.days) for other in made)]
    if bare:
        last = max(bare, key=lambda each: max(each.days))
        earlier = [each for each in bare + made if each.date.meanings != last.date.meanings]
        is_guess = any(max(each.days) >= min(last.days) for each in earlier) or not last.days[0].year
        # A word for "made" with no date of its own may belong to this one, and a letter's date is no expiry.
        is_guess |= not made and any(
            _cue_ending(joined(parts), is_before_date=False)[0] == "made" for parts in phrases(page)
        )
        is_guess |= last.role == "date" or _has_unread_twin(page, last, found)
        return _quote(last, Lead.LATER_DATE if earlier else Lead.ONLY_DATE, order, is_guess)
    if made:
        return _quote(made[0], Lead.ONLY_MADE, order, is_guess=True)
    stamps = [each for each in found if each.is_alone and each.days and each.role is None]
    best = max(stamps, key=lambda each: thickness_of(each.parts[0].box), default=None)
    return _quote(best, Lead.MAY_BE_DATE, order, is_guess=True) if best else None


def _has_unread_twin(page: Page, dated: _Dated, found: list[_Dated]) -> bool:
    """Whether a line just under it looks like a second date that was misread, which would be the expiry."""
    box = dated.parts[0].own_box
    for part in page.parts:
        is_dated = any(part is each for other in found if not other.date.is_loose for each in other.parts)
        along, down = gaps_between(box, part.box)
        is_under = along < 0 and down < thickness_of(box) / 2 and offset_of(box, part.box)[1] > 0
        if is_under and not is_dated and re.search(r"(?<!\d)(?:\d\d|\d{4})[./-]\d\d", part.text):
            return True
    return False


def _quote(dated: _Dated, lead: Lead, order: str | None, is_guess: bool) -> Quote:
    second = repaired(" ".join(part.second or "" for part in dated.parts).replace(",", "."))
    agrees = any(date.meanings == dated.date.meanings for date in find_dates(second, loose=True, order=order))
    return Quote(f"{dated.cue} {dated.date.in_words}".strip(), dated.parts, agrees, lead, is_guess)


def _dates(page: Page, order: str | None) -> list[_Dated]:
    found = []
    bare_cues = []
    for parts in phrases(page):
        text = joined(parts)
        dates = [] if STRUCK in text else find_dates(repaired(text), loose=True, order=order)
        if all(date.is_loose for date in dates) and len(parts) == 1 and STRUCK not in text:
            # The second reading may have what the first missed. It cannot then confirm itself.
            second = find_dates(repaired(parts[0].second or ""), order=order)
            found += [_Dated(date, (parts[0]._replace(second=""),), False) for date in second]
        end = 0
        for date in dates:
            before = text[end : date.start]
            is_alone = not any(map(str.isalnum, text[: date.start])) and bool(_STAMP.fullmatch(text[date.end :]))
            has_year = any(len(part) == 4 for part in date.parts) and len(text) <= _LONGEST_STAMP
            is_alone = (is_alone or has_year) and all(len(part) > 1 for part in date.parts)
            found.append(_Dated(date, part_at(parts, date.start, date.end), is_alone, *_cue_ending(before)))
            end = date.end
        role, cue = _cue_ending(text[end:], is_before_date=False)
        if role:
            bare_cues.append((role, cue, parts))
    return _with_near_cues(found, bare_cues)


def _cue_ending(text: str, is_before_date: bool = True) -> tuple[Role | None, str]:
    """The role that the last cue gives to what follows the text, and the cue as it is printed."""
    for role, letter in _LETTERS.items():
        if is_before_date and (found := letter.search(text)):
            return role, found[0].strip()
    matches = [(found, role) for role, cue in _CUES.items() for found in cue.finditer(text)]
    if not matches:
        return None, ""
    found, role = max(matches, key=lambda match: (match[1] != "date", match[0].end(), len(match[0][0])))
    rest = text[found.end() :]
    if role == "made" and cues.NAMES_A_MAKER.match(rest):
        return None, ""
    if sum(map(str.isalnum, rest)) > _CUE_LETTERS or (is_before_date and any(map(str.isdigit, rest))):
        return None, ""
    return role, found[0]


def _with_near_cues(found: list[_Dated], bare_cues: list[tuple[Role, str, tuple[Line, ...]]]) -> list[_Dated]:
    """A cue that has no date after it names the nearest date that has no cue."""
    pairs = []
    for number, (_, _, parts) in enumerate(bare_cues):
        box = around([part.own_box for part in parts])
        for index, dated in enumerate(found):
            other = dated.parts[0].own_box
            along, down = gaps_between(box, other)
            height = max(thickness_of(box), thickness_of(other))
            is_near = along < _CUE_ALONG * height and down < _CUE_ACROSS * height and are_parallel(box, other)
            if is_near and not dated.role and dated.days and (dated.is_alone or not dated.date.is_loose):
                below = offset_of(box, other)[1] / height
                distance = max(along, 0) / height / _CUE_ALONG + (below if below > 0 else -1.5 * below)
                pairs.append((dated.date.is_loose, distance, number, index))
    used = set()
    for *_, number, index in sorted(pairs):
        if number not in used and not found[index].role:
            used.add(number)
            found[index] = found[index]._replace(role=bare_cues[number][0], cue=bare_cues[number][1])
    return _in_order_of_time(found)


def _in_order_of_time(found: list[_Dated]) -> list[_Dated]:
    """A stamp can land a line away from its printed cues. Nothing expires before it is made."""
    full = [each for each in found if each.days and each.days[0].year and not each.date.is_loose]
    for each in (each for each in full if each.role == "expiry"):
        if any(other.role == "made" and min(other.days) > max(each.days) for other in full):
            return [other._replace(role=None, cue="") for other in found]
    return found
