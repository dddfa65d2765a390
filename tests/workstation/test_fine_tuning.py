"""Fine-tuning learns the user's things, keeps what the model knew, and is caught when it does not."""

import json
from pathlib import Path

import cv2
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.data.subjects import new_names, subject_of, subject_phrase
from edgecap.models.backend import torch_captioner
from edgecap.models.checkpoint import CHECKPOINT, load_checkpoint, save_checkpoint
from edgecap.models.heads.added_names import AddedNames
from edgecap.names import standard_lexicon
from edgecap.training import loop, ordinary_scenes
from edgecap.training.added_names_fit import confusions, fit_ridge
from edgecap.training.forgetting import check_may_be_default, is_another_language, score_scenes
from edgecap.training.ordinary_scenes import OrdinaryScenes, Yardstick
from edgecap.training.run_folder import RunFolder
from edgecap.weights import SHIPPED
from edgecap_runtime import Captioner, EdgecapError, Finder, describe
from edgecap_runtime.model.lexicon import Lexicon, Thing
from edgecap_runtime.model.vocabulary import Vocabulary, tokenise
from edgecap_runtime.scene.observation import FOUND_FROM
from tests.fixtures.open_world import NAMES
from tests.helpers import COLOURS, in_process, refusal, toy_photo, write_toy_set
from tests.workstation.test_open_vocabulary import open_run  # noqa: F401 - a fixture

OWN = {"a carton of zorp milk": (250, 250, 250), "a carton of blick milk": COLOURS["yellow"]}
DECODER = {"epochs": 8, "learning_rate": 1e-2, "batch_photos": 2}


def photos_of(*captions):
    return [CaptionedPhoto(number, Path(), (caption,)) for number, caption in enumerate(captions)]


@pytest.mark.parametrize(
    ("caption", "phrase"),
    [
        ("A hand holding a carton of Arla low fat milk near a shelf.", "a carton of arla low fat milk"),
        ("A photo of my ember mug", "an ember mug"),
        ("The spare keys on a hook", "spare keys"),
        ("A walking stick leaning on a wall", "a walking stick"),
        ("A tall man with a zorp", ""),
        ("A man cuts a cake", ""),
    ],
)
def test_the_subject_is_the_first_noun_phrase(caption, phrase):
    article, words = subject_phrase(caption, standard_lexicon())
    assert " ".join([article, *words]).strip() == phrase


def test_only_repeated_unknown_and_harmless_subjects_become_names():
    twice = ["A carton of Arla sweet milk", "An Anjou pear", "A bus on a road", "A zucchini", "A safe crossing zorp"]
    photos, table = photos_of(*twice, *twice, "A blick"), standard_lexicon()
    names = new_names(photos, table, {"arla", "anjou", "zucchini", "blick"})
    assert {thing.name: thing.broader for thing in names if not thing.vague} == {
        "a carton of arla sweet milk": "a carton of milk",
        "an anjou pear": "a pear",
    }
    lexicon = Lexicon([*table.things.values(), *names])
    assert "an arla" in lexicon.with_implied([lexicon.by_phrase["arla", "sweet", "milk"]])
    assert [subject_of(photo, table, lexicon) for photo in photos[1:4]] == ["an anjou pear", "a bus", "a courgette"]


@given(st.lists(st.lists(st.sampled_from(tokenise("a of the zorp blick milk carton hand man red on")), max_size=6)))
def test_new_names_never_replace_a_name_or_prove_themselves(sentences):
    table, photos = standard_lexicon(), photos_of(*map(" ".join, sentences * 2))
    names = new_names(photos, table, {"zorp", "blick"})
    assert table.by_phrase.keys().isdisjoint(tuple(phrase.split()) for each in names for phrase in each.phrases)
    assert not any(each.name in (*each.shown_by, each.broader, *table.things) for each in names)


@pytest.mark.parametrize(
    ("caption", "is_other"),
    [
        ("Une boîte rouge sur un mur gris", True),
        ("灰色的墙上有一个红色的盒子", True),
        ("A carton of Alpro Blueberry Soyghurt", False),
        ("Arla Ecological Sour Cream", False),
    ],
)
def test_brands_are_not_another_language(caption, is_other):
    assert is_another_language([caption], ["a", "of", "cream"]) == is_other


@pytest.fixture(scope="module")
def start(open_run, tmp_path_factory):  # noqa: F811
    """A tiny model that is taken for a shipped one, with its ordinary scenes."""
    folder, colours = open_run / "run/best", [*NAMES] * 30
    model = load_checkpoint(folder)
    pixels = [torch.from_numpy(toy_photo(colour, seed, (64, 64))) for seed, colour in enumerate(colours)]
    variances, means = torch.var_mean(model.encoder(torch.stack(pixels))["features"], dim=1)
    references = [[f"{NAMES[colour]} on a wall"] for colour in colours[-12:]]
    scenes = OrdinaryScenes.fit(means, variances, Yardstick(references, "toy"))
    scenes.yardstick.score = score_scenes(model, scenes)[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordinary_scenes, "FOLDER", tmp_path_factory.mktemp("scenes"))
        patch.setitem(SHIPPED, "toy", folder)
        scenes.save(model)
        yield folder


