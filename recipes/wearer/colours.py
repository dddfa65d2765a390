"""Write runtime/edgecap_runtime/scene/colour.safetensors.

    python recipes/wearer/colours.py PHOTOS siglip2-base

PHOTOS holds the photos of benchmarks/colours/train.tsv. A photo has a label only as a whole, so the networks learn
from it by attention pooling (Ilse et al. 2018). They also learn from drawn shapes, in the colours that people named in
xkcd's survey, which Matplotlib lists. Those cover every hue, and show which cells belong to the thing.
"""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from embeddings import embed_texts
from matplotlib.colors import CSS4_COLORS, XKCD_COLORS, hsv_to_rgb, to_rgb
from numpy.typing import NDArray
from safetensors.torch import save_file
from torch import Tensor, nn

from edgecap.progress import track
from edgecap_runtime import Captioner, read_photo
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.scene.colour import GRID, NAMES, NAMING_FEATURES, WEIGHTS, Cells, layout, share_logits

LABELS = Path(__file__).parents[2] / "benchmarks/colours/train.tsv"
SIZE = 4 * GRID
VARIANTS = 10
DRAWINGS = 6000
STEPS = 3000
BATCH = 32
CELLS = 160
LEARNING_RATE = 0.01
DRAWING_WEIGHT = 1.0
MEMBERS = 3
MAIN_SHARE = 0.65  # of a label that has two colours
PROMPTS = ("a photo of {} clothing.", "a {} object.", "a {} shirt.", "the colour {}.")
TEXT_GAIN = 50
DECAY = 3e-4
SYNONYMS = {"navy": "blue", "olive": "green", "maroon": "red", "burgundy": "red"}
SYNONYMS |= dict.fromkeys(("cream", "tan", "sand"), "beige") | dict.fromkeys(("violet", "lilac", "lavender"), "purple")
GREY_LEVELS = {"black": range(0, 48, 4), "grey": range(75, 200, 5), "white": range(222, 256, 3)}

Array = NDArray[np.floating]
random = np.random.default_rng(0)


