"""The words on a taught thing. To the tiny model, two labels of one layout look the same."""

import subprocess

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime import Assistant, Captioner, Finder, OwnThings
from edgecap_runtime.intent import Intent
from edgecap_runtime.scene.own_things import ThingRecogniser
from edgecap_runtime.scene.resemblance import Candidate, Resemblance, Thresholds
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.scene.thing_words import NO_WORDS, Verdict, Words, compare
from tests.helpers import children_running, in_process, json_lines, noisy, running, toy_photo

LIMITS = Thresholds(with_words=0.5, possible=0.7, sure_with_words=0.6, sure=0.9, whole_view=0.7)


def read(text):
    return Words(frozenset(text.split()), frozenset(text.split()))


def pack(name="", dose=""):
    pixels = toy_photo((200, 20, 170), size=(360, 480))
    for text, top in ((name, 170), (dose, 230)):
        cv2.putText(pixels, text, (130, top), cv2.FONT_HERSHEY_SIMPLEX, 1.0, (255, 255, 255), 2)
    return pixels


ASPIRIN = pack("ASPIRIN", "75 mg")
CODEINE = pack("CODEINE", "30 mg")


@pytest.fixture(scope="module")
def captioner(bundle):
    return Captioner.load(bundle, threads=1)


@pytest.fixture
def own(captioner):
    taught = OwnThings(captioner, threads=1)
    taught.teach("my aspirin", [captioner.look(ASPIRIN)])
    assert taught.likeness("my aspirin", captioner.look(CODEINE)) > 1  # so only the words can tell them apart
    return taught


@pytest.mark.parametrize(
    ("taught", "seen", "verdict"),
    [
        (["paracetamol 500 mg"], "paracetamol 500 mg", Verdict.SAME),
        (["paracetamol 500 mg"], "paracetarnol 500 mg", Verdict.OTHER),
        (["paracetamol 500 mg"], "paracetamoi 500 mg", Verdict.SAME),
        (["paracetamol 500 mg"], "paracet 500 mg", Verdict.UNKNOWN),
        (["paracetamol 500 mg"], "500 mg", Verdict.UNKNOWN),
        (["paracetamol 500 mg"], "", Verdict.UNKNOWN),
        (["paracetamol 500 mg"], "paracetamol plus 500 mg", Verdict.UNKNOWN),
        (["paracetamol 500 mg"], "paracetamol 50 mg", Verdict.OTHER),
        (["paracetamol 500 mg"], "warfarin 5 mg", Verdict.OTHER),
        (["losartan"], "valsartan", Verdict.OTHER),
        (["prednisolone"], "prednisone", Verdict.OTHER),
        (["vitamin a"], "vitamin d", Verdict.OTHER),
        (["beef stock"], "beer stock", Verdict.OTHER),
        (["oat milk", "oat milk", "oat milk offer"], "oat milk", Verdict.SAME),  # a word from the shelf behind
        ([], "anything", Verdict.UNKNOWN),
    ],
)
def test_a_word_in_place_of_another_rules_a_name_out_and_a_hidden_one_only_hedges_it(taught, seen, verdict):
    assert compare([read(each) for each in taught], read(seen)) is verdict


def test_each_side_of_a_pack_is_held_against_its_own_words():
    front = read("acme aspirin 75 mg tablets")
    back = read("acme keep away from children")
    lesson = [front, back, back, back]
    assert [compare(lesson, each) for each in (front, back)] == [Verdict.SAME] * 2
    assert compare(lesson, read("acme codeine 30 mg tablets")) is Verdict.OTHER


@given(st.frozensets(st.text("abcde", min_size=1, max_size=8), min_size=1, max_size=6), st.integers(0, 999))
def test_a_label_agrees_with_itself_but_not_with_another_figure(words, figure):
    taught = read(" ".join([*words, str(figure)]))
    assert compare([taught], taught) is Verdict.SAME
    assert compare([taught], read(" ".join([*words, str(figure + 1)]))) is Verdict.OTHER


