"""Keys on a headset, keypad or keyboard, through evdev. They work with no terminal and no desktop."""

import logging
import select
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from edgecap_runtime.controls import Button, Post
from edgecap_runtime.errors import EdgecapError, NonFatalError
from edgecap_runtime.language.en import messages
from edgecap_runtime.settings import Binding
from edgecap_runtime.system.worker import Worker

_log = logging.getLogger(__name__)
_RESCAN_S = 1.0
_POLL_S = 0.05
_RELEASED = 0
_PRESSED = 1  # 2 is auto-repeat
_BUS_CEC = 0x1E  # each HDMI port of a Raspberry Pi has a television remote's keys, with or without a television
NO_DEVICE = "No input device has the keys in [controls.keys].", "Plug it in, and join the input group."


class Keys(Worker):
    def __init__(self, bindings: Mapping[str, Binding], post: Post) -> None:
        super().__init__()
        try:
            import evdev
        except ImportError:
            raise EdgecapError("[controls.keys] needs evdev.", "Install it: pip install 'edgecap[buttons]'") from None
        self._evdev: Any = evdev
        codes = self._evdev.ecodes.ecodes
        if unknown := [name for name in bindings if name not in codes or not name.startswith(("KEY_", "BTN_"))]:
            raise EdgecapError(f"{unknown[0]} in [controls.keys] is not a key.", "`evtest` shows a key's name.")
        self._bindings = {codes[name]: binding for name, binding in bindings.items()}
        self._codes = {name: codes[name] for name in bindings}
        self._post = post
        self._devices: dict[int, tuple[Any, dict[int, Button]]] = {}  # by file descriptor
        self._known_paths: set[str] = set()

    def work(self) -> None:
        scanned_at = -_RESCAN_S
        missing = False
        try:
            while not self.stopping.is_set():
                if time.monotonic() - scanned_at >= _RESCAN_S:
                    scanned_at = time.monotonic()
                    added = self.scan()
                    if added and (lack := self.missing_keys()):
                        _log.warning("%s", lack)
                    if added and missing:
                        missing = False
                        self._post(messages.BUTTONS_BACK)
                if (self._listen() or not self._devices) and not missing:
                    missing = True
                    _log.warning("%s %s", *NO_DEVICE)
                    self._post(messages.BUTTONS_LOST)
        finally:
            self.close()

    def scan(self) -> list[str]:
        """Open the new devices that have a bound key, and return their names."""
        paths = set(self._evdev.list_devices())
        added = []
        self._known_paths &= paths
        for path in sorted(paths - self._known_paths):
            with suppress(OSError):  # it went away again
                device = self._evdev.InputDevice(path)
                self._known_paths.add(path)
                keys = self._keys_of(device)
                if self._bindings.keys() & keys and device.info.bustype != _BUS_CEC:
                    buttons = {code: Button(each, self._post) for code, each in self._bindings.items()}
                    self._devices[device.fd] = device, buttons
                    # Otherwise a desktop acts on the volume keys too. A keyboard must stay free for typing.
                    if self._evdev.ecodes.KEY_A not in keys:
                        with suppress(OSError):  # another edgecap has it
                            device.grab()
                    added.append(device.name)
                else:
                    device.close()
        return added

    def missing_keys(self) -> NonFatalError | None:
        """Names the bound keys that no open device has."""
        present = {code for device, _ in self._devices.values() for code in self._keys_of(device)}
        names = [name for name, code in self._codes.items() if code not in present]
        fix = "`evtest` shows the keys that yours has: bind those in [controls.keys]."
        return NonFatalError(f"No input device has {' or '.join(names)}.", fix) if names else None

    def _keys_of(self, device: Any) -> list[int]:
        return device.capabilities().get(self._evdev.ecodes.EV_KEY, [])

    def close(self) -> None:
        for descriptor in list(self._devices):
            self._drop(descriptor)

    def _listen(self) -> bool:
        """Returns whether a device was unplugged."""
        lost = False
        for descriptor in select.select(list(self._devices), [], [], _POLL_S)[0]:
            device, buttons = self._devices[descriptor]
            try:
                for event in device.read():
                    is_key = event.type == self._evdev.ecodes.EV_KEY and event.value in (_RELEASED, _PRESSED)
                    if is_key and event.code in buttons:
                        buttons[event.code].update(event.value == _PRESSED, time.monotonic())
            except BlockingIOError:
                continue
            except OSError:
                self._drop(descriptor)  # with its buttons, so that a key that was down does not become a hold
                lost = True
        for _, buttons in self._devices.values():
            for button in buttons.values():
                button.tick(time.monotonic())
        return lost

    def _drop(self, descriptor: int) -> None:
        device, _ = self._devices.pop(descriptor)
        self._known_paths.discard(device.path)
        with suppress(OSError):
            device.close()
