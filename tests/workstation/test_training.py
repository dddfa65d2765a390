import json
import os
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from edgecap.data.feature_cache import FeatureCache
from edgecap.models.backend import torch_captioner
from edgecap.models.checkpoint import load_checkpoint
from edgecap.training import caption_stages, loop
from edgecap.training.run_folder import EpochScores, RunFolder
from edgecap_export.graphs import Int8Features
from edgecap_runtime import EdgecapError
from edgecap_runtime.model.vocabulary import UNKNOWN
from tests.helpers import COLOURS, describe, edgecap, in_process, toy_photo, wait_for, write_toy_set

NO_HEADS = {"presence": {"epochs": 0}, "alignment": {"epochs": 0}}


def history(run):
    return json.loads((run / "history.json").read_text())


def same_result(run, checkpoint):
    checksums = [(folder / "config.json").read_bytes() for folder in (run / "best", checkpoint)]
    return checksums[0] == checksums[1] and history(run) == history(checkpoint.parent)


def test_training_learns_and_moves_only_the_chosen_gates(checkpoint):
    model = load_checkpoint(checkpoint)
    captioner = torch_captioner(model)
    assert [captioner.caption(toy_photo(colour, 77)).text for colour in COLOURS] == list(map(describe, COLOURS))
    assert [gate.is_identity for gate in model.encoder.gates()] == [True, True, False, False, False]
    assert list(history(checkpoint.parent)["losses"]) == ["warmup", "gates", "decoder"]
    assert cv2.imread(str(checkpoint.parent / "curves.png")).std() > 10


@pytest.mark.slow
def test_the_best_epoch_is_kept_not_the_last(run_training, tmp_path, monkeypatch):
    ciders, biases = iter([10, 30, 20]), []

    def validate(model, *_):
        biases.append(model.decoder.word_bias.half())
        return EpochScores(loss=1, cider=next(ciders), bleu_4=0)

    monkeypatch.setattr(caption_stages, "validate", validate)
    run_training(tmp_path, warmup={"epochs": 0}, gates={"epochs": 0}, decoder={"epochs": 3}, **NO_HEADS)
    kept = load_file(tmp_path / "best/weights.safetensors")["decoder.word_bias"]
    assert [torch.equal(kept, bias) for bias in biases] == [False, True, False]


@pytest.mark.slow
def test_a_run_stopped_again_and_again_in_every_stage_ends_the_same(run_training, checkpoint, tmp_path, monkeypatch):
    save_state, saves, stops = RunFolder.save_state, [], set()

    def save_then_die(folder, progress, tensors):
        save_state(folder, progress, tensors)
        saves.append([*progress.losses][-1:])
        if len(saves) % (13 if len(saves) < 80 else 47) == 0 or saves.count(saves[-1]) == 5:
            stops.update(saves[-1])
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_SAVE_INTERVAL_S", 0)
    monkeypatch.setattr(RunFolder, "save_state", save_then_die)
    for _ in range(60):
        try:
            run_training(tmp_path)
            break
        except KeyboardInterrupt:
            continue
    assert stops == {"warmup", "gates", "decoder", "presence", "alignment", "regions"}
    assert same_result(tmp_path, checkpoint)


@pytest.mark.slow
def test_a_killed_process_resumes(world, checkpoint, tmp_path):
    arguments = ["train", world / "recipe.toml", "-o", tmp_path]
    no_bfloat16 = "import torch; torch.cpu._is_avx512_bf16_supported = lambda: False"  # as for `checkpoint`
    command = [sys.executable, "-c", f"{no_bfloat16}; import edgecap.__main__"]
    with subprocess.Popen([*command, *arguments], stderr=subprocess.DEVNULL) as process:
        wait_for((tmp_path / "best").exists, timeout_s=200)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    result = edgecap(*arguments, command=command)
    assert "Resuming" in result.stderr
    assert result.stdout == f"{tmp_path / 'best'}\n"
    assert same_result(tmp_path, checkpoint)


def test_the_command_trains_a_recipe_with_its_options(world, shared_traces, tmp_path):
    off = "".join(f"{stage} = {{ epochs = 0 }}\n" for stage in ("warmup", "gates", *NO_HEADS))
    (tmp_path / "short.toml").write_text(f'extends = "{world / "recipe.toml"}"\n{off}')
    options = ["--epochs", 2, "--cache", world / "features", "-o", tmp_path / "run"]
    result = in_process("train", tmp_path / "short.toml", *options)
    assert result.stdout == f"{tmp_path / 'run/best'}\n", result.stderr
    assert len(history(tmp_path / "run")["validation"]) == 2
    assert "Resuming" in in_process("train", tmp_path / "short.toml", *options).stderr


