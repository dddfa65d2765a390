"""How fast, how loudly and how much the device speaks."""

from typing import get_args

from edgecap_runtime.settings import FASTEST_RATE, QUIETEST, SLOWEST_RATE, Settings, Talkativeness

_RATE_STEP = 25  # words a minute
_VOLUME_STEP = 2**0.5  # 3 dB
_LOUDEST = 2.0
_QUIET_TO_CHATTY: tuple[Talkativeness, ...] = ("on-request", "normal", "chatty")


class Levels:
    def __init__(self, settings: Settings) -> None:
        self.rate = settings.speech.rate
        self.volume = settings.speech.volume
        self.talkativeness = settings.narrator.talkativeness
        self.is_paused = False

    @property
    def describes_unasked(self) -> bool:
        return not self.is_paused and self.talkativeness != "on-request"

    def step_rate(self, steps: int) -> bool:
        """Returns whether it has reached its limit."""
        self.rate = min(max(self.rate + steps * _RATE_STEP, SLOWEST_RATE), FASTEST_RATE)
        return self.rate in (SLOWEST_RATE, FASTEST_RATE)

    def step_volume(self, steps: int) -> bool:
        """Returns whether it has reached its limit."""
        quietest = min(self.volume, QUIETEST)  # the settings may ask for less
        self.volume = min(max(self.volume * _VOLUME_STEP**steps, quietest), _LOUDEST)
        if steps > 0:
            return self.volume > 0.99 * _LOUDEST
        return self.volume < 1.01 * QUIETEST

    def step_talkativeness(self, steps: int) -> None:
        level = _QUIET_TO_CHATTY.index(self.talkativeness) + steps
        self.talkativeness = _QUIET_TO_CHATTY[min(max(level, 0), len(_QUIET_TO_CHATTY) - 1)]

    def cycle_talkativeness(self) -> None:
        levels = get_args(Talkativeness)
        self.talkativeness = levels[(levels.index(self.talkativeness) + 1) % len(levels)]
