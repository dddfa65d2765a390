import errno
import fcntl
import os
import pty
import queue
import re
import struct
import sys
import termios
import time
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import evdev
import gpiozero.pins.local
import numpy as np
import pytest
from gpiozero.pins.mock import MockFactory
from hypothesis import given, settings
from hypothesis import strategies as st

from edgecap_runtime import EdgecapError
from edgecap_runtime.controls import Button, Typed
from edgecap_runtime.controls.gpio import Gpio
from edgecap_runtime.controls.help import button_help
from edgecap_runtime.controls.keys import Keys
from edgecap_runtime.controls.terminal import Terminal, commands_in
from edgecap_runtime.language.en import messages
from edgecap_runtime.live.doctor import Doctor
from edgecap_runtime.narration.narrator import Narrator
from edgecap_runtime.settings import Binding, Command, ControlSettings, Settings, load_settings
from tests.helpers import CHECKOUT, noisy, read_wav, running, sign, spoken

BOTH = Binding(tap="describe", hold="pause")
LISTENS = Binding(tap="describe", double="pause", triple="shutdown", hold="listen")
MANY = Binding(tap="read", double="repeat", triple="talk", hold="faster")


@pytest.mark.parametrize(
    ("binding", "moves", "expected"),
    [
        (BOTH, [(True, 0)], ["down"]),
        (BOTH, [(True, 0), (False, 0.3), (None, 5)], ["down", "describe"]),
        (BOTH, [(True, 0), (None, 0.9), (None, 2), (False, 3)], ["down", "pause"]),
        (BOTH, [(False, 0)], []),
        (Binding(tap="faster"), [(True, 0)], ["down", "faster"]),
        (MANY, [(True, 0), (False, 0.1), (None, 0.4)], ["down"]),
        (MANY, [(True, 0), (False, 0.1), (None, 0.6)], ["down", "read"]),
        (MANY, [(True, 0), (False, 0.1), (True, 0.3), (False, 0.4), (None, 1)], ["down", "down", "repeat"]),
        (
            MANY,
            [(True, 0), (False, 0.1), (True, 0.3), (False, 0.4), (True, 0.6), (False, 0.7), (None, 2)],
            ["down"] * 3 + ["talk"],
        ),
        (MANY, [(True, 0), (False, 0.1), (True, 1), (None, 2), (False, 3)], ["down", "read", "down", "faster"]),
        (LISTENS, [(True, 0), (None, 0.9), (None, 2)], ["down", "listen"]),
        (LISTENS, [(True, 0), (None, 0.9), (False, 2), (None, 5)], ["down", "listen", "up"]),
        (Binding(tap="listen"), [(True, 0), (False, 0.1)], ["down", "listen", "up"]),
        (Binding(hold="shutdown"), [(True, 0), (False, 0.3), (None, 5)], ["down"]),
    ],
)
def test_taps_and_holds(binding, moves, expected):
    posted = []
    button = Button(binding, posted.append)
    for is_down, now in moves:
        button.tick(now) if is_down is None else button.update(is_down, now)
    assert posted == expected


VOLUME_DOWN = Binding(tap="find", double="talk", triple="shutdown", hold="slower")


def commands(binding, presses, doubled=False, down_s=0.01):
    """The (command, time) pairs that a key gives for presses at these times."""
    pulses = [at + delay for at in presses for delay in (0, down_s + 0.002)[: 1 + doubled]]
    moves = [(at + down_s * is_up, not is_up) for at in pulses for is_up in (False, True)]
    moves += [(step / 20, None) for step in range(round(20 * presses[-1]) + 40)]
    posted = []
    button = Button(binding, lambda each: posted.append((each, now)))
    for now, is_down in sorted(moves, key=lambda move: move[0]):
        button.tick(now) if is_down is None else button.update(is_down, now)
    return [each for each in posted if each[0] != "down"]


def switches_off(timed_commands):
    narrator = Narrator(Settings(controls=ControlSettings(power_off=True)), now=0)
    for command, now in timed_commands:
        narrator.on_command(command, now)
    return narrator.shutting_down


