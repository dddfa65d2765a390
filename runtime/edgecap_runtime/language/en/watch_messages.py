"""What the wearer hears while the device keeps looking for a barcode or a fact."""

from edgecap_runtime.utterance import Tone, Utterance

NEAR = Utterance("status", "", tone=Tone(1760, 0.05, loudness=0.6))
NO_LONGER_LOOKING = Utterance("status", "I have stopped looking.")


def looking_for(sought: str) -> Utterance:
    return Utterance("status", f"Looking for {sought}. Turn it slowly.")


def still_looking(sought: str, advice: str) -> Utterance:
    return Utterance("status", f"Still looking for {sought}. {advice}".strip())
