"""Moving within a reading, and follow-up questions about the page."""

import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime import Assistant
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import messages, move_messages
from edgecap_runtime.language.en.print_questions import parse_question
from edgecap_runtime.reading.facts.answer import find_fact
from edgecap_runtime.reading.page import Line, Page
from edgecap_runtime.reading.passages import page_reply
from edgecap_runtime.requests.steps import Look
from tests.helpers import noisy, running, sign
from tests.runtime.test_narrator import finish_work, hear, new_narrator

FILLER = "and so the line goes on for long enough that no other can share its passage with it at all"
ONE, TWO, THREE = (f"{start} {FILLER}." for start in ("Dear Mrs Smyth", "The total is due", "Kind regards"))
FRAME = np.zeros((8, 8, 3), np.uint8)


def page_of(*lines):
    corners = np.array([[100, 100], [600, 100], [600, 120], [100, 120]], np.float32)
    rows = tuple((Line(text, corners + np.float32([0, 30 * n]), 1, 1, second=text),) for n, text in enumerate(lines))
    return Page(list(lines), rows=rows, size=(800, 600))


class Wearer:
    """Each call takes a second, and gives the next thing that is heard."""

    def __init__(self, *lines):
        self.narrator = new_narrator(talkativeness="on-request", tick_after_s=0)
        self.now = 0
        self.press("read")
        self.listen()
        finish_work(self.narrator, (page := page_of(*lines), page_reply(page, FRAME)), self.now)

    def listen(self):
        self.now += 1
        return hear(self.narrator, self.now, None)

    def press(self, command):
        self.narrator.on_button_down(self.now)
        self.narrator.on_command(command, self.now)
        return self.listen()

    def say(self, action, text="", target=""):
        self.narrator.on_intent(Intent(text, action, target), self.now)
        return self.listen()

    def rest(self):
        return list(iter(self.listen, None))

    def ask(self, words, *lines_in_view):
        assert self.say("fact", words) == "Reading."
        self.listen()
        finish_work(self.narrator, find_fact(page_of(*lines_in_view), parse_question(words)), self.now)
        if isinstance(self.narrator.step, Look):  # whether it is a banknote
            self.narrator.on_done(self.narrator.step, False, self.now)
        answer = " ".join(self.rest())
        assert answer
        return answer


@pytest.fixture
def wearer():
    """They are hearing the second passage of three."""
    wearer = Wearer(ONE, TWO, THREE)
    assert [wearer.listen(), wearer.listen()] == [quoted(ONE), TWO]
    return wearer


def quoted(passage):
    return f"The text says: {passage}"


@pytest.mark.parametrize(
    ("action", "button", "first", "rest"),
    [
        ("next", "find", THREE, []),
        ("back", "recap", ONE, [TWO, THREE]),
        ("repeat", "repeat", TWO, [THREE]),
        ("start_over", None, ONE, [TWO, THREE]),
    ],
)
@pytest.mark.parametrize("is_pressed", [False, True])
def test_a_move_reads_on_from_its_passage(wearer, action, button, first, rest, is_pressed):
    assert (wearer.press(button) if is_pressed and button else wearer.say(action)) == quoted(first)
    assert wearer.rest() == [*rest, "End of text."]


def test_the_ends_of_a_reading(wearer):
    assert [wearer.say("back"), wearer.say("back")] == [quoted(ONE)] * 2
    assert [wearer.say("next") for _ in range(4)] == [quoted(TWO), quoted(THREE), "End of text.", "End of text."]
    assert wearer.rest() == []
    assert wearer.press("find") == messages.NO_TARGETS.text  # the buttons are their own again
    assert wearer.say("back") == quoted(THREE)


@pytest.mark.parametrize("command", ["louder", "quieter", "faster", "slower"])
def test_a_change_of_rate_or_volume_keeps_the_place(wearer, command):
    assert [wearer.press(command), wearer.listen()] == [messages.ADJUSTED[command].text, quoted(TWO)]
    wearer.say(command)
    assert wearer.rest() == [quoted(TWO), THREE, "End of text."]
    assert (wearer.press(command) is not None, wearer.rest()) == (True, [])


def test_pause_and_carry_on(wearer):
    assert [wearer.press("pause"), wearer.listen(), wearer.press("louder"), wearer.listen()] == [
        *("Paused.", None, "Louder.", None)
    ]
    assert [wearer.press("pause"), wearer.narrator.levels.is_paused] == [quoted(TWO), False]
    assert wearer.say("time").startswith("It is")
    assert (wearer.rest(), wearer.say("resume")) == ([], quoted(TWO))
    assert [wearer.say("stop"), wearer.say("resume")] == ["Stopped.", "Describing on request only."]