@pytest.mark.parametrize("doubled", [False, True])
def test_a_headset_that_repeats_a_held_key_gives_one_hold_and_its_taps_still_count(doubled):
    for count in (3, 4, 6, 30):
        assert [each for each, _ in commands(VOLUME_DOWN, [n / 3 for n in range(count)], doubled)] == ["slower"]
    for count, command in enumerate(["find", "talk", "shutdown"], start=1):
        assert [each for each, _ in commands(VOLUME_DOWN, [n / 5 for n in range(count)], doubled)] == [command]
    assert not switches_off(commands(VOLUME_DOWN, [at + n / 3 for at in (0, 3) for n in range(3)], doubled))
    assert switches_off(commands(VOLUME_DOWN, [at + n / 5 for at in (0, 3) for n in range(3)], doubled))


def test_a_key_that_repeats_is_up_only_when_its_presses_end():
    (first, _), (second, up_at) = commands(LISTENS, [n / 3 for n in range(12)])
    assert (first, second, up_at > 11 / 3) == ("listen", "up", True)


def test_four_taps_are_told_from_a_short_hold_on_a_key_that_repeats():
    binding = Binding(tap="read", triple="faster", quadruple="help", hold="louder")
    for gap_s, count, command in [(0.2, 4, "help"), (0.2, 3, "faster"), (1 / 3, 4, "louder"), (1 / 3, 9, "louder")]:
        assert [each for each, _ in commands(binding, [n * gap_s for n in range(count)])] == [command]


def test_the_help_tells_each_command_once_as_it_is_bound():
    standard = button_help(load_settings(CHECKOUT / "device/raspberry-pi.toml", {}).controls)
    assert standard[:2] == ["Hold play to ask me something.", "Tap play to describe the view."]
    assert len(standard) == len(get_args(Command))
    own = ControlSettings(keys={"KEY_F1": Binding(double="read")}, gpio={"GPIO17": Binding(tap="read", hold="pause")})
    assert button_help(own) == ["Tap the F1 key twice to read text.", "Hold button 17 to pause or resume."]


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([b"v", b"?"], ["listen", "up", "help"]),
        ([b"/", b"q", b"uietr", b"\x7f", b"\x1b[Der", b"\n", b"p"], [Typed("quieter"), "pause"]),
        ([b"\n", b"find my caf\xc3", b"\xa9\r"], [Typed("find my caf\u00e9")]),
        ([b"/Find my Tea\nq"], [Typed("Find my Tea")]),
        ([b"/", b"stop", b"\x1b", b"t", b"\n", b" \n"], ["read"]),
        ([b"a quick paste\n"], []),
    ],
)
def test_a_request_can_be_typed_and_its_letters_are_no_keys(chunks, expected):
    posted = []
    terminal = Terminal(posted.append)
    for chunk in chunks:
        terminal.on_typed(chunk)
    assert [each for each in posted if each != "down"] == expected


@settings(max_examples=200)
@given(
    binding=st.builds(Binding, *[st.sampled_from([None, "shutdown", "slower"])] * 5),
    gaps=st.sampled_from([(0.02, 0.05), (0.08, 0.15), (0.3, 0.4), (0.45, 0.7)]).flatmap(
        lambda span: st.lists(st.floats(*span), max_size=30)
    ),
    doubled=st.booleans(),
)
def test_no_held_or_doubled_key_switches_it_off_whatever_is_bound(binding, gaps, doubled):
    assert not switches_off(commands(binding, np.cumsum([0, *gaps]), doubled, down_s=0.005))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (b"p ", ["pause", "describe"]),
        (b"xT", ["read"]),
        (b"++]]", ["faster", "faster", "louder", "louder"]),
        (b"\x1b[C", []),
        (b"\x1bOP\x1b[15~r", ["repeat"]),
        (b"\x1bq", []),
        (b"a quick paste", []),
    ],
)
def test_terminal_keys_that_arrive_together_count_but_arrows_and_pastes_do_not(typed, expected):
    assert commands_in(typed) == expected


