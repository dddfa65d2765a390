"""Forgetting, undoing and damage."""

import msgspec
import numpy as np
import pytest

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.language.en import thing_messages
from edgecap_runtime.scene import thing_store
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.system import age
from edgecap_runtime.system.storage import write_checksummed
from tests.helpers import edgecap, json_lines, refusal

DAY = 24 * 3600
VIEW = np.array([[1, 0, 0, 0]], np.float32)


@pytest.fixture
def store(tmp_path):
    store = ThingStore(tmp_path / "edgecap/things")
    store.add("my mug", "id", VIEW)
    store.add("my keys", "id", VIEW)
    return store


@pytest.fixture
def set_clock(monkeypatch):
    def set_clock(boot, uptime_days, calendar_days=None):
        calendar_s = None if calendar_days is None else calendar_days * DAY
        monkeypatch.setattr(age, "now", lambda: age.Moment(boot, uptime_days * DAY, calendar_s))

    return set_clock


def stored(store):
    return len(list(store.folder.rglob("*.thing")))


def write_thing(store, number, **changes):
    fields = {"format_version": 1, "name": "my hat", "encoder_id": "id", "width": 4, "halves": bytes(8)}
    path = store.folder / f"{number}.thing"
    write_checksummed(path, msgspec.msgpack.encode(fields | changes))
    return path


def test_undo_brings_back_every_teaching_of_the_last_or_the_named_thing(store):
    store.add("My mug", "other", VIEW)
    store.add("my hat", "id", VIEW)
    before = store.read()
    assert [store.forget(name) for name in ("the mug", "my hat", "my keys")] == ["My mug", "my hat", "my keys"]
    restarted = ThingStore(store.folder)
    assert restarted.names() == []
    with pytest.raises(PhraseError, match='no forgotten thing called "my coat"'):
        restarted.undo("my coat")
    assert [restarted.undo("mug"), restarted.undo(), restarted.undo()] == ["My mug", "my keys", "my hat"]
    assert restarted.read() == before
    with pytest.raises(PhraseError, match="no forgotten thing to"):
        restarted.undo()


def test_undo_needs_room_and_waits_for_it(store, monkeypatch):
    store.forget("my mug")
    monkeypatch.setattr(thing_store, "MOST_THINGS", 1)
    with pytest.raises(PhraseError, match="Forget one first"):
        store.undo()
    store.erase("my keys")
    assert store.undo() == "my mug"


def test_erasing_takes_the_forgotten_copies_too(store):
    store.forget("my mug")
    store.add("my mug", "id", VIEW)
    assert store.erase("the mug") == "my mug"
    assert (stored(store), store.names()) == (1, ["my keys"])
    with pytest.raises(PhraseError, match="nothing called"):
        store.erase("my mug")


@pytest.mark.parametrize(
    "moments",  # forgotten at the first, and erased at the last. Each is a boot, its uptime and a vouched calendar
    [
        [("a", 30), ("a", 36.9), ("a", 37.1)],
        [("a", 0), ("a", 4), ("b", 90), ("b", 92.9), ("b", 93.1)],
        [("a", 0, 100), ("b", 0, 106.9), ("c", 0, 107.1)],
        [("a", 0), ("a", 1, 20_000), ("b", 0, 20_005.9), ("c", 0, 20_006.1)],  # a time server is found late
    ],
)
def test_a_forgotten_thing_is_erased_after_seven_days_and_no_sooner(store, set_clock, moments):
    set_clock(*moments[0])
    store.forget("my mug")
    for moment in moments[1:]:
        assert stored(store) == 2
        set_clock(*moment)
        store.names()
    assert stored(store) == 1


def test_a_jump_of_a_clock_that_nothing_vouches_for_erases_nothing(store, monkeypatch):
    monkeypatch.setattr(age, "_TIME_ERROR", 0)
    store.forget("my mug")
    monkeypatch.setattr(age.time, "time", lambda: 4e9)
    assert store.undo() == "my mug"


def test_writers_that_see_the_same_files_under_a_slow_clock_keep_both_things(store, monkeypatch):
    files = store.files()
    monkeypatch.setattr(thing_store.time, "time_ns", lambda: 5)
    monkeypatch.setattr(store, "files", lambda: files)
    store.add("my hat", "id", VIEW)
    store.add("my coat", "id", VIEW)
    assert set(store.names()[2:]) == {"my hat", "my coat"}


@pytest.mark.parametrize(
    "changes", [{"width": 3}, {"width": 0}, {"halves": b""}, {"halves": b"\xff" * 8}, {"name": None}]
)
def test_damage_is_told_and_set_aside_and_a_newer_file_is_left(store, changes):
    damaged = write_thing(store, 1, **changes)
    content = damaged.read_bytes()
    newer = write_thing(store, 2, format_version=99, halves=None)
    assert store.damaged() == [damaged]
    assert store.summary() == " ".join(
        ["You have taught me my mug and my keys.", thing_messages.THINGS_DAMAGED, thing_messages.THINGS_NEWER]
    )
    assert [store.clear_damaged(), store.clear_damaged()] == [1, 0]
    assert [path.read_bytes() for path in store.damaged_folder.rglob("*.thing")] == [content]
    assert newer.exists()


def test_a_thing_that_a_newer_version_may_hold_is_not_called_unknown(store):
    assert store.not_taught("my pen").startswith("I know nothing")
    newer = write_thing(store, 2, format_version=99, halves=None)
    for remove in (store.forget, store.erase):
        with pytest.raises(PhraseError, match="needs a newer edgecap"):
            remove("my pen")
    assert newer.exists()


def test_damage_is_never_told_as_nothing_taught(store):
    for path in store.files():
        path.write_bytes(b"")
    assert store.summary() == thing_messages.THINGS_DAMAGED
    assert store.means_damaged("the damaged things")
    assert not store.means_damaged("my damaged mug")


def test_a_phrase_means_a_taught_name_or_none(store):
    assert [store.named(each) for each in ("The Mug", "my key", "my jug", "")] == ["my mug", "my keys", None, None]


def test_the_command_forgets_undoes_erases_and_clears(store, tmp_path):
    def teach(*options):
        return edgecap("teach", *options, env={"XDG_DATA_HOME": tmp_path})

    assert "--undo" in teach("--forget", "my mug").stderr
    assert json_lines(teach("--undo", "my mug", "--json"))[0]["name"] == "my mug"
    assert teach("--forget", "my mug", "--erase").stdout == "I have erased my mug for good.\n"
    assert "no forgotten thing" in refusal(teach("--undo"))
    assert "goes with --forget" in refusal(teach("--list", "--erase"))
    write_thing(store, 1, width=3)
    assert "--clear-damaged" in teach("--list").stderr
    assert json_lines(teach("--clear-damaged", "--json"))[0]["cleared"] == 1
