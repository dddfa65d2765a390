"""Half precision in the training loop. A CPU stands in for the GPU, with PyTorch's own autocast and loss scaling."""

import pytest
import torch
from torch import nn

from edgecap.training import context, loop
from edgecap.training.distributed import ProcessGroup
from edgecap.training.recipe import Stage
from edgecap.training.run_folder import RunFolder
from edgecap_runtime import EdgecapError

STAGES = ("warmup", "gates", "decoder", "self_critical", "presence", "alignment", "regions")


def train_in(dtype, monkeypatch):
    for module in (loop, context):
        monkeypatch.setattr(module, "training_dtype", lambda _: dtype)


@pytest.fixture
def float16(monkeypatch):
    train_in(torch.float16, monkeypatch)


@pytest.mark.parametrize(("has_bfloat16", "dtype"), [(True, torch.bfloat16), (False, torch.float16)])
def test_every_gpu_gets_half_precision(monkeypatch, has_bfloat16, dtype):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bfloat16)
    assert loop.training_dtype(torch.device("cuda")) == dtype


def fit_line(folder, gain=1.0, stop_at=None, at_once=None):
    """Gives the weight, which should come to 3, and the loss scale before each step."""
    layer, scales = nn.Linear(1, 1, bias=False), []
    nn.init.zeros_(layer.weight)
    folder.mkdir(exist_ok=True)
    trainer = loop.Loop(layer, RunFolder(folder), ProcessGroup(torch.device("cpu")), "line")

    def loss(own, batch):
        if len(trainer.progress.losses["line"]) == stop_at:
            raise KeyboardInterrupt
        scales.append(trainer.progress.loss_scaling.get("scale"))
        inputs = torch.tensor(own)[:, None]
        return gain * (layer(inputs).float() - 3 * inputs).square().sum() / len(batch)

    trainer.run_stage("line", Stage(15, 0.3, 3), [n / 6 for n in range(1, 13)], loss, at_once=at_once)
    return layer.weight.item(), scales


def test_float16_skips_steps_that_overflow_and_resumes_with_its_scale(float16, tmp_path):
    weight, scales = fit_line(tmp_path / "whole")
    assert weight == pytest.approx(3, abs=0.1)
    assert scales[1] == 2**15 > scales[8]
    with pytest.raises(KeyboardInterrupt):
        fit_line(tmp_path / "stopped", stop_at=10)
    assert fit_line(tmp_path / "stopped") == (weight, scales[8:])


@pytest.mark.parametrize("gain", [1e9, float("nan")])
def test_float16_still_tells_when_training_diverges(float16, tmp_path, gain):
    with pytest.raises(EdgecapError, match="diverged"):
        fit_line(tmp_path, gain)


def test_accumulating_gradients_gives_the_same_model(monkeypatch, tmp_path):
    monkeypatch.setattr(loop, "training_dtype", lambda _: torch.float32)
    (whole, calls), (parts, more_calls) = fit_line(tmp_path / "whole"), fit_line(tmp_path / "parts", at_once=2)
    assert parts == pytest.approx(whole, abs=1e-5)
    assert len(more_calls) == 2 * len(calls)


@pytest.mark.slow
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
def test_every_stage_runs_in_half_precision(half, run_training, checkpoint, world, tmp_path, monkeypatch):
    train_in(half, monkeypatch)
    run_stage, seen = loop.Loop.run_stage, {}

    def watched(self, name, *arguments):
        def record(module, _, output):
            if isinstance(module, nn.Linear) and output.requires_grad:
                seen.setdefault(name, []).append(output.dtype)

        with nn.modules.module.register_module_forward_hook(record):
            run_stage(self, name, *arguments)

    monkeypatch.setattr(loop.Loop, "run_stage", watched)
    monkeypatch.setattr("edgecap.training.presence_stage._FEWEST_STEPS", 1)
    stages = {name: {"epochs": 1, "batch_photos": 16, "photos": 16} for name in STAGES}
    run_training(tmp_path, None, data=[{"captions": str(world / "captions.csv")}], start_from=str(checkpoint), **stages)
    assert {name: half in dtypes for name, dtypes in seen.items()} == dict.fromkeys(STAGES, True)