class Headset(evdev.eventio.EventIO):
    """A pipe in place of /dev/input/event*, read by evdev's own parser."""

    name, path = "Headset", "/dev/input/event7"

    def __init__(self):
        self.fd, self._wire = os.pipe()
        self.plugged_in, self.grabbed = True, False
        self.info = evdev.DeviceInfo(evdev.ecodes.BUS_USB, 0, 0, 0)
        self.keys = [evdev.ecodes.KEY_PLAYPAUSE, evdev.ecodes.KEY_MUTE]

    def capabilities(self):
        return {evdev.ecodes.EV_KEY: self.keys}

    def grab(self):
        self.grabbed = True

    def send(self, code, *values):
        os.write(self._wire, b"".join(struct.pack("llHHi", 0, 0, evdev.ecodes.EV_KEY, code, each) for each in values))

    def read(self):
        if not self.plugged_in:
            raise OSError(errno.ENODEV, "No such device")
        return super().read()

    def close(self):
        """The pipe is kept, to be plugged in again."""


def test_keys_work_and_an_unplugged_device_is_announced_and_found_again(monkeypatch):
    headset, posted = Headset(), queue.SimpleQueue()
    monkeypatch.setattr(evdev, "list_devices", lambda: [headset.path] * headset.plugged_in)
    monkeypatch.setattr(evdev, "InputDevice", lambda _: headset)
    with Keys({"KEY_PLAYPAUSE": BOTH}, posted.put):
        headset.send(evdev.ecodes.KEY_MUTE, 1, 0)
        headset.send(evdev.ecodes.KEY_PLAYPAUSE, 1, 2, 2, 0)
        assert [posted.get(timeout=9) for _ in range(2)] == ["down", "describe"]
        headset.plugged_in = False
        headset.send(evdev.ecodes.KEY_PLAYPAUSE, 1)
        assert posted.get(timeout=9) == messages.BUTTONS_LOST
        headset.plugged_in = True
        assert [posted.get(timeout=9) for _ in range(3)] == [messages.BUTTONS_BACK, "down", "pause"]


@pytest.mark.parametrize("is_keyboard", [False, True])
def test_a_headset_is_taken_from_the_desktop_but_a_keyboard_is_not(monkeypatch, is_keyboard):
    device = Headset()
    device.keys += [evdev.ecodes.KEY_A] * is_keyboard
    monkeypatch.setattr(evdev, "list_devices", lambda: [device.path])
    monkeypatch.setattr(evdev, "InputDevice", lambda _: device)
    assert Keys({"KEY_PLAYPAUSE": BOTH}, print).scan() == ["Headset"]
    assert device.grabbed != is_keyboard


def test_an_hdmi_port_is_no_headset_and_a_headsets_missing_keys_are_named(monkeypatch):
    hdmi = Headset()
    hdmi.info = evdev.DeviceInfo(0x1E, 0, 0, 0)
    hdmi.keys += [evdev.ecodes.KEY_VOLUMEUP, evdev.ecodes.KEY_VOLUMEDOWN]
    devices = {"hdmi": hdmi}
    monkeypatch.setattr(evdev, "list_devices", lambda: list(devices))
    monkeypatch.setattr(evdev, "InputDevice", devices.get)
    doctor = Doctor(CHECKOUT / "device/jetson.toml", {}, None, None)
    doctor.check("settings")
    assert (doctor.check("buttons").status, hdmi.grabbed) == ("fail", False)
    devices["headset"] = Headset()
    result = doctor.check("buttons")
    assert (result.status, result.detail) == ("warn", "No input device has KEY_VOLUMEUP or KEY_VOLUMEDOWN.")
    devices["headset"].keys = hdmi.keys
    assert doctor.check("buttons").status == "ok"


LGPIO = """
import os
from unittest.mock import Mock

os.mkfifo(".lgd-nfy0")
error, LABELS, claimed = KeyError, {0: "gpio-brcmstb", 4: "gpio-brcmstb", 15: "pinctrl-rp1"}, set()
gpiochip_open = lambda chip: LABELS[chip] and chip
gpio_get_chip_info = lambda handle: [0, 54, f"gpiochip{handle}", LABELS[handle]]
gpio_claim_input = lambda handle, pin, *_: claimed.add((handle, pin))
gpio_get_mode = lambda *_: 0
__getattr__ = lambda name: Mock() if name.islower() else 0
"""


def test_the_headers_chip_is_found_by_its_label_from_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "lgpio.py").write_text(LGPIO)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(gpiozero.pins.local.LocalPiFactory, "_get_revision", lambda _: 0xD04170)  # a Pi 5
    monkeypatch.chdir("/proc")
    try:
        Gpio({"GPIO17": BOTH}, print).close()
        assert sys.modules["lgpio"].claimed == {(15, 17)}
    finally:
        sys.modules.pop("lgpio", None)
    assert Path.cwd() == Path("/proc")