def test_a_folder_that_holds_something_else_is_left_alone(run_training, checkpoint, world):
    with pytest.raises(EdgecapError, match="other settings or data"):
        run_training(checkpoint.parent, seed=1)
    with pytest.raises(EdgecapError, match="holds other files"):
        run_training(world)
    with RunFolder(checkpoint.parent).claimed(), pytest.raises(EdgecapError, match="Another process"):
        run_training(checkpoint.parent)


@pytest.mark.slow
def test_two_processes_learn_what_one_does(world, run_training, tmp_path):
    recipe = world / "without dropout.toml"
    recipe.write_text((world / "recipe.toml").read_text().replace("dropout = 0.05", "dropout = 0.0"))
    options = ["--epochs", 2, "--batch-photos", 3, "--cache", tmp_path / "features"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "edgecap"]
    result = edgecap("train", recipe, "-o", tmp_path / "two", *options, command=command)
    assert result.stdout == f"{tmp_path / 'two/best'}\n", result.stderr
    assert "on 2 x" in result.stderr
    alone = run_training(tmp_path / "one", recipe, decoder={"epochs": 2, "batch_photos": 3})
    together = history(tmp_path / "two")
    assert together["losses"]["warmup"] == pytest.approx(alone.losses["warmup"], rel=0.02)
    assert together["validation"][-1]["loss"] == pytest.approx(alone.validation[-1].loss, rel=0.2)


@pytest.mark.slow
def test_fine_tuning_adds_words_and_keeps_the_encoder(run_training, checkpoint, tmp_path):
    purple = (200, 30, 200)
    data = [{"captions": str(write_toy_set(tmp_path / "own", 10, {"purple": purple, "green": COLOURS["green"]}))}]
    stage = {"epochs": 4, "learning_rate": 1e-2, "batch_photos": 2}
    run_training(tmp_path / "run", None, data=data, start_from=str(checkpoint), dropout=0.0, decoder=stage)
    before, after = load_checkpoint(checkpoint), load_checkpoint(tmp_path / "run/best")
    assert after.vocabulary.words == [*before.vocabulary.words, "purple"]
    assert torch_captioner(after).caption(toy_photo(purple, 77)).text == describe("purple")
    assert Int8Features(after).fingerprint == Int8Features(before).fingerprint
    assert torch.equal(after.heads["presence"].project.weight, before.heads["presence"].project.weight)
    # The reranker stays on, since the alignment model gains the word, and it scores the old words as it did.
    old, new = (model.heads["alignment"] for model in (before, after))
    assert new.config.words == len(after.vocabulary)
    assert torch.equal(new.words([[3, 4, 5]]), old.words([[3, 4, 5]]))
    assert not torch.equal(new.embedding.weight[-1], new.embedding.weight[UNKNOWN])


def test_broken_photos_are_all_named_before_training(run_training, tmp_path, capsys):
    captions = write_toy_set(tmp_path / "own", 2)
    for name in ("red0.png", "blue1.png"):
        (captions.parent / "photos" / name).write_text("broken")
    with pytest.raises(EdgecapError, match="2 of the photos cannot be read"):
        run_training(tmp_path / "run", data=[{"captions": str(captions)}])
    assert capsys.readouterr().err.count("is not a photo") == 2


def test_the_cache_follows_the_photo_and_the_encoder(checkpoint, tmp_path):
    model, photo, cpu = load_checkpoint(checkpoint), tmp_path / "photo.png", torch.device("cpu")
    cache = FeatureCache(tmp_path / "cache", Int8Features(model))
    cv2.imwrite(str(photo), toy_photo("red", size=(64, 64)))
    red = cache.load([photo], cpu)
    exact = model.encoder(torch.from_numpy(cv2.imread(str(photo)))[None])["features"]
    assert (red - exact).norm() < 0.1 * exact.norm()

    (entry,) = tmp_path.glob("cache/*/*/*")
    entry.write_bytes(np.ones(red.numel(), np.uint8))
    assert len(cache.load([photo], cpu).unique()) == 1  # read, not computed again
    os.truncate(entry, 9)
    assert torch.equal(cache.load([photo], cpu), red)
    cv2.imwrite(str(photo), toy_photo("blue"))
    blue = cache.load([photo], cpu)
    assert not torch.equal(blue, red)
    model.encoder.gates([4])[0].reset()
    assert not torch.equal(FeatureCache(tmp_path / "cache", Int8Features(model)).load([photo], cpu), blue)
