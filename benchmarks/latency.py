"""A whole INT8 caption against a bare ResNet-50 forward pass in eager PyTorch, taking turns in one run.

Exits with 1 if the caption is not at least 2.5 times faster.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import nn

from edgecap.cli.bundles import find_bundle
from edgecap.models.config import ModelConfig
from edgecap.models.se_resnet import SEResNet
from edgecap.models.trunk import load_trunk
from edgecap.weights import DEFAULT_MODEL
from edgecap_export.parity import sample_frames
from edgecap_runtime import Captioner
from edgecap_runtime.preprocess import preprocess

THREADS, BEAM, ROUNDS, FLOOR = 2, 3, 20, 2.5
CAMERA_SIZE = (640, 480)
PAUSE_S = 0.05  # lets one library's threads stop spinning before the other's start


def bare_resnet50() -> nn.Module:
    """No gates, and batch norms already folded away, which makes it quicker than the usual eager model."""
    config = ModelConfig()
    network = SEResNet(config.trunk_blocks, config.trunk_width).eval()
    load_trunk(network, config.trunk)
    for _, block in network.named_blocks():
        block.add_module("gate", nn.Identity())
    return network


def times_ms(work: Callable[[int], object], count: int) -> list[float]:
    time.sleep(PAUSE_S)
    times = []
    for index in range(count):
        started = time.perf_counter()
        work(index)
        times.append((time.perf_counter() - started) * 1000)
    return times


@torch.inference_mode()
def main() -> int:
    torch.set_num_threads(THREADS)
    cv2.setNumThreads(THREADS)
    captioner, network = Captioner.load(find_bundle(DEFAULT_MODEL), beam=BEAM, threads=THREADS), bare_resnet50()
    frames = [np.asarray(cv2.resize(frame, CAMERA_SIZE), np.uint8) for frame in sample_frames()]
    inputs = [torch.from_numpy(preprocess(frame, ModelConfig().image_size))[None] for frame in frames]
    captions, passes = [], []
    for _ in range(1 + ROUNDS):
        captions += times_ms(lambda index: captioner.caption(frames[index]), len(frames))
        passes += times_ms(lambda index: network(inputs[index]), len(frames))
    caption_ms, pass_ms = (statistics.median(times[len(frames) :]) for times in (captions, passes))  # once warm
    ratio = pass_ms / caption_ms
    print(
        json.dumps(
            {"int8_caption_ms": round(caption_ms, 1), "resnet50_ms": round(pass_ms, 1), "ratio": round(ratio, 2)}
        )
    )
    return 0 if ratio >= FLOOR else 1


if __name__ == "__main__":
    sys.exit(main())
