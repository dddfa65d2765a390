import json
import sys

from tests.helpers import CHECKOUT, call, edgecap, environment, json_lines


def test_a_sample_of_the_development_requests_is_understood(speech_models):
    """Half of its voices are espeak-ng's, which are the harder to recognise. Piper speaks differently each time."""
    for name in ("matcher", "recogniser", "en_US-ljspeech-medium", "en_US-john-medium"):
        speech_models(name)
    command = [sys.executable, CHECKOUT / "benchmarks/listening.py", "accuracy", "--set=dev", "--every=9", "--json"]
    table = json.loads(call(*command, env=environment(speech_models.environment)))
    for kind, least_right, most_wrong in (("typed", 0.92, 1), ("spoken", 0.7, 5)):
        right, wrong, asked_again, *_, acted_on = table[kind].values()
        assert right >= least_right * (right + wrong + asked_again), table
        assert wrong + acted_on <= most_wrong, table


def test_real_questions_are_routed(speech_models, real_data):
    """A sixth of the questions that need a colour ask only what a thing is, which holds `colour_routed` down."""
    speech_models("matcher")
    data = real_data / "questions/wordings-test.jsonl"
    result = edgecap("eval", "--report=requests", "--data", data, "--json", env=speech_models.environment)
    report = {row["wordings"]: row for row in json_lines(result)}
    assert 0 < report["new"]["questions"] < report["all"]["questions"]
    for wordings, least, most in (
        (
            "all",
            {"text_routed": 95, "colour_routed": 78, "safety_not_denied": 93},
            {"not_understood": 2, "sent_to_open": 13, "answerable_unable": 1},
        ),
        (
            "new",
            {"text_routed": 92, "colour_routed": 82, "safety_not_denied": 92},
            {"not_understood": 2.5, "sent_to_open": 25, "answerable_unable": 1},
        ),
    ):
        figures = report[wordings]
        assert all(figures[name] >= bound for name, bound in least.items()), figures
        assert all(figures[name] <= bound for name, bound in most.items()), figures


def test_peoples_short_words_are_understood_over_noise(speech_models, real_data):
    for name in ("matcher", "recogniser"):
        speech_models(name)
    command = [
        sys.executable,
        CHECKOUT / "benchmarks/listening.py",
        "words",
        "--voices",
        real_data / "voices",
        "--json",
    ]
    table = json.loads(call(*command, env=environment(speech_models.environment)))
    right = sum(row["right"] for row in table.values())
    assert right >= 0.92 * sum(sum(row.values()) for row in table.values()), table
    assert table["no"]["taken for yes"] == 0
