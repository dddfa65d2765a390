import json
import sys

from tests.helpers import CHECKOUT, call, environment


def test_a_sample_of_the_development_requests_is_understood(speech_models):
    """Half of its voices are espeak-ng's, which are the harder to recognise. Piper speaks differently each time."""
    for name in ("matcher", "recogniser", "en_US-ljspeech-medium", "en_US-john-medium"):
        speech_models(name)
    command = [sys.executable, CHECKOUT / "benchmarks/listening.py", "accuracy", "--set=dev", "--every=9", "--json"]
    table = json.loads(call(*command, env=environment(speech_models.environment)))
    for kind, least_right, most_wrong in (("typed", 0.92, 1), ("spoken", 0.7, 5)):
        right, wrong, asked_again, _, acted_on = table[kind].values()
        assert right >= least_right * (right + wrong + asked_again), table
        assert wrong + acted_on <= most_wrong, table
