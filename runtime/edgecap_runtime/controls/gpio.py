"""Buttons between a GPIO pin and ground, through gpiozero."""

import time
import warnings
from collections.abc import Mapping
from typing import Any

from edgecap_runtime.controls import Button, Post
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import Binding
from edgecap_runtime.system.worker import Worker

_POLL_S = 0.02  # longer than a contact's bounce and shorter than a tap, so polling is also the debounce


class Gpio(Worker):
    def __init__(self, bindings: Mapping[str, Binding], post: Post) -> None:
        super().__init__()
        self._pins: list[tuple[Any, Button]] = []
        try:
            import gpiozero

            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # one for each pin library that it tries and does not find
                for pin, binding in bindings.items():
                    self._pins.append((gpiozero.InputDevice(pin, pull_up=True), Button(binding, post)))
        except Exception as error:  # each pin library has its own exceptions
            self.close()
            raise EdgecapError(
                f"The buttons in [controls.gpio] cannot be used ({error}).",
                "They need a Raspberry Pi, free pins, gpiozero, python3-lgpio and the gpio group.",
            ) from None

    def work(self) -> None:
        # A button that is stuck down at boot must not count as a hold.
        were_down = [pin.is_active for pin, _ in self._pins]
        try:
            while not self.stopping.wait(_POLL_S):
                for index, (pin, button) in enumerate(self._pins):
                    if pin.is_active != were_down[index]:
                        were_down[index] = not were_down[index]
                        button.update(were_down[index], time.monotonic())
                    button.tick(time.monotonic())
        finally:
            self.close()

    def close(self) -> None:
        for pin, _ in self._pins:
            pin.close()