@pytest.mark.parametrize(
    ("similarity", "seen", "expected"),
    [
        (0.65, "oat milk", ("my milk", True)),
        (0.55, "oat milk", ("my milk", False)),
        (0.45, "oat milk", None),
        (0.99, "", ("my milk", False)),
        (0.65, "", None),
        (0.99, "soya milk", None),
    ],
)
def test_agreeing_words_let_a_lesser_likeness_do(similarity, seen, expected):
    resemblance = Resemblance([Candidate("my milk", similarity, 1.0, [read("oat milk")])], LIMITS)
    assert resemblance.given(read(seen)) == expected


def test_the_name_of_a_thing_that_is_ruled_out_does_not_pass_to_its_neighbour():
    milk = Candidate("my milk", 0.9, 0.6, [read("oat milk")])
    jug = Candidate("my jug", 0.8, 0.3, [])
    cream = Candidate("my cream", 0.8, 0.3, [read("soya cream")])
    assert Resemblance([milk, jug], LIMITS).given(read("soya cream")) is None
    assert Resemblance([milk, cream], LIMITS).given(read("soya cream")) == ("my cream", True)
    assert Resemblance([milk], LIMITS).given(NO_WORDS, ruled_out={"my milk"}) is None


def test_words_are_stored_and_python_holds_a_view_against_them(own, captioner):
    ((teaching,),) = (each.values() for each in ThingStore().read().things.values())
    assert teaching.labels == (read("aspirin 75 mg"),)
    views = [captioner.look(each) for each in (ASPIRIN, pack(), CODEINE)]
    assert [own.recognise(view) for view in views] == [("my aspirin", True), ("my aspirin", False), None]
    finder = Finder(captioner, own=own)
    assert [bool(finder.find(finder.target("my aspirin"), view).found) for view in views] == [True, True, False]
    assert ThingRecogniser(captioner).recognise(views[0]) is None


@pytest.mark.parametrize("action", ["holding", "describe", "find"])
def test_every_request_checks_the_words_that_a_request_taught(captioner, action):
    assistant = Assistant(captioner, threads=1)
    assistant.ask(Intent("", "remember", "my pills"), ASPIRIN)
    request = Intent("", action, "my pills" if action == "find" else "")
    assert assistant.ask(request, ASPIRIN).text.startswith("My pills")
    assert not assistant.ask(request, CODEINE).text.startswith(("My pills", "Maybe my pills"))


def test_the_commands_check_the_words(bundle, tmp_path):
    photos = [tmp_path / "aspirin.png", tmp_path / "codeine.png"]
    for path, pixels in zip(photos, (ASPIRIN, CODEINE), strict=True):
        cv2.imwrite(str(path), pixels)

    def run(*arguments):
        return json_lines(in_process(*arguments, "--model", bundle, "--threads", 1, "--json"))

    run("teach", "my pills", photos[0])
    assert ["my pills" in each["caption"] for each in run("caption", *photos)] == [True, False]
    assert [bool(each["found"]) for each in run("find", "my pills", *photos)] == [True, False]


def test_the_narrator_has_a_label_read_only_once_its_thing_is_in_view(own, bundle, stream):
    stream.edit = lambda pixels: noisy(pixels // 20)
    with running(bundle, "--camera", stream.url, "--mute") as (process, events):
        assert next(events)["text"].startswith("Too dark")
        (model,) = children_running("model_server", process.pid)
        assert not children_running("on_demand", model.pid)
        stream.edit = lambda _: noisy(ASPIRIN)
        assert next(events)["text"] == "My aspirin."
        assert children_running("on_demand", model.pid)


def test_a_look_alike_is_neither_narrated_nor_found_until_the_thing_itself_is_shown(own, bundle, stream):
    stream.edit = lambda _: noisy(CODEINE)
    with running(bundle, "--camera", stream.url, "--mute", stdin=subprocess.PIPE) as (process, events):
        assert "aspirin" not in next(events)["text"]
        process.stdin.write("find my aspirin\n")
        process.stdin.flush()
        heard = (event["text"] for event in events if "aspirin" in event.get("text", ""))
        assert next(heard) == "Looking for my aspirin."
        stream.edit = lambda _: noisy(np.roll(ASPIRIN, 30, axis=1))
        assert next(text for text in heard if "ooking" not in text).startswith("My aspirin")