def swatches() -> list[Array]:
    """For each name, [colours, BGR]. The survey's mixtures, such as "greenish blue", are left out."""
    colours = {name: [(level / 255,) * 3 for level in GREY_LEVELS.get(name, ())] for name in NAMES}
    for phrase, code in XKCD_COLORS.items():
        *modifiers, last = phrase.removeprefix("xkcd:").split()
        if (name := SYNONYMS.get(last, last)) in NAMES and not any(each[:4] in "".join(modifiers) for each in NAMES):
            colours[name].append(to_rgb(code))
    # The survey has few beiges, and the networks would take the rest for white in a warm light.
    colours["beige"] += [hsv_to_rgb((0.1, tint, value)) for tint in (0.18, 0.25, 0.32) for value in (0.7, 0.8, 0.9)]
    for name, own in colours.items():
        own += [to_rgb(CSS4_COLORS[name])] * (1 + len(own) // 15)
    return [255 * np.array(own)[:, ::-1] for own in colours.values()]


def expose(picture: Array | Pixels, warmth: float, error: float) -> Pixels:
    """`warmth` is the log of red's gain over blue's, and `error` the spread of the log of the exposure."""
    gains = np.exp(random.normal(0, error) - warmth * np.array([1, random.uniform(0.3, 0.5), 0]))
    return np.clip(picture * gains, 0, 255).astype(np.uint8)


def vary(photo: Pixels) -> Pixels:
    top, bottom, left, right = random.integers(0, SIZE // 8, 4)
    photo = np.rot90(preprocess(photo, SIZE)[top : SIZE - bottom, left : SIZE - right], random.integers(4)).copy()
    if random.random() < 0.3:  # from further away
        photo = cv2.copyMakeBorder(photo, *random.integers(0, SIZE // 3, 4).tolist(), cv2.BORDER_REPLICATE)
    warmth = random.uniform(0.1, 0.32) if random.random() < 0.4 else random.normal(0, 0.06)
    return expose(cv2.resize(photo, (SIZE, SIZE)), warmth, 0.13)


def draw(palette: list[Array], photos: list[Pixels]) -> tuple[Pixels, Array, NDArray[np.bool_]]:
    """A box or an ellipse, perhaps striped or filling the view; each name's share of it; and the cells it covers."""
    names = random.integers(len(NAMES), size=3)
    main, second, other = (random.choice(palette[name]) for name in names)
    floor = cv2.resize(photos[random.integers(len(photos))][: SIZE // 2], (SIZE, SIZE))
    background = [np.full(3, random.uniform(60, 255)), other, floor][random.integers(3)]
    if np.abs(background.reshape(-1, 3).mean(axis=0) - main).max() < 25:
        background = (main + 128) % 256

    y, x = (np.indices((SIZE, SIZE)) + 0.5) / SIZE * 2 - 1
    size = 0.1 ** random.random() if random.random() < 0.8 else 9
    (width, height) = size * random.lognormal(0, 0.2, 2)
    (across, down) = random.normal(0, 0.15, 2) * min(size, 0.5)
    power = random.choice([2, 20])
    shape = np.abs((x - across) / width) ** power + np.abs((y - down) / height) ** power < 1
    is_striped = size > 0.3 and random.random() < 0.3 and np.abs(main - second).max() > 80
    phases = (x, y)[random.integers(2)] / random.uniform(0.12, 0.7) + random.random()
    stripes = is_striped & (phases % 1 < random.uniform(0.3, 0.5))

    picture = np.where(shape[..., None], np.where(stripes[..., None], second, main), background)
    if random.random() < 0.6:  # folds and a weave
        picture *= cv2.resize(random.normal(0.97, 0.06, (5, 5)), (SIZE, SIZE))[..., None]
        picture += random.normal(0, random.uniform(0, 8), (SIZE, SIZE, 1))
    striped = stripes[shape].mean()
    shares = np.bincount(names[:2], [1 - striped, striped], len(NAMES))
    return expose(picture, random.normal(0, 0.02), 0.045), shares, shape[2::4, 2::4].ravel()


def features_of(pictures: list[Pixels]) -> Tensor:
    return torch.stack([torch.from_numpy(Cells(each).features()).half() for each in pictures])


def network(inputs: int, width: int, outputs: int) -> nn.Module:
    layers = nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)
    return nn.Sequential(*layers)


class Networks(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.weigh = network(features, 24, 1)
        self.name = network(NAMING_FEATURES, 32, len(NAMES))

    def forward(self, features: Tensor, chances: Tensor) -> tuple[Tensor, Tensor]:
        """The cells' weights, [pictures, cells], and the names' shares. `chances` are those of drawing each cell."""
        weights = (self.weigh(features.float())[..., 0] - chances.log()).softmax(dim=1)
        names = self.name(features[..., :NAMING_FEATURES].float()).transpose(1, 2).softmax(dim=1)
        return weights, (names * weights[:, None]).sum(dim=2)


def train_ensemble(photos: list[Pixels], labels: Tensor) -> list[Networks]:
    varied = torch.stack(
        [features_of([each] * 2 + [vary(each) for _ in range(VARIANTS - 2)]) for each in track(photos, "Varying")]
    )
    palette = swatches()
    pictures, true_shares, shapes = zip(
        *(draw(palette, photos) for _ in track(range(DRAWINGS), "Drawing")), strict=True
    )
    drawn = features_of(pictures)
    drawn_shares = torch.tensor(np.array(true_shares))
    masks = torch.tensor(np.array(shapes))
    return [train(varied, labels, drawn, drawn_shares, masks) for _ in range(MEMBERS)]


def train(varied: Tensor, labels: Tensor, drawn: Tensor, drawn_shares: Tensor, masks: Tensor) -> Networks:
    networks = Networks(drawn.shape[2])
    optimiser = torch.optim.AdamW(networks.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, STEPS, pct_start=0.1)
    chances = 1 / (torch.from_numpy(layout()[0]) + 0.05)  # a sample of cells must not miss a small thing
    for _ in track(range(STEPS), "Training"):
        cells = torch.multinomial(chances, CELLS, replacement=True)
        photo, variant, drawing = (torch.randint(count, (BATCH, 1)) for count in (len(varied), VARIANTS, DRAWINGS))
        _, shares = networks(varied[photo, variant, cells], chances[cells])
        # Sharpened, since a label asks only that its colour has the largest share.
        loss = nn.functional.cross_entropy(1.5 * (shares + 1e-3).log(), labels[photo[:, 0]])
        weights, shares = networks(drawn[drawing, cells], chances[cells])
        named = (drawn_shares[drawing[:, 0]] * (shares + 1e-3).log()).sum(dim=1)
        found = ((weights * masks[drawing, cells]).sum(dim=1) + 0.01).log()
        optimiser.zero_grad()
        (loss - DRAWING_WEIGHT * (named + found).mean()).backward()
        optimiser.step()
        schedule.step()
    return networks.requires_grad_(False)


def fit_vectors(pixel_logits: Tensor, embeddings: Tensor, labels: Tensor) -> Tensor:
    """SigLIP 2's vectors of the names, moved to put right what the pixels get wrong."""
    prompts = embed_texts([prompt.format(name) for name in NAMES for prompt in PROMPTS])
    vectors = TEXT_GAIN * prompts.reshape(len(NAMES), len(PROMPTS), -1).mean(dim=1)
    change = torch.zeros_like(vectors, requires_grad=True)
    optimiser = torch.optim.LBFGS([change], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = pixel_logits + embeddings @ (vectors + change).T
        total = nn.functional.cross_entropy(logits, labels) + DECAY * change.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return vectors + change.detach()


def main(folder: Path, model: str) -> None:
    torch.manual_seed(0)
    rows = list(csv.DictReader(LABELS.read_text().splitlines(), delimiter="\t"))
    labels = torch.zeros(len(rows), len(NAMES))
    for label, row in zip(labels, rows, strict=True):
        names = row["colours"].split()
        label[NAMES.index(names[0])] += MAIN_SHARE
        label[NAMES.index(names[-1])] += 1 - MAIN_SHARE
    with Captioner.load(model) as captioner:
        photos = [preprocess(read_photo(folder / row["image"]), captioner.model.preprocessing.size) for row in rows]
        embeddings = np.array([captioner.look(each).detections.embedding for each in track(photos, "Embedding")])
    ensemble = train_ensemble(photos, labels)
    features = features_of(photos)
    shares = torch.stack([member(features, torch.ones(1))[1] for member in ensemble]).mean(dim=0)
    vectors = fit_vectors(torch.from_numpy(share_logits(shares.numpy())), torch.from_numpy(embeddings), labels)
    stacked, _ = torch.func.stack_module_state(ensemble)
    save_file({key: each.half() for key, each in {**stacked, "vectors": vectors}.items()}, WEIGHTS)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
