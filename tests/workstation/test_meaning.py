"""Word vectors, sentence distances and the similarity model."""

import json
import sys
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch

from edgecap.evaluation.correlation import area_under_curve
from edgecap.research.model_folder import SIMILARITY, read_model
from edgecap.research.tasks import load_task
from edgecap.research.text.data import Pair, read_sentence_pairs, read_word_pairs
from edgecap.research.text.sentence_pairs import PairModel, WordTable, metrics, score_pairs, sentence_report
from edgecap.research.text.similarity import Similarity, SimilaritySettings
from edgecap.research.text.word_vectors import AttentionFusion, WordVectors, word_report
from edgecap.research.text_model import MINILM, TextModel
from edgecap.research.training import keep_best
from edgecap.training.distributed import ProcessGroup
from edgecap_runtime import EdgecapError
from tests.helpers import COLOURS, edgecap, in_process, json_lines, refusal

THINGS = ["dog", "bus", "piano", "lemon", "river", "doctor", "shirt", "moon", "bread", "castle", "snake", "phone"]


@pytest.fixture(scope="module")
def word_vectors(run_task, world, checkpoint, tmp_path_factory):
    data = [{"captions": str(world / "captions.csv")}]
    return run_task(
        tmp_path_factory.mktemp("words"), task="word-vectors", data=data, captioner=str(checkpoint), epochs=2
    )


def test_a_missing_extra_is_one_line_with_the_pip_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(EdgecapError, match=r"^[^\n]*pip install 'edgecap\[research\]'$"):
        TextModel(MINILM)


def test_a_tasks_paths_are_relative_to_its_recipe(tmp_path):
    (tmp_path / "r.toml").write_text('task = "story"\nstories = "s.json"\ncaptioner = "mine"\nmatcher = "se-resnet50"')
    task = load_task(tmp_path / "r.toml", {})
    assert (task.stories, task.captioner, task.matcher) == (f"{tmp_path}/s.json", f"{tmp_path}/mine", "se-resnet50")


def test_the_epoch_with_the_best_validation_score_is_kept(tmp_path):
    context = SimpleNamespace(group=ProcessGroup(torch.device("cpu")))
    for epoch, score in enumerate([-3.0, -1.0, -2.0, -1.0, -1.5]):
        keep_best(context, tmp_path / "best", score, SimilaritySettings(1), [str(epoch)], {})
    assert read_model(tmp_path / "best", SimilaritySettings)[1] == ["3"]


def test_a_sentences_vector_does_not_depend_on_the_rest_of_its_batch():
    bert, texts = TextModel(MINILM), ["A man is eating food.", "A man eats bread.", "The stock market fell."]
    vectors = bert.encode(texts)
    assert (vectors[1:] @ vectors[0]).tolist() == pytest.approx([0.7247, -0.0365], abs=1e-3)
    assert torch.allclose(bert.encode(texts[1:2]), vectors[1:2], atol=1e-5)


def test_fusion_adds_what_the_word_attends_to_or_else_what_its_photos_share():
    axes, fusion = torch.eye(5), AttentionFusion(5)
    photos = torch.stack([axes[[1, 2]], axes[[1, 3]], torch.zeros(2, 5)])[None]  # the third is padding
    assert fusion(axes[:1], photos)[0].tolist() == pytest.approx([1, 0.8, 0, 0, 0], abs=1e-3)
    for query in fusion.queries:
        query.weight.data[1, 0] = -9
    assert fusion(axes[:1], photos)[0].tolist() == pytest.approx([1, 0, 0.566, 0.566, 0], abs=1e-3)


def test_only_words_with_photos_leave_their_text_vectors(word_vectors, tmp_path):
    vectors = WordVectors(word_vectors)
    text, fused = (vectors.of(["red", "justice"], kind) for kind in ("text", "fused"))
    assert (text * fused).sum(dim=1).tolist() == [pytest.approx(0.8, abs=0.15), pytest.approx(1)]
    (tmp_path / "pairs.txt").write_text("Word 1;Word 2;Score\nRed;green;1,5\n\nbox;wall;9\nred;blue;2\nsun;moon;3\n")
    every, pictured = word_report(word_vectors, tmp_path / "pairs.txt")
    assert (every["pairs"], pictured["pairs"], pictured["fused"] > 0.4) == (4, 3, True)


@pytest.mark.parametrize(("encoder", "distance"), [("bag", "cosine"), ("birnn", "perceptron"), ("gru", "attention")])
def test_a_pairs_score_does_not_depend_on_the_padding_of_its_batch(word_vectors, encoder, distance):
    pairs = [Pair("a dog", "one small dog", 1), Pair("a very long and winding question", "?", 0)]
    table = WordTable(WordVectors(word_vectors), [text for pair in pairs for text in pair[:2]], torch.device("cpu"))
    model = PairModel(384, encoder, distance).eval()
    together, alone = (score_pairs(model, table, each)[0].item() for each in (pairs, pairs[:1]))
    assert together == pytest.approx(alone, abs=1e-5)


