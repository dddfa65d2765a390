import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edgecap.evaluation.correlation import spearman
from edgecap.evaluation.retrieval import retrieval_figures
from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap.models.heads.alignment import pair_scores, ranking_loss
from edgecap.names import standard_lexicon
from edgecap.training.region_stage import best_alignment, tidy
from edgecap_export.exporter import export
from edgecap_runtime import Captioner, describe
from tests.helpers import in_process, json_lines, refusal, toy_photo


def test_a_score_is_the_sum_of_each_words_best_region():
    regions = torch.tensor([[[1.0, 0], [0, 1]], [[-1, 0], [0.6, 0.8]]])
    assert pair_scores(regions, torch.tensor([[[2.0, 0], [0, 1]]])).flatten().tolist() == pytest.approx([3, 2])


def test_the_loss_has_a_margin_and_works_in_both_directions():
    owners, apart = torch.tensor([0, 0, 1]), torch.tensor([[0.5, 0.9, -0.5], [-0.5, -0.5, 0.9]])
    assert ranking_loss(apart, owners) == pytest.approx(0, abs=1e-6)
    for wrong_pair in ((1, 0), (0, 2)):  # another photo for sentence 0, and another sentence for its photo
        scores = apart.clone()
        scores[wrong_pair] = 0.7
        assert ranking_loss(scores, owners) == pytest.approx(0.2 + 0.05, abs=0.005)


@given(
    arrays(np.float64, st.tuples(st.integers(1, 5), st.integers(1, 4)), elements=st.integers(-9, 9).map(float)),
    st.integers(0, 12),
)
def test_the_chain_is_solved_as_brute_force_solves_it(scores, beta):
    def energy(path):
        return scores[range(len(path)), path].sum() + beta * sum(a == b for a, b in itertools.pairwise(path))

    paths = itertools.product(range(scores.shape[1]), repeat=len(scores))
    assert energy(best_alignment(scores, beta)) == max(energy(list(path)) for path in paths)


def test_ranks_count_the_best_true_match_and_ties_against_it():
    found = retrieval_figures(np.array([[1, 9, 5], [1, 0, 0]]), np.array([0, 0, 1]))
    assert (found["photo_to_sentence_R@1"], found["photo_to_sentence_median_rank"]) == (50, 2)
    assert found["sentence_to_photo_R@1"] == pytest.approx(100 / 3)
    assert spearman([1, 2, 2, 90], [1, 3, 2, 4]) == pytest.approx(0.9487, abs=1e-4)


@pytest.mark.parametrize(
    ("start", "end", "phrase"),
    [(2, 5, "an old bus"), (3, 6, ""), (2, 8, "an old bus near some tall trees"), (6, 7, "some tall trees")],
)
def test_a_run_of_words_becomes_a_phrase(start, end, phrase):
    words = ["the", "old", "bus", "near", "some", "tall", "trees", "here"]
    assert tidy(words, start, end, standard_lexicon()) == phrase


def test_eval_reports_retrieval(bundle, tmp_path, world):
    rows = [f"{colour}0.png,a {colour} box" for colour in ("red", "green", "blue")]
    (tmp_path / "own.csv").write_text("\n".join(["image,caption", *rows]))
    options = ["--data", tmp_path / "own.csv", "--images", world / "photos", "--json"]
    (found,) = json_lines(in_process("eval", "--report", "retrieval", "--model", bundle, *options))
    assert (found["photo_to_sentence_R@1"], found["sentence_to_photo_median_rank"]) == (100, 1)


def test_a_model_from_before_the_heads_still_captions_and_says_that_it_cannot_find(checkpoint, world, tmp_path):
    model = load_checkpoint(checkpoint)
    model.heads.clear()
    save_checkpoint(model, tmp_path / "bare")
    export(tmp_path / "bare", tmp_path / "bundle", "int8")
    assert (
        describe(Captioner.load(tmp_path / "bundle").caption(toy_photo("red"))).spoken
        == "Maybe a red box on a grey wall."
    )
    assert "cannot find things" in refusal(
        in_process("find", "a box", world / "photos", "--model", tmp_path / "bundle")
    )
