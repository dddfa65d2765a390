import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence

from edgecap.models.checkpoint import load_checkpoint, save_checkpoint
from edgecap.models.config import ModelConfig
from edgecap.models.decoder import MogrifierLSTMCell
from edgecap.models.encoders.se_resnet import SEResNet
from edgecap_runtime import EdgecapError
from tests.helpers import TINY_MODEL, toy_photo


def plain_resnet(weights, bgr):
    """The textbook network, with its batch norms, straight from timm's tensors."""

    def layer(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    x = (bgr.flip(3) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    x = functional.max_pool2d(layer(x.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, count in enumerate(TINY_MODEL["trunk_blocks"], start=1):
        for index in range(count):
            name, stride = f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1
            y = layer(x, f"{name}.conv1", f"{name}.bn1").relu()
            y = layer(layer(y, f"{name}.conv2", f"{name}.bn2", stride).relu(), f"{name}.conv3", f"{name}.bn3")
            x = (y + (x if index else layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride))).relu()
    return x.flatten(2).transpose(1, 2)


def test_new_gates_folding_and_equalising_leave_the_pretrained_network_as_it_was(world):
    encoder = SEResNet(ModelConfig(trunk=str(world / "trunk.safetensors"), **TINY_MODEL))
    encoder.load_trunk()
    for gate in encoder.gates():
        gate.requires_grad_(True)  # so that they are computed, not skipped
    pixels = torch.from_numpy(toy_photo("red"))[None]
    assert torch.allclose(
        encoder(pixels)["features"], plain_resnet(load_file(world / "trunk.safetensors"), pixels), atol=1e-3
    )


def test_mogrifier_rounds_follow_the_paper():
    cell = MogrifierLSTMCell(1, 1, rounds=3, rank=1)
    for parameter in cell.rounds.parameters():
        parameter.data.fill_(1)
    x, h = cell.mogrify(torch.tensor([[1.0]]), torch.tensor([[2.0]]))
    # x = 2 sigmoid(2) * 1 = 1.7616;  h = 2 sigmoid(1.7616) * 2 = 3.4136;  x = 2 sigmoid(3.4136) * 1.7616 = 3.4109
    assert (x.item(), h.item()) == pytest.approx((3.4109, 3.4136), abs=1e-3)


def test_a_new_mogrifier_is_pytorchs_lstm():
    ours, theirs = MogrifierLSTMCell(6, 4, rounds=5, rank=2), torch.nn.LSTMCell(6, 4)
    order = torch.arange(16).view(4, 4)[[0, 1, 3, 2]].flatten()  # PyTorch's gates go i, f, g, o
    ours.gates.weight.data = torch.cat([theirs.weight_ih, theirs.weight_hh], dim=1)[order]
    ours.gates.bias.data = (theirs.bias_ih + theirs.bias_hh)[order]
    x, h, c = torch.randn(3, 6), torch.randn(3, 4), torch.randn(3, 4)
    assert torch.allclose(torch.cat(ours(x, h, c)), torch.cat(theirs(x, (h, c))), atol=1e-6)


def test_teacher_forcing_in_a_batch_equals_each_caption_alone(checkpoint):
    decoder, features = load_checkpoint(checkpoint).decoder, torch.rand(2, 4, 256)
    captions = pack_sequence([torch.tensor(words) for words in ([0, 3, 4, 5], [0, 6], [0])])
    together = decoder(features, torch.tensor([1, 0, 1]), captions)  # a row for each word, step by step
    alone = decoder(features[:1], torch.tensor([0]), pack_sequence([torch.tensor([0, 6])]))
    assert torch.allclose(together[[1, 4]], alone, atol=1e-4)


def test_a_checkpoint_holds_only_our_tensors_in_half_precision_and_survives_a_round_trip(checkpoint, tmp_path):
    tensors = load_file(checkpoint / "weights.safetensors")
    assert {tensor.dtype for tensor in tensors.values()} == {torch.float16}
    assert not any("conv" in name or "stem" in name for name in tensors)
    save_checkpoint(load_checkpoint(checkpoint), tmp_path / "again")
    assert all(path.read_bytes() == (tmp_path / "again" / path.name).read_bytes() for path in checkpoint.iterdir())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", lambda config: {**config, "format_version": 9}, "newer edgecap"),
        ("config.json", lambda config: {**config, "trunk_sha256": "0"}, "not the trunk"),
        ("config.json", lambda config: {**config, "model": {**config["model"], "width": 8}}, "do not fit"),
        ("vocabulary.json", lambda words: words[::-1], "truncated or altered"),
    ],
)
def test_a_changed_checkpoint_is_refused(checkpoint, tmp_path, name, change, message):
    copy = shutil.copytree(checkpoint, tmp_path / "copy")
    (copy / name).write_text(json.dumps(change(json.loads((copy / name).read_text()))))
    with pytest.raises(EdgecapError, match=message):
        load_checkpoint(copy)
