"""The two small networks that find and read seven-segment digits."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from edgecap_runtime.reading.display_strips import CHARACTERS, STRIP_HEIGHT

CHANNELS = 96
USUAL_EDGES = torch.tensor([0.17, 0.83])  # the top and the bottom of the digits, as shares of a strip


def convolution(inputs: int, outputs: int, kernel=(3, 3), stride=(1, 1), padding=(1, 1), dilation=1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Detector(nn.Module):
    inputs = ("pictures", (1, 64, 64, 1), {1: "height", 2: "width"})
    outputs = ("cells",)

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            convolution(1, 16, (4, 4), stride=(2, 2)),
            convolution(16, 32, stride=(2, 2)),
            convolution(32, 48, stride=(2, 2)),
        )
        self.blocks = nn.ModuleList(convolution(48, 48) for _ in range(2))
        self.head = nn.Conv2d(48, 4, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        """From [pictures, height, width, 1] to [pictures, rows, columns, 4], as display_detection.py reads it."""
        features = self.stem(pictures.permute(0, 3, 1, 2))
        for block in self.blocks:
            features = features + block(features)
        return self.head(features).permute(0, 2, 3, 1).float()


class Recogniser(nn.Module):
    """It reads by CTC (Graves et al. 2006), and also says where in the strip the number lies."""

    inputs = ("strips", (1, STRIP_HEIGHT, 160, 3), {2: "width"})
    outputs = ("characters", "extent")

    def __init__(self) -> None:
        super().__init__()
        self.columns = nn.Sequential(
            convolution(3, 16, (4, 4), stride=(2, 2)),
            convolution(16, 32, stride=(2, 2)),
            convolution(32, 32),
            convolution(32, 64, stride=(2, 1)),
            convolution(64, CHANNELS, (STRIP_HEIGHT // 8, 1), padding=(0, 0)),
        )
        self.blocks = nn.ModuleList(
            convolution(CHANNELS, CHANNELS, (1, 3), padding=(0, reach), dilation=(1, reach)) for reach in (1, 2, 4, 1)
        )
        # Whether a mark is a segment, and whether it is lit, shows best beside the rest of the number.
        self.context = nn.Conv2d(CHANNELS, CHANNELS, 1)
        self.head = nn.Conv2d(CHANNELS, len(CHARACTERS) + 3, 1)

    def forward(self, strips: Tensor) -> tuple[Tensor, Tensor]:
        """From [strips, height, width, 3], the characters' log probabilities and the extent, each [strips, steps, _].

        The extent is the logit of a step's being within the number, and the number's top and bottom as shares.
        """
        features = self.columns(strips.permute(0, 3, 1, 2))  # [strips, channels, 1, steps]
        for index, block in enumerate(self.blocks):
            if index == 2:
                features = features + self.context(features.amax(dim=3, keepdim=True))
            features = features + block(features)
        outputs = self.head(features)[:, :, 0].transpose(1, 2).float()
        edges = 0.1 * outputs[..., -2:] + USUAL_EDGES
        return outputs[..., :-3].log_softmax(dim=2), torch.cat([outputs[..., -3:-2], edges], dim=2)


def export(network: Detector | Recogniser, path: Path) -> None:
    """The weights are stored in half precision, and ONNX Runtime widens them as it loads."""
    name, shape, free_axes = network.inputs
    names = {"input_names": [name], "output_names": list(network.outputs)}
    torch.onnx.export(
        network.eval(), (torch.randn(shape),), path, **names, dynamic_axes={name: free_axes}, dynamo=False
    )
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        name = tensor.name
        half = onnx.numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(onnx.numpy_helper.from_array(half, f"{name}.half"))
        model.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(model, path)