@pytest.mark.slow
def test_a_run_learns_paraphrases_and_is_scored_beside_its_text_model(run_task, word_vectors, tmp_path):
    rows = [
        {
            "question1": f"Is the {one} {colour}?",
            "question2": f"What colour is a {thing}?",
            "is_duplicate": int(one == thing),
        }
        for index, one in enumerate(THINGS)
        for shift, colour in enumerate([*COLOURS, "old", "new", "big", "here"], start=1)
        for thing in (one, THINGS[index - shift])
    ]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = {"kind": "quora", "folder": str(tmp_path), "word_vectors": str(word_vectors), "batch_size": 8}
    run_task(tmp_path / "run", task="sentence-pairs", encoders=["gru"], distances=["cosine", "attention"], **options)
    found = {row["model"]: row["accuracy"] for row in sentence_report(tmp_path / "run", tmp_path)}
    assert list(found) == ["gru, attention", "gru, cosine", "the text model's cosine"]
    assert found["gru, attention"] > 0.9
    splits = [set(read_sentence_pairs("quora", tmp_path, split)) for split in ("train", "dev", "test")]
    assert sum(map(len, splits)) == len(set().union(*splits)) == len(rows)


def test_the_metrics_match_sums_done_by_hand():
    questions = [tuple(Pair("", "", label) for label in labels) for labels in ([1, 0, 1], [1, 0])]
    assert metrics("wikiqa", questions, [9, 5, 1, 2, 2]) == pytest.approx({"map": 2 / 3, "mrr": 0.75})
    assert area_under_curve([1, 2, 2, 3], [0, 0, 1, 1]) == 0.875


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no rows"), ("a b 1\nc d", "Line 2"), ("a b nan\n" * 9, "Line 4"), ("a b n/a\nc d 1", "Line 1")],
)
def test_a_file_in_the_wrong_format_is_refused(tmp_path, content, message):
    (tmp_path / "pairs.txt").write_text(content)
    with pytest.raises(EdgecapError, match=message):
        read_word_pairs(tmp_path / "pairs.txt")
    with pytest.raises(EdgecapError, match="no file like sts-test"):
        read_sentence_pairs("sts", tmp_path, "test")


def test_a_builder_can_train_a_similarity_model(word_vectors, world, tmp_path):
    names = dict(zip(COLOURS, ("zib", "zob", "zub", "zeb"), strict=True))
    rows = [f"{colour}{n}.png,{text}" for colour in COLOURS for n in range(16) for text in (colour, names[colour])]
    (tmp_path / "own.csv").write_text("\n".join(["image,caption", *rows]))
    recipe = {"task": "similarity", "word_vectors": str(word_vectors), "words": 50, "width": 16, "learning_rate": 0.05}
    (tmp_path / "r.toml").write_bytes(msgspec.toml.encode(recipe))
    arguments = ["train", tmp_path / "r.toml", "--data", tmp_path / "own.csv", "--images", world / "photos"]
    result = in_process(*arguments, "--batch-photos", 4, "-o", tmp_path / "run")
    model = Similarity(result.stdout.strip())
    scores = [[model.score(colour, name) for name in names.values()] for colour in COLOURS]
    assert np.argmax(scores, axis=1).tolist() == [0, 1, 2, 3]
    with pytest.raises(EdgecapError, match="holds a word-vectors model"):
        Similarity(word_vectors)


def test_the_shipped_model_tells_rewording_from_news_without_torch():
    command = [sys.executable, "-X", "importtime", "-m", "edgecap"]
    result = edgecap("similarity", "A person with a bicycle", "Someone with a bike.", "--json", command=command)
    assert "torch" not in result.stderr
    model = Similarity(SIMILARITY)
    assert json_lines(result)[0]["score"] > model.score("A person with a bicycle", "A person with a dog") + 0.2
    assert model.score("a red xqzzy", "a red xqzzy") > 0.999 > 0.8 > model.score("a red xqzzy", "a red wvvkk")
    assert sum(path.stat().st_size for path in SIMILARITY.iterdir()) < 10e6
    assert "first text has no words" in refusal(edgecap("similarity", " ", "a dog"))
    for text, message in (("xqzzy wvvkk", "knows no word of the second"), ("a " * 5001, "over the limit")):
        with pytest.raises(EdgecapError, match=message):
            model.score("a dog", text)
