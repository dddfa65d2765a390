import pytest

from edgecap_runtime import EdgecapError
from edgecap_runtime.settings import load_settings


def test_options_win_over_a_file_saved_on_windows(tmp_path):
    (tmp_path / "s.toml").write_bytes(b'\xef\xbb\xbf[speech]\r\nrate = 300\r\nvoice = "en-us"\r\n')
    speech = load_settings(tmp_path / "s.toml", {"speech": {"rate": 250, "voice": None}}).speech
    assert (speech.rate, speech.voice, speech.volume) == (250, "en-us", 1.0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[speech]\nspeed = 3", "unknown field `speed` - at `speech`. Its keys are voice, rate,"),
        ("[speach]\nrate = 200", "unknown field `speach`. Its keys are camera, model,"),
        ("[controls.keys]\nKEY_A = { tap = 'go' }", "'go' .* Choose one of describe, "),
        ("[camera]\nrotation = 45", "45 - at `camera.rotation`. Choose one of 0, 90, 180, 270"),
        ("[speech]\nvolume = 0", "> 0.0 - at `speech.volume`"),
        ("speech = 3", "at `speech`"),
        ("[speech", "not valid TOML"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(EdgecapError, match=message):
        load_settings(tmp_path / "s.toml", {"speech": {"rate": None}})


def test_a_bundle_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    (tmp_path / "s.toml").write_text('model.bundle = "~/bundle"')
    assert load_settings(tmp_path / "s.toml", {}).model.bundle == "/home/ada/bundle"