def test_descriptions_that_were_paused_before_a_reading_stay_paused(wearer):
    wearer.narrator.levels.is_paused = True
    assert [wearer.press("pause"), wearer.press("pause")] == ["Paused.", quoted(TWO)]
    assert wearer.narrator.levels.is_paused


def test_a_skip_into_a_sentence_says_so_and_any_other_move_gives_its_start():
    wearer = Wearer(f"Do NOT, {FILLER} {FILLER} take this.")
    start = wearer.listen()
    assert wearer.say("next").startswith("Part way through a sentence, the text says: ")
    assert wearer.say("repeat").startswith(start)


def test_spelling(wearer):
    assert wearer.say("spell", "How do you spell Smith?") == "Smyth: S, M, Y, T, H."
    assert wearer.say("spell", "spell zebra") == move_messages.not_found("zebra")
    assert [wearer.say("spell", "Spell that."), wearer.listen()] == ["The: T, H, E.", "total: T, O, T, A, L."]
    assert wearer.say("resume") == quoted(TWO)


def test_finding_a_word_goes_round_and_never_says_that_it_is_absent(wearer):
    assert [wearer.say("find_word", target=word) for word in ("regards", "Smith", "the total")] == [
        *map(quoted, (THREE, ONE, TWO))
    ]
    assert "cannot tell whether it is there" in wearer.say("find_word", target="nuts")


def test_a_word_is_found_in_a_photo():
    assistant = Assistant(threads=1)
    found, missed = (assistant.ask(f"find the word {word}", sign("GATE CLOSED")) for word in ("closed", "open"))
    assert (found.kind, found.text) == ("quotation", quoted("GATE CLOSED"))
    assert (missed.kind, missed.sure) == ("declined", False)


def test_print_is_forgotten_after_two_minutes(wearer):
    wearer.rest()
    wearer.now += 121
    assert wearer.say("back") == move_messages.NOTHING_READ
    assert wearer.narrator.session.page is None
    wearer = Wearer(ONE)
    wearer.rest()
    wearer.now += 121
    assert wearer.press("repeat") == messages.NOTHING_TO_REPEAT.text


RECEIPT = "Corner Bakery", "Bread 2.00", "TOTAL 2.00", "Contains milk and eggs"


def test_a_follow_up_uses_the_page_says_so_and_keeps_the_place():
    wearer = Wearer(*RECEIPT, ONE, TWO)
    heard = [wearer.listen(), wearer.listen()]
    answer = wearer.ask("What is the total?")
    assert (answer.startswith(move_messages.FROM_THE_PAGE), "2.00" in answer) == (True, True)
    assert wearer.say("resume").endswith(heard[1])


@pytest.mark.parametrize(
    ("words", "in_view", "later_s"),
    [
        ("Does it contain milk?", (), 0),
        ("What is the total?", ("Garden Centre", "Spring bulbs"), 0),
        ("What is the total?", (), 121),
    ],
    ids=["an allergen", "other print", "too late"],
)
def test_a_follow_up_does_not_use_the_page(words, in_view, later_s):
    wearer = Wearer(*RECEIPT)
    wearer.rest()
    wearer.now += later_s
    answer = wearer.ask(words, *in_view)
    assert not any(each in answer for each in (move_messages.FROM_THE_PAGE, "2.00", "eggs"))


def test_other_print_ends_the_page_for_good():
    wearer = Wearer(*RECEIPT)
    wearer.rest()
    wearer.ask("What is the total?", "Garden Centre", "Spring bulbs")
    assert "2.00" not in wearer.ask("What is the total?")


@given(st.lists(st.sampled_from(["next", "back", "repeat", "start_over", "pause", "resume", "louder", "time", ""])))
def test_print_never_starts_without_being_marked_as_print(moves):
    wearer = Wearer(ONE, TWO, THREE)
    last = wearer.listen()
    for move in moves:
        heard = wearer.say(move) if move else wearer.listen()
        if heard in (TWO, THREE):
            assert not move
            assert last.endswith(ONE if heard == TWO else TWO)
        last = heard or last


def test_a_reading_is_moved_through_in_the_running_program(bundle, stream):
    stream.edit = lambda _: noisy(sign("GATE 12", "CLOSED"))
    options = "--camera", stream.url, "--mute", "--talkativeness", "on-request", "--threads", "1"
    with running(bundle, *options, stdin=subprocess.PIPE) as (process, events):
        process.stdin.write("read this\nspell that\nback\n")
        process.stdin.close()
        spelled = ["GATE: G, A, T, E.", "12: 1, 2.", "CLOSED: C, L, O, S, E, D."]
        page = ["The text says: GATE 12, CLOSED", "End of text."]
        assert [next(events)["text"] for _ in range(8)] == ["Reading.", *page, *spelled, *page]