def test_gpio_buttons(monkeypatch):
    monkeypatch.setattr(gpiozero.Device, "pin_factory", MockFactory())
    posted, pin = queue.SimpleQueue(), gpiozero.Device.pin_factory.pin
    with Gpio({"GPIO17": BOTH, "GPIO27": Binding(tap="faster")}, posted.put):
        pin(17).drive_low()
        assert [posted.get(timeout=9) for _ in range(2)] == ["down", "pause"]
        pin(27).drive_low()
        assert [posted.get(timeout=9) for _ in range(2)] == ["down", "faster"]
    with pytest.raises(EdgecapError, match="GPIO99"):
        Gpio({"GPIO99": BOTH}, posted.put)


def test_captions_go_on_when_the_buttons_cannot_work(bundle, stream, tmp_path):
    (tmp_path / "s.toml").write_text('[controls.keys]\nKEY_PLAI = { tap = "pause" }')
    with running(bundle, "--camera", stream.url, "--mute", "--config", tmp_path / "s.toml") as (process, events):
        assert [next(events)["text"] for _ in range(2)] == [messages.BUTTONS_LOST.text, spoken("red")]
        assert "KEY_PLAI in [controls.keys] is not a key" in process.stderr.readline()


@contextmanager
def in_terminal(bundle, *arguments):
    """`edgecap run` in a terminal of its own. `press` types a key, and returns the next event."""
    keyboard, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    options = {"stdin": terminal, "start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY)}
    with running(bundle, *arguments, **options) as (process, events):

        def press(key):
            os.write(keyboard, key)
            return next(events)

        yield process, events, press
        process.terminate()
        process.wait()
    assert termios.tcgetattr(terminal) == before


def test_the_read_button_speaks_the_text_in_view(bundle, stream):
    stream.edit = lambda _: noisy(sign("GATE 12", "CLOSED"))
    with in_terminal(bundle, "--camera", stream.url, "--mute", "--threads", "1") as (_, events, press):
        next(events)
        assert press(b"p")["text"] == "Paused."
        assert press(b"t")["text"] == "Reading."
        answer = next(events)
        assert (answer["kind"], answer["text"]) == ("answer", "The text says: GATE 12, CLOSED")
        assert next(events)["text"] == "End of text."
        assert press(b"r")["text"] == answer["text"]


def test_a_second_press_of_describe_speaks_the_regions(bundle, stream):
    with in_terminal(bundle, "--camera", stream.url, "--mute") as (_, events, press):
        assert next(events)["text"] == press(b" ")["text"] == spoken("red")
        detail = press(b" ")
        assert detail["kind"] == "answer"
        assert re.match(r"(On your left|Ahead|On your right), .*red box", detail["text"])
        assert press(b" ")["text"] == spoken("red")


def test_terminal_keys_interrupt_beep_act_and_leave_the_terminal_as_it_was(bundle, stream, tmp_path):
    (tmp_path / "s.toml").write_text("[controls]\npower_off = true")
    arguments = ["--camera", stream.url, "--audio-out", tmp_path / "heard.wav", "--config", tmp_path / "s.toml"]
    with in_terminal(bundle, *arguments, "--rate", "80") as (process, events, press):
        first, paused = next(events), press(b"p")
        stream.colour = "blue"
        assert press(b"r")["text"] == spoken("red")
        assert [press(b"+")["text"] for _ in range(6)] == ["Faster."] * 6
        answer = press(b" ")
        assert (answer["kind"], answer["text"]) == ("answer", spoken("blue"))
        assert press(b"[[")["text"] == "Quieter."
        assert press(b"qq")["text"] == messages.CONFIRM_SHUTDOWN.text
        time.sleep(1.5)
        assert press(b"q")["text"] == "Shutting down."
        assert process.wait() == 64
    assert paused["text"] == "Paused."
    assert paused["t"] - first["t"] < len(first["text"].split()) / 80 * 60 / 3  # a third of that sentence
    before_reply = read_wav(tmp_path / "heard.wav")[: int(paused["t"] * 22050)][-22050:]
    assert np.abs(np.fft.rfft(before_reply, 22050)).argmax() == pytest.approx(880, abs=15)
