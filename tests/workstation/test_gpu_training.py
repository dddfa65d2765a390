"""What training decides where there are GPUs. There are none here, so CUDA and the other processes are mocks."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch

from edgecap.models.checkpoint import load_checkpoint, load_heads
from edgecap.training import distributed, trainer
from edgecap.training.recipe import load_recipe


@pytest.mark.parametrize(
    ("gpus", "others_have_enough", "gpu", "uses_nccl"),
    [(1, True, 0, False), (2, True, 1, True), (2, False, 1, False)],
)
def test_processes_that_outnumber_the_gpus_share_them_without_nccl(
    monkeypatch, gpus, others_have_enough, gpu, uses_nccl
):
    for name, value in {"WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    cuda, network = MagicMock(), MagicMock()
    cuda.device_count.return_value, network.get_world_size.return_value = gpus, 4
    cuda.current_device = lambda: cuda.set_device.call_args.args[0]
    network.all_gather_object = lambda parts, _: parts.__setitem__(-1, [others_have_enough])
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(distributed, "distributed", network)
    with distributed.join_process_group() as group:
        group.all_reduce([torch.ones(2)])
    assert (group.device, network.init_process_group.call_args.args) == (torch.device("cuda", gpu), ("gloo",))
    assert network.all_reduce.call_args.kwargs["group"] is (network.new_group.return_value if uses_nccl else None)


def test_heads_that_fine_tuning_keeps_are_on_the_training_device(checkpoint, world, tmp_path):
    off = {name: {"epochs": 0} for name in ("gates", "presence", "alignment", "regions")}
    recipe = load_recipe(
        None, {"data": [{"captions": str(world / "captions.csv")}], "start_from": str(checkpoint), **off}
    )
    model, context = load_checkpoint(checkpoint), SimpleNamespace(group=distributed.ProcessGroup(torch.device("meta")))
    trainer._train_heads(model, load_heads(checkpoint, model), recipe, context, tmp_path)
    assert {each.device.type for each in model.heads["alignment"].parameters()} == {"meta"}
