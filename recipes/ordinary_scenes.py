"""Write the ordinary scenes that fine-tuning rehearses. Run it again whenever a shipped model changes.

python recipes/ordinary_scenes.py data/coco/train.json data/wearer-photos
"""

import argparse
from pathlib import Path

import torch

from edgecap.data.caption_sets import CaptionSet, spread
from edgecap.data.feature_cache import FeatureCache
from edgecap.models.backend import caption_batch
from edgecap.models.checkpoint import load_checkpoint
from edgecap.progress import in_chunks
from edgecap.training.forgetting import score_scenes
from edgecap.training.ordinary_scenes import OrdinaryScenes, Yardstick
from edgecap.weights import SHIPPED
from edgecap_export.graphs import Int8Features
from edgecap_runtime.camera.photos import find_photos
from edgecap_runtime.system.files import cache_folder

COCO_PHOTOS = 800
HELD_OUT = 200
PHOTOS_A_SET = 50
# Groceries are left out, since benchmarks/fine_tuning.py learns them.
SETS = "egothink office_items imagenet_det_200 imagenet_1_per_class clothing houses doordetect blv_road_nav"
CPU = torch.device("cpu")


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captions", type=Path)
    parser.add_argument("wearer_photos", type=Path)
    parser.add_argument("--cache", type=Path, default=cache_folder() / "features")
    options = parser.parse_args()
    coco = [photo.path.resolve() for photo in spread(CaptionSet(options.captions).photos("train"), COCO_PHOTOS)]
    folders = [options.wearer_photos.resolve() / name for name in SETS.split()]
    held_out = spread(coco, HELD_OUT)
    photos = [path for folder in folders for path in spread(find_photos(folder), PHOTOS_A_SET)]
    photos += [*(path for path in coco if path not in held_out), *held_out]

    models = {name: load_checkpoint(folder) for name, folder in SHIPPED.items()}
    caches = {name: FeatureCache(options.cache, Int8Features(model)) for name, model in models.items()}
    captions: dict[str, list[str]] = {name: [] for name in models}
    for name, cache in caches.items():
        cache.fill(photos)
        for chunk in in_chunks(held_out):
            captions[name] += caption_batch(models[name], cache.load(chunk, CPU))
    for name, model in models.items():
        moments = [torch.var_mean(caches[name].load(chunk, CPU), dim=1) for chunk in in_chunks(photos)]
        variances, means = map(torch.cat, zip(*moments, strict=True))
        # A model's own captions would reward it for not changing, where a better caption should count too.
        references = list(map(list, zip(*(texts for other, texts in captions.items() if other != name), strict=True)))
        scenes = OrdinaryScenes.fit(means, variances, Yardstick(references, name))
        scenes.yardstick.score = round(score_scenes(model, scenes)[0], 4)
        scenes.save(model)
        print(f"{name}: F1 {scenes.yardstick.score}")


if __name__ == "__main__":
    main()
