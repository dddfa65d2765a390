"""Write runtime/edgecap_runtime/scene/held.safetensors, or add an encoder to it.

    python recipes/wearer/own_things.py PHOTOS DATA MODEL...

PHOTOS holds the photos of held.tsv, at most 320 pixels a side. Their boxes around the held thing are model-labelled.
DATA holds coco/ and wearer/. The probe also learns from COCO's training photos of one portable thing, and of rooms with
none. The thresholds are percentiles of the similarity between different cartons, on their teaching photos alone. Each
MODEL is an INT8 bundle, as the wearer's is.
"""

import csv
import json
import math
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor, nn

from edgecap.progress import track
from edgecap_runtime import Captioner, read_photo
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.captioner import View
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.scene.held import FITS, closer_look, locate, unit
from edgecap_runtime.scene.resemblance import NEAREST, Thresholds

PORTABLE = {"bottle", "cup", "bowl", "wine glass", "knife", "spoon", "fork", "banana", "apple", "orange", "donut"}
PORTABLE |= {"sandwich", "cake", "cell phone", "remote", "mouse", "keyboard", "laptop", "book", "teddy bear", "vase"}
PORTABLE |= {"clock", "scissors", "toothbrush", "backpack", "handbag", "suitcase", "umbrella", "tie", "frisbee"}
PORTABLE |= {"sports ball", "hair drier", "toaster"}
FURNITURE = {"couch", "bed", "dining table", "refrigerator", "toilet", "oven", "chair"}
THING_PHOTOS = 70
ROOM_PHOTOS = 60
RIDGE = 5.0  # times the mean variance of a feature
GAIN = 5.0  # brings the votes near 1
SHIFTS = ((1, 1), (0, 1), (2, 1), (1, 0), (1, 2))  # a region and its four neighbours, in a padded grid
PERCENTILES = Thresholds(with_words=60, possible=90, sure_with_words=85, sure=99.5, whole_view=93)

Example = tuple[Path, Window | None]


def examples(photos: Path, coco: Path) -> list[Example]:
    with Path(__file__).with_name("held.tsv").open() as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    held: list[Example] = [(photos / image, Window(*map(float, edges))) for image, *edges in rows]
    things: list[Example] = []
    rooms: list[Example] = []
    boxes = json.loads((coco / "boxes.json").read_text())
    for image in json.loads((coco / "train.json").read_text())["images"]:
        found = boxes.get(image["file_name"], [])
        large = [box for label, *box in found if label in PORTABLE and box[2] * box[3] > 0.04]
        people = [box[2] * box[3] for label, *box in found if label == "person"]
        if len(large) == 1 and 0.1 < large[0][2] * large[0][3] < 0.7 and max(people, default=0) <= 0.4:
            across, down, width, height = large[0]
            things.append((coco / image["file_name"], Window.around((across, down), width, height)))
        elif not large and not people and any(label in FURNITURE for label, *_ in found):
            rooms.append((coco / image["file_name"], None))
    return held + things[:THING_PHOTOS] + rooms[:ROOM_PHOTOS]


def coverage(window: Window | None, grid: int) -> Tensor:
    """[grid, grid]: the share of each region that lies in the window."""
    if not window:
        return torch.zeros(grid, grid)
    starts = torch.arange(grid)
    down = (starts + 1).clamp(max=window.bottom * grid) - starts.clamp(min=window.top * grid)
    across = (starts + 1).clamp(max=window.right * grid) - starts.clamp(min=window.left * grid)
    return torch.outer(down.clamp(min=0), across.clamp(min=0))


def fit_probe(features: Tensor, windows: list[Window | None]) -> dict[str, Floats]:
    """Ridge regression gives each region's votes, and a logistic convolution over them gives the map."""
    grid = math.isqrt(features.shape[1])
    truth = torch.stack([coverage(each, grid) for each in windows])[:, None]  # [photos, 1, grid, grid]
    padded = nn.functional.pad(truth[:, 0], (1, 1, 1, 1))
    targets = torch.stack([padded[:, y : y + grid, x : x + grid].flatten() for y, x in SHIFTS], dim=1)
    centre = features.mean(dim=(0, 1))
    inputs = features.flatten(0, 1) - centre
    gram = inputs.T @ inputs
    probe = GAIN * torch.linalg.solve(gram + RIDGE * gram.diag().mean() * torch.eye(len(gram)), inputs.T @ targets)
    votes = (inputs @ probe).view(-1, grid, grid, len(SHIFTS)).permute(0, 3, 1, 2)

    convolution = nn.Conv2d(len(SHIFTS), 1, 3, padding=1, padding_mode="replicate", bias=False)
    coarse = torch.zeros(1, 1, 4, 4, requires_grad=True)
    optimiser = torch.optim.LBFGS([convolution.weight, coarse], max_iter=40, line_search_fn="strong_wolfe")

    def prior() -> Tensor:
        return nn.functional.interpolate(coarse, grid, mode="bilinear", align_corners=True)

    def step() -> Tensor:
        optimiser.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(convolution(votes) + prior(), truth)
        loss = loss + 1e-4 * convolution.weight.square().sum()
        loss.backward()
        return loss

    optimiser.step(step)
    tensors = {"probe": probe, "bias": -centre @ probe, "kernel": convolution.weight[0], "prior": prior()[0, 0]}
    return {name: each.detach().numpy() for name, each in tensors.items()}


def between_cartons(embeddings: Floats) -> Floats:
    """From [cartons, photos, width], each photo's similarity with each other carton, as a recogniser takes it."""
    similarities = np.einsum("apw,bqw->abpq", embeddings, embeddings)
    nearest = np.sort(similarities, axis=3)[..., -NEAREST:].mean(axis=3)
    return nearest[~np.eye(len(embeddings), dtype=bool)]


def fit_thresholds(captioner: Captioner, probe: dict[str, Floats], wearer: Path) -> Floats:
    def embedding_of(view: View) -> Floats:
        return closer_look(locate(view, probe), probe).embedding

    cartons = map(json.loads, (wearer / "own-things.jsonl").read_text().splitlines())
    views = [[captioner.look(read_photo(wearer / path)) for path in carton["teach"]] for carton in cartons]
    of_things = between_cartons(np.array([[embedding_of(view) for view in each] for each in views]))
    of_views = between_cartons(np.array([[unit(view.features.mean(axis=0)) for view in each] for each in views]))
    return np.append(np.percentile(of_things, PERCENTILES[:-1]), np.percentile(of_views, PERCENTILES.whole_view))


def main() -> None:
    photos, data = map(Path, sys.argv[1:3])
    paths, windows = zip(*examples(photos, data / "coco"), strict=True)
    stored = load_file(FITS) if FITS.exists() else {}
    for model in sys.argv[3:]:
        torch.manual_seed(0)
        captioner = Captioner.load(model, threads=1)
        features = np.stack([captioner.look(read_photo(path)).features for path in track(paths, "Encoding")])
        fit = fit_probe(torch.from_numpy(features), list(windows))
        fit["thresholds"] = fit_thresholds(captioner, fit, data / "wearer")
        print(model, Thresholds(*fit["thresholds"].round(3).tolist()))
        prefix = captioner.model.encoder_id
        stored |= {f"{prefix}.{name}": np.ascontiguousarray(each, np.float16) for name, each in fit.items()}
    save_file(stored, FITS)


if __name__ == "__main__":
    main()
