"""The second encoder, on a tiny random transformer in the layout of Hugging Face's."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional

from edgecap.models.backend import torch_captioner
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.encoders.vit import Dinov2
from edgecap.models.trunk import load_trunk
from edgecap_export.exporter import export
from edgecap_runtime import Captioner, EdgecapError
from tests.helpers import COLOURS, TINY_MODEL, describe, toy_photo

DEPTH, WIDTH, SIZE = 2, 128, 56
LAYERS = {
    **{f"attention.attention.{role}": (WIDTH, WIDTH) for role in ("query", "key", "value")},
    "attention.output.dense": (WIDTH, WIDTH),
    "mlp.fc1": (4 * WIDTH, WIDTH),
    "mlp.fc2": (WIDTH, 4 * WIDTH),
    "norm1": (WIDTH,),
    "norm2": (WIDTH,),
}


@pytest.fixture(scope="module")
def weights():
    torch.manual_seed(0)
    shapes = {f"encoder.layer.{index}.{name}": shape for index in range(DEPTH) for name, shape in LAYERS.items()}
    shapes |= {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14), "layernorm": (WIDTH,)}
    tensors = {"embeddings.cls_token": torch.randn(1, 1, WIDTH)}
    tensors["embeddings.position_embeddings"] = 0.2 * torch.randn(1, 1 + 6 * 6, WIDTH)
    for name, shape in shapes.items():
        is_norm = len(shape) == 1
        tensors[f"{name}.weight"] = (
            0.5 + torch.rand(shape) if is_norm else torch.randn(shape) / np.prod(shape[1:]) ** 0.5
        )
        tensors[f"{name}.bias"] = 0.1 * torch.randn(shape[0])
    for name in (f"encoder.layer.{index}.layer_scale{n}.lambda1" for index in range(DEPTH) for n in (1, 2)):
        tensors[name] = torch.rand(WIDTH)
    return tensors


@pytest.fixture(scope="module")
def trunk(weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("dinov2") / "trunk.safetensors"
    save_file(weights, path)
    return str(path)


@pytest.fixture(scope="module")
def sizes(trunk):
    own = {"encoder": "dinov2", "trunk": trunk, "trunk_blocks": [DEPTH], "trunk_width": WIDTH, "image_size": SIZE}
    return TINY_MODEL | own


@pytest.fixture(scope="module")
def trained(sizes, checkpoint, run_training, tmp_path_factory):
    folder, off = tmp_path_factory.mktemp("run"), {"epochs": 0}
    run_training(folder, model=sizes, decoder_from=str(checkpoint), warmup=off, gates=off, decoder={"epochs": 3})
    return folder / "best"


def textbook(weights, bgr):
    """Nothing folded."""

    def layer(function, x, name, *sizes, **options):
        return function(x, *sizes, weights[f"{name}.weight"], weights[f"{name}.bias"], **options)

    def norm(x, name):
        return layer(functional.layer_norm, x, name, [WIDTH], eps=1e-6)

    x = (bgr.flip(3) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    x = layer(functional.conv2d, x.permute(0, 3, 1, 2), "embeddings.patch_embeddings.projection", stride=14)
    positions = weights["embeddings.position_embeddings"]
    x = x + functional.interpolate(positions[:, 1:].reshape(1, 6, 6, -1).permute(0, 3, 1, 2), 4, mode="bicubic")
    x = torch.cat([weights["embeddings.cls_token"][0] + positions[0, :1], x[0].flatten(1).T])
    for block in (f"encoder.layer.{index}" for index in range(DEPTH)):
        roles = (f"{block}.attention.attention.{role}" for role in ("query", "key", "value"))
        heads = [layer(functional.linear, norm(x, f"{block}.norm1"), role).split(64, dim=1) for role in roles]
        y = torch.cat([(q @ k.T / 8).softmax(dim=1) @ v for q, k, v in zip(*heads, strict=True)], dim=1)
        x = x + weights[f"{block}.layer_scale1.lambda1"] * layer(
            functional.linear, y, f"{block}.attention.output.dense"
        )
        y = functional.gelu(layer(functional.linear, norm(x, f"{block}.norm2"), f"{block}.mlp.fc1"))
        x = x + weights[f"{block}.layer_scale2.lambda1"] * layer(functional.linear, y, f"{block}.mlp.fc2")
    x = norm(x, "layernorm")
    regions = functional.avg_pool2d(x[1:].T.reshape(-1, 4, 4), 2).flatten(1).T
    return torch.cat([regions, x[:1].expand(4, -1)], dim=1)


def test_folding_leaves_the_pretrained_transformer_as_it_was(weights, trunk):
    encoder, pixels = Dinov2(DEPTH, WIDTH, SIZE), torch.from_numpy(toy_photo("red", size=(SIZE, SIZE)))[None]
    load_trunk(encoder, trunk)
    assert torch.allclose(encoder(pixels)[0], textbook(weights, pixels), atol=1e-3)
    with pytest.raises(EdgecapError, match="not a trunk of this model's shape"):
        load_trunk(Dinov2(DEPTH - 1, WIDTH, SIZE), trunk)


def test_a_decoder_moves_to_it_and_its_checkpoint_holds_nothing_else(trained):
    model = load_checkpoint(trained)
    assert all(name.startswith("decoder.") for name in model.own_tensors())
    assert [torch_captioner(model).caption(toy_photo(c, 77)).text for c in COLOURS] == list(map(describe, COLOURS))


@pytest.mark.parametrize(("precision", "on_tensorrt"), [("int8", "fp16"), ("fp32", "fp32")])
def test_it_exports_for_both_targets(trained, tmp_path, precision, on_tensorrt):
    assert export(trained, tmp_path / "bundle", precision, tensorrt=True).tensorrt.precision == on_tensorrt
    for backend in ("cpu", "tensorrt-on-cpu"):
        captioner = Captioner.load(tmp_path / "bundle", backend=backend)
        assert [captioner.caption(toy_photo(c, 77)).text for c in COLOURS] == list(map(describe, COLOURS))


def test_settings_that_do_not_fit_it_are_named(sizes, checkpoint, run_training, tmp_path):
    for options, message in (
        ({"model": sizes}, "has no gates"),
        ({"model": sizes | {"image_size": 64}}, "multiple of 28"),
        ({"model": sizes | {"width": 32}, "decoder_from": str(checkpoint)}, "other sizes"),
    ):
        with pytest.raises(EdgecapError, match=message):
            run_training(tmp_path, **options)
