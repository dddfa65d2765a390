import pytest

from edgecap_runtime.language.en import messages
from edgecap_runtime.preferences import Preferences
from edgecap_runtime.settings import load_settings
from tests.helpers import running


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    return tmp_path / "edgecap/preferences.json"


def start(file=None, **speech):
    return Preferences(load_settings(file, {"speech": speech}), file, {"speech": speech})


def values(preferences):
    settings = preferences.settings
    return settings.speech.rate, settings.speech.volume, settings.narrator.talkativeness


def test_only_what_the_wearer_changes_is_stored_and_it_outlives_a_restart(stored):
    first = start(rate=400)
    first.update(400, 1.0, "normal")
    assert not stored.exists()
    first.update(400, 2.0, "chatty")
    second = start()
    assert values(second) == (200, 2.0, "chatty")
    second.update(225, 2.0, "chatty")
    assert values(start()) == (225, 2.0, "chatty")
    assert not second.has_silenced
    second.update(225, 2.0, "on-request")
    assert start().has_silenced


def test_an_option_and_an_edited_setting_win_over_their_own_preference(tmp_path):
    (file := tmp_path / "s.toml").write_text("speech.rate = 250")
    start(file).update(275, 0.5, "on-request")
    assert values(start(file, volume=1.0)) == (275, 1.0, "on-request")
    file.write_text("speech.rate = 180\ncamera.rotation = 90")
    edited = start(file)
    assert values(edited) == (180, 0.5, "on-request")
    edited.update(155, 0.5, "on-request")
    assert values(start(file))[0] == 155


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 1, "chosen": {"volume": 0}, "configured": {}}'])
def test_a_damaged_file_is_passed_over_and_replaced(stored, caplog, content):
    stored.parent.mkdir()
    stored.write_text(content)
    preferences = start()
    assert values(preferences) == (200, 1.0, "normal")
    assert "Cannot use" in caplog.text
    preferences.update(300, 1.0, "normal")
    assert values(start())[0] == 300


def test_a_file_that_was_edited_by_hand_keeps_its_good_values(stored, caplog):
    stored.parent.mkdir()
    stored.write_text('\ufeff{"format_version": 1, "chosen": {"rate": 250, "volume": 9, "talkativeness": "chatty"}}')
    assert values(start()) == (250, 1.0, "chatty")
    assert "Cannot use the volume" in caplog.text


def test_no_stored_volume_makes_it_mute(stored, tmp_path):
    stored.parent.mkdir()
    stored.write_text('{"format_version": 1, "chosen": {"volume": 1e-09}, "configured": {}}')
    assert values(start())[1] == 1 / 16
    (file := tmp_path / "s.toml").write_text("speech.volume = 1e-9")
    assert values(start(file))[1] == 1 / 16
    assert values(start(volume=0.03))[1] == 0.03


def test_a_newer_file_is_left_alone(stored):
    stored.parent.mkdir()
    stored.write_text(newer := '\ufeff{"format_version": 2}')
    start().update(300, 1.0, "normal")
    assert stored.read_text() == newer


def test_the_wearer_is_told_of_a_newer_file(stored, bundle, stream):
    stored.parent.mkdir()
    stored.write_text('{"format_version": 2}')
    with running(bundle, "--camera", stream.url, "--mute") as (_, events):
        assert messages.PREFERENCES_NEWER.text in [next(events)["text"] for _ in range(2)]


def test_a_folder_that_cannot_be_written_is_told_once(stored, caplog):
    stored.parent.touch()
    preferences = start()
    for _ in range(3):
        preferences.update(300, 1.0, "normal")
    assert caplog.text.count("Cannot write") == 1