@pytest.fixture(scope="module")
def fine_tune(start, run_training, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("own"), ["image,caption"]
    for caption, colour in OWN.items():
        for seed in range(10):
            cv2.imwrite(str(folder / f"{caption}{seed}.png"), toy_photo(colour, seed))
            rows.append(f"{caption}{seed}.png,{caption}")
    (folder / "own.csv").write_text("\n".join(rows))

    def run(output, **options):
        data = [{"captions": str(folder / "own.csv")}]
        run_training(output, None, data=data, start_from="toy", dropout=0.0, decoder=DECODER, **options)
        return output / "best"

    return run


@pytest.fixture(scope="module")
def tuned(fine_tune, tmp_path_factory):
    return fine_tune(tmp_path_factory.mktemp("tuned"))


@pytest.mark.slow
def test_the_default_bundle_says_and_finds_the_new_names_and_the_old(start, tuned, tmp_path):
    result = in_process("export", "--checkpoint", tuned, env={"XDG_DATA_HOME": tmp_path})
    assert "which `run` and `caption` now use" in result.stdout, result.stderr
    (manifest,) = tmp_path.rglob("manifest.json")
    before, after = torch_captioner(load_checkpoint(start)), Captioner.load(manifest.parent)
    finder = Finder(after)

    def finds(word, view):
        return finder.find(finder.target(word), view).score >= FOUND_FROM

    for name, colour in OWN.items():
        caption = after.caption(toy_photo(colour, 60))
        assert caption.text == name
        assert name in describe(caption).spoken.lower()
        assert [finds(word, caption) for word in ("zorp", "blick", "milk")] == ["zorp" in name, "blick" in name, True]
    for colour in NAMES:
        old, new = (each.caption(toy_photo(colour, 60)) for each in (before, after))
        assert describe(new).spoken == describe(old).spoken
        assert not finds("zorp", new)
    assert after.model.presence.curve == before.model.presence.curve


def test_a_products_word_is_said_only_within_its_whole_name():
    twice = ["A carton of Tropicana apple juice", "A carton of Oatly oat milk"]
    table = standard_lexicon()
    lexicon = Lexicon([*table.things.values(), *new_names(photos_of(*twice, *twice), table, {"tropicana", "oatly"})])
    whole = [*twice, "Tropicana apple juice on a shelf", "A carton of oat milk", "Sand on a beach"]
    broken = ["A carton of Tropicana oat milk", "A carton of Tropicana", "A carton of Oatly Tropicana apple juice"]
    assert not any(lexicon.breaks_a_name(tokenise(each)) for each in whole)
    assert all(lexicon.breaks_a_name(tokenise(each)) for each in broken)
    assert not table.name_parts


def test_leave_one_out_scores_are_those_of_a_fit_without_the_photo():
    inputs, targets, ordinary = torch.randn(3, 6, 4, generator=torch.Generator().manual_seed(0))
    weight, _ = fit_ridge(inputs[1:], targets[1:], ordinary)
    assert torch.allclose(fit_ridge(inputs, targets, ordinary)[1][0], inputs[0] @ weight, atol=1e-3)


def test_things_that_are_confused_are_counted_and_never_sure():
    subjects = ["a pear", "a lemon", "fruit"]
    table = standard_lexicon()
    scores = torch.tensor([[0.9, 0.1, 0], [0.2, 0.6, 0], [0, 0.1, 0], [0, 0, 0.9]])
    assert confusions(scores, ["a pear"] * 4, subjects, table) == {("a pear", "a lemon"): 1}
    for confused, is_sure in (([], True), (["a lemon"], False)):
        classifier = AddedNames(["a lemon"], ["a lemon"], [table.things["a lemon"]], 2, confused)
        classifier.weight[:2, 0] = 1
        assert (classifier(torch.tensor([[1.0, 0.0]]))[1].item() >= 0.85) == is_sure


def test_a_later_fine_tuning_does_not_claim_what_an_earlier_one_knows_better():
    names = ["a lime", "a lemon"]
    things = [Thing(name, (name[2:],)) for name in names]
    lime, lemon = (AddedNames([name], [name], things, width=2) for name in names)
    lime.weight[:2], lemon.weight[:2] = torch.tensor([1.0, 0]), torch.tensor([0.7, 0.7])
    a_lime = torch.tensor([[1.0, 0]])
    assert lemon(a_lime)[1].tolist() == pytest.approx([0, 1], abs=0.05)
    for classifier, other, expected in ((lime, lemon, [1, 0]), (lemon, lime, [0, 0])):
        present, subject, _ = classifier(a_lime, [other])
        assert present.tolist() + subject.tolist() == pytest.approx(expected * 2, abs=0.05)


@pytest.mark.slow
def test_captions_about_people_teach_their_things_and_no_subject(start, run_training, tmp_path):
    captions = write_toy_set(tmp_path / "own", 8, {"yellow": COLOURS["yellow"]})
    captions.write_text(captions.read_text().replace("A yellow box on a grey wall", "A man with a zorp"))
    run_training(tmp_path / "run", None, data=[{"captions": str(captions)}], start_from="toy", decoder={"epochs": 1})
    head = load_checkpoint(tmp_path / "run/best").heads["presence"]
    assert [(each.names, each.subjects) for each in head.config.additions] == [(["a zorp"], [])]
    captioner = torch_captioner(load_checkpoint(tmp_path / "run/best"))
    seen = [captioner.look(toy_photo(colour, 60)).detections.probabilities["a zorp"] for colour in ("yellow", "red")]
    assert seen == pytest.approx([1, 0], abs=0.05)


@pytest.mark.slow
def test_a_finished_run_reports_again_and_stays_the_same(fine_tune, tuned, capsys):
    stored = (tuned / "config.json").read_bytes()
    fine_tune(tuned.parent)
    record, said = CHECKPOINT.open(tuned), capsys.readouterr().err
    assert (tuned / "config.json").read_bytes() == stored
    assert record.retention.share > 0.9
    assert {"zorp", "blick", "carton of zorp milk"} <= set(record.new_names)
    assert f"scores {record.retention.share:.0%} of what toy does" in said
    assert ", ".join(record.new_names) in said


@pytest.mark.slow
def test_a_collapsed_model_does_not_become_the_default_with_or_without_a_record(fine_tune, tmp_path):
    collapsed = fine_tune(tmp_path / "run", rehearse=False, presence={"epochs": 0})
    save_checkpoint(load_checkpoint(collapsed), tmp_path / "unrecorded")
    assert CHECKPOINT.open(collapsed).retention.share < 0.5
    assert "retention" not in json.loads((tmp_path / "unrecorded/config.json").read_text())
    for checkpoint in (collapsed, tmp_path / "unrecorded"):
        line = refusal(in_process("export", "--checkpoint", checkpoint, env={"XDG_DATA_HOME": tmp_path / "data"}))
        assert "forgot too much" in line
        assert "-o FOLDER" in line
    assert not list(tmp_path.rglob("manifest.json"))
    assert in_process("export", "--checkpoint", collapsed, "--no-text-encoder", "-o", tmp_path / "own").returncode == 0


def test_a_model_with_its_own_words_is_the_users_choice(start, tmp_path):
    model = load_checkpoint(start)
    model.heads.clear()
    model.decoder.embedding.data.zero_()
    save_checkpoint(model, tmp_path / "descendant")
    with pytest.raises(EdgecapError, match="forgot too much"):
        check_may_be_default(tmp_path / "descendant")
    words = model.vocabulary.words
    model.vocabulary = Vocabulary([*words[:3], *reversed(words[3:])])
    save_checkpoint(model, tmp_path / "from scratch")
    check_may_be_default(tmp_path / "from scratch")


@pytest.mark.slow
def test_another_language_replaces_english_and_is_not_refused(start, run_training, tmp_path, capsys):
    captions = write_toy_set(tmp_path / "own", 8, {"red": COLOURS["red"], "green": COLOURS["green"]})
    french = captions.read_text().replace("A ", "Une ").replace("box on a grey wall", "boîte sur un mur gris")
    captions.write_text(french)
    options = {"start_from": "toy", "decoder": DECODER, "presence": {"epochs": 0}}
    run_training(tmp_path / "run", None, data=[{"captions": str(captions)}], **options)
    assert "It will forget" in capsys.readouterr().err
    assert "boîte" in torch_captioner(load_checkpoint(tmp_path / "run/best")).caption(toy_photo("blue")).text
    check_may_be_default(tmp_path / "run/best")


@pytest.mark.slow
def test_a_run_that_rehearses_resumes_to_the_same_model(fine_tune, tuned, tmp_path, monkeypatch):
    save_state = RunFolder.save_state

    def save_then_die(folder, progress, tensors):
        save_state(folder, progress, tensors)
        if len(progress.losses.get("decoder", ())) == 13:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SAVE_INTERVAL_S", 0)
        patch.setattr(RunFolder, "save_state", save_then_die)
        with pytest.raises(KeyboardInterrupt):
            fine_tune(tmp_path)
    assert (fine_tune(tmp_path) / "config.json").read_bytes() == (tuned / "config.json").read_bytes()
