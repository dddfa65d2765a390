"""Write the two networks for seven-segment displays, in runtime/edgecap_runtime/reading.

    python recipes/displays/train.py WORK FONTS SCENES PUMPS

FONTS is a folder of ordinary fonts, and SCENES one of square photos, for reflections and for what is no display. PUMPS
is a table of photos of fuel pumps, with the columns `image` and `about`. WORK keeps the drawings and the checkpoints,
so that a run that was stopped carries on. The recogniser first learns from drawings alone, and then labels the pumps.
"""

import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from collage import collage
from drawing import Painter, Sample
from network import Detector, Recogniser, export
from pumps import Pump, label_pumps, strips_of
from segments import chance, pick, random
from torch import Tensor, nn

from edgecap.progress import track
from edgecap_runtime.reading import display_detection, display_recognition
from edgecap_runtime.reading.display_strips import CHARACTERS, normalised

DRAWINGS = 240_000
SCENES = 4000
STRIP_BATCH = 32
COLLAGE_BATCH = 16
PUMP_SHARE = 0.1  # of the recogniser's strips
LEARNING_RATE = 3e-3
# In steps.
WARM_UP = 200
ROUND = 1000  # between checkpoints
FIRST_STEPS = 8000
RECOGNISER_STEPS = 36_000
DETECTOR_STEPS = 12_000


def cached(path: Path, make: Callable[[], list]) -> list:
    if path.exists():
        with path.open("rb") as file:
            return pickle.load(file)
    made = make()
    with path.open("wb") as file:
        pickle.dump(made, file)
    return made


def draw(fonts: Path, scenes: list[np.ndarray], count: int) -> list[Sample]:
    painter = Painter(sorted(fonts.rglob("*.[ot]tf")), scenes)
    return [painter.sample() for _ in track(range(count), "Drawing")]


def recoloured(strip: np.ndarray) -> np.ndarray:
    """A strip is seen several times, and should not be known again by its colours."""
    mixture = np.eye(3)[random.permutation(3)] * random.uniform(0.7, 1.05, 3)
    if chance(0.15):
        return cv2.transform(strip, np.column_stack([-mixture, np.full(3, 255)]))
    return cv2.transform(strip, mixture)


def reading_loss(network: Recogniser, drawings: list[Sample], photos: list[Sample]) -> Tensor:
    samples = [pick(photos if photos and chance(PUMP_SHARE) else drawings) for _ in range(STRIP_BATCH)]
    strips = torch.from_numpy(np.stack([normalised(recoloured(each.strip)) for each in samples]))
    truth = torch.from_numpy(np.stack([each.extent for each in samples]))  # [strips, steps, 3]
    with torch.autocast("cpu", torch.bfloat16):
        characters, extent = network(strips)
    labels = torch.tensor([CHARACTERS.index(character) for each in samples for character in each.text])
    steps = [characters.shape[1]] * len(samples)
    lengths = [len(each.text) for each in samples]
    reading = nn.functional.ctc_loss(characters.transpose(0, 1), labels, steps, lengths, reduction="sum")
    within = nn.functional.binary_cross_entropy_with_logits(extent[..., 0], truth[..., 0])
    edges = ((extent - truth)[..., 1:].abs() * truth[..., :1]).mean()
    return reading / len(samples) + 6 * within + 50 * edges


def finding_loss(network: Detector, drawings: list[Sample], scenes: list[np.ndarray], pumps: list[Pump]) -> Tensor:
    collages = [collage(drawings, scenes, pumps) for _ in range(COLLAGE_BATCH)]
    pictures, truth = (torch.from_numpy(np.stack(each)) for each in zip(*collages, strict=True))
    with torch.autocast("cpu", torch.bfloat16):
        cells = network(pictures)
    # A miss is final, whereas the recogniser soon rejects a false find.
    found = nn.functional.binary_cross_entropy_with_logits(
        cells[..., 0], truth[..., 0], weight=truth[..., 4], pos_weight=torch.tensor(2.0)
    )
    errors = (cells[..., 1:] - truth[..., 1:4]).abs() * torch.tensor([0.5, 1, 2])
    return 20 * (found + (errors.sum(dim=3) * truth[..., 0]).mean())


def train(network: nn.Module, loss_of: Callable[..., Tensor], checkpoint: Path, until: int, decay: int) -> nn.Module:
    """Carries on to step `until`. The learning rate falls to nothing over the last `decay` steps."""
    network = network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    done = 0
    if checkpoint.exists():
        done, weights, moments = torch.load(checkpoint)
        network.load_state_dict(weights)
        optimiser.load_state_dict(moments)
    for start in range(done, until, ROUND):
        total = 0.0
        for step in range(start, start + ROUND):
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, (step + 1) / WARM_UP, (until - step) / decay)
            loss = loss_of(network)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 10, foreach=True)
            optimiser.step()
            total += loss.item()
        torch.save((start + ROUND, network.state_dict(), optimiser.state_dict()), checkpoint)
        print(f"{checkpoint.stem}, step {start + ROUND}: loss {total / ROUND:.3f}", flush=True)
    return network


def main(work: Path, fonts: Path, scene_folder: Path, pump_table: Path) -> None:
    torch.manual_seed(0)
    work.mkdir(exist_ok=True)
    scenes = [cv2.imread(str(path)) for path in sorted(scene_folder.iterdir())[:SCENES]]
    drawings = cached(work / "drawings.pickle", lambda: draw(fonts, scenes, DRAWINGS))

    checkpoint = work / "recogniser.pt"
    first = train(Recogniser(), partial(reading_loss, drawings=drawings, photos=[]), checkpoint, FIRST_STEPS, 1)
    export(first, work / "first.onnx")
    pumps = cached(work / "pumps.pickle", lambda: list(label_pumps(pump_table, work / "first.onnx")))

    greys = [display_detection.in_grey(scene) for scene in scenes]
    loss_of = partial(finding_loss, drawings=drawings, scenes=greys, pumps=pumps)
    detector = train(Detector(), loss_of, work / "detector.pt", DETECTOR_STEPS, DETECTOR_STEPS // 2)
    export(detector, display_detection.WEIGHTS)

    loss_of = partial(reading_loss, drawings=drawings, photos=[strip for pump in pumps for strip in strips_of(pump)])
    recogniser = train(Recogniser(), loss_of, checkpoint, RECOGNISER_STEPS, RECOGNISER_STEPS - FIRST_STEPS)
    export(recogniser, display_recognition.WEIGHTS)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
