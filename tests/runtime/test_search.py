import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime.model.backends import Step
from edgecap_runtime.model.beam_search import beam_search
from edgecap_runtime.model.vocabulary import END, MAX_WORDS, SPECIAL_TOKENS, START, Vocabulary

VOCABULARY = Vocabulary([*SPECIAL_TOKENS, "a", "man", "on", "bike", "dog", "runs"])


class Bigrams:
    """A real, if small, language model: the next word depends on the last."""

    def __init__(self, weights):
        self.log_probs = np.log(weights / weights.sum(axis=1, keepdims=True))
        self.words, self.scores = np.array([START]), np.zeros(1)

    def step(self, width):
        totals = self.scores[:, None] + self.log_probs[self.words]
        ends, attention = totals[:, END].tolist(), np.eye(len(VOCABULARY))[self.words]
        totals[:, : len(SPECIAL_TOKENS)] = -np.inf
        parents, self.words = np.divmod(np.argsort(-totals, axis=None)[:width], len(VOCABULARY))
        self.scores = totals[parents, self.words]
        return Step(self.words.tolist(), parents.tolist(), self.scores.tolist(), ends, attention)


def search(transitions, width, **options):
    weights = np.full((len(VOCABULARY),) * 2, 1e-6)
    for pair, weight in transitions.items():
        weights[tuple(map(VOCABULARY.words.index, pair.split()))] = weight
    return VOCABULARY.decode(beam_search(Bigrams(weights), VOCABULARY, width, **options).words)


def test_a_wider_beam_finds_what_greedy_misses():
    model = {"<start> man": 0.6, "<start> dog": 0.4, "dog runs": 1, "runs <end>": 1, "bike <end>": 1}
    model |= {"man bike": 0.4, "man on": 0.3, "man a": 0.3}
    assert (search(model, 1), search(model, 2)) == ("man bike", "dog runs")


def test_a_match_with_the_photo_settles_a_close_call_and_no_other():
    def likes_dogs(words):
        return 0.1 * (VOCABULARY.decode(words) == "dog")

    for dog, best in ((0.8, "dog"), (0.1, "man")):
        model = {"<start> man": 1, "<start> dog": dog, "man <end>": 1, "dog <end>": 1}
        assert (search(model, 3), search(model, 3, reranker=likes_dogs)) == ("man", best)


def test_a_caption_does_not_end_in_mid_phrase():
    assert search({"<start> man": 1, "man on": 1, "on <end>": 9, "on bike": 1, "bike <end>": 1}, 3) == "man on bike"


def test_beams_that_never_end_are_cut_where_an_end_was_likeliest():
    assert search({"<start> a": 1, "a man": 1, "man on": 1, "on a": 1, "man <end>": 0.01}, 1) == "a man"


def test_the_search_stops_once_no_beam_can_beat_a_finished_sentence():
    class Counted(Bigrams):
        steps = 0

        def step(self, width):
            self.steps += 1
            return super().step(width)

    weights = np.full((len(VOCABULARY),) * 2, 1e-3)
    weights[START, VOCABULARY.words.index("dog")] = weights[VOCABULARY.words.index("dog"), END] = 1
    model = Counted(weights)
    assert (VOCABULARY.decode(beam_search(model, VOCABULARY).words), model.steps) == ("dog", 2)


def test_no_whole_phrase_gives_no_caption():
    assert search({"<start> on": 1, "on a": 1, "a on": 1}, 1) == ""


@given(st.integers(0, 10_000), st.integers(1, 16))
def test_any_model_gives_a_short_whole_sentence_with_its_own_score_and_attention(seed, width):
    model = Bigrams(np.random.default_rng(seed).random((len(VOCABULARY),) * 2) ** 4)
    best = beam_search(model, VOCABULARY, width)
    assert len(best.words) <= MAX_WORDS
    if best.words:
        path = [START, *best.words, END]
        assert min(best.words) >= len(SPECIAL_TOKENS)
        assert VOCABULARY.words[best.words[-1]] not in ("a", "on")
        assert np.isclose(best.score, model.log_probs[path[:-1], path[1:]].sum())
        assert [row.argmax() for row in best.attention] == path[:-2]
