"""Buttons between a GPIO pin and ground, through gpiozero."""

import os
import tempfile
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from edgecap_runtime.controls import Button, Post
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import Binding
from edgecap_runtime.system.worker import Worker

_POLL_S = 0.02  # longer than a contact's bounce and shorter than a tap, so polling is also the debounce
_HEADER_CHIPS = "pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835"  # of a Pi 5, a Pi 4, and older ones
_MOST_CHIPS = 64


def _header_factory() -> Any:
    """gpiozero's pins on the header's chip, found by its label: its number changes with the kernel."""
    if "GPIOZERO_PIN_FACTORY" in os.environ:
        return None
    home = os.open(".", os.O_PATH)
    try:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)  # importing lgpio makes a FIFO in the working folder, which may not be writable
            import lgpio
    except ModuleNotFoundError:
        return None  # gpiozero then chooses among its other pin libraries
    finally:
        os.fchdir(home)
        os.close(home)
    from gpiozero.pins.lgpio import LGPIOFactory

    for chip in range(_MOST_CHIPS):
        with suppress(lgpio.error):
            handle = lgpio.gpiochip_open(chip)
            label = lgpio.gpio_get_chip_info(handle)[3]
            lgpio.gpiochip_close(handle)
            if label in _HEADER_CHIPS:
                return LGPIOFactory(chip)
    raise OSError("no GPIO chip that this user may open belongs to a Raspberry Pi's header")


class Gpio(Worker):
    def __init__(self, bindings: Mapping[str, Binding], post: Post) -> None:
        super().__init__()
        self._pins: list[tuple[Any, Button]] = []
        self._factory = None
        try:
            import gpiozero

            self._factory = _header_factory()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # one for each pin library that it tries and does not find
                for pin, binding in bindings.items():
                    device = gpiozero.InputDevice(pin, pull_up=True, pin_factory=self._factory)
                    self._pins.append((device, Button(binding, post)))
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
        if self._factory:
            self._factory.close()
