"""What waits to be said: replies to the wearer, and notices. It also keeps what "repeat" repeats."""

from collections.abc import Sequence
from dataclasses import replace

from edgecap_runtime.language.en import messages
from edgecap_runtime.utterance import Utterance

_EARLIER_AFTER_S = 10.0  # an older sentence, repeated plainly, would pass for the present view


class Replies:
    def __init__(self) -> None:
        self._replies: list[Utterance] = []
        self._notices: list[Utterance] = []
        self._reply_being_said: Utterance | None = None
        self._notice_being_said: Utterance | None = None
        self._to_repeat: list[Utterance] = []
        self._to_repeat_at = 0.0
        self._is_answer_kept = False  # whether `_to_repeat` holds the start of this request's answer
        self.has_begun = False  # whether any of this request's replies has been started

    @property
    def are_waiting(self) -> bool:
        return bool(self._replies)

    @property
    def is_being_said(self) -> bool:
        return self._reply_being_said is not None or self._notice_being_said is not None

    def start_afresh(self) -> None:
        """The wearer has cut in. A warning that they cut off is given again."""
        if self._notice_being_said and self._notice_being_said is not messages.READY:
            self.announce(self._notice_being_said)
        self.on_silence()
        self._replies = []
        self._is_answer_kept = False
        self.has_begun = False

    def add(self, utterances: Sequence[Utterance], now: float, is_repeatable: bool = False) -> None:
        self._replies += utterances
        if is_repeatable:
            before = self._to_repeat if self._is_answer_kept else []
            self.keep([*before, *utterances], now)
            self._is_answer_kept = True

    def announce(self, notice: Utterance) -> None:
        if notice not in self._notices:
            self._notices.append(notice)

    def keep(self, utterances: Sequence[Utterance], now: float) -> None:
        """As what "repeat" repeats."""
        self._to_repeat = list(utterances)
        self._to_repeat_at = now
        self._is_answer_kept = False

    def forget_print(self) -> None:
        if any(each.printed for each in self._to_repeat):
            self._to_repeat = []

    def next_reply(self) -> Utterance | None:
        if self._replies:
            self._reply_being_said = self._replies.pop(0)
            self.has_begun = True
            return self._reply_being_said
        return None

    def next_notice(self, now: float) -> Utterance | None:
        if self._notices:
            self._notice_being_said = self._notices.pop(0)
            self.keep([self._notice_being_said], now)
            return self._notice_being_said
        return None

    def on_silence(self) -> None:
        self._reply_being_said = None
        self._notice_being_said = None

    def interrupt(self) -> None:
        """The device has cut in. What it cut off is said again afterwards, and print is marked as print again."""
        if self._reply_being_said:
            self._replies.insert(0, self._reply_being_said)
        if self._notice_being_said:
            self._notices.insert(0, self._notice_being_said)
        self.on_silence()
        if self._replies and (first := self._replies[0]).resumed:
            self._replies[0] = replace(first, text=first.resumed)

    def greet(self, greeting: Sequence[Utterance]) -> None:
        """The sound has been away, for who knows how long, so all but print is stale."""
        self._replies = [each for each in self._replies if each.resumed]
        if self._reply_being_said and not self._reply_being_said.resumed:
            self._reply_being_said = None
        self._notice_being_said = None
        self.interrupt()
        queue = self._replies or self._notices
        queue[:0] = greeting

    def repetition(self, now: float) -> list[Utterance]:
        if not self._to_repeat:
            return [messages.NOTHING_TO_REPEAT]
        first, *rest = self._to_repeat
        if now - self._to_repeat_at > _EARLIER_AFTER_S:
            first = replace(first, text=messages.earlier(first.text))
        return [replace(each, kind="answer", frame_time=None, tone=None) for each in (first, *rest)]
