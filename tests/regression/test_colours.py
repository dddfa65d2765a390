"""Colours with the shipped models, whose embeddings have a say."""

import pytest

from benchmarks.colour_naming import labelled, measure
from edgecap.weights import SHIPPED
from edgecap_runtime import Captioner
from edgecap_runtime.scene.colour import colour_of
from tests.swatches import SWATCHES, box, flat


@pytest.mark.parametrize("model", SHIPPED)
def test_plain_colours_are_named(model, exported):
    with Captioner.load(exported(model)[0]) as captioner:
        for name in ("red", "orange", "green", "dark blue", "pink", "brown", "black"):
            colour = SWATCHES[name]
            for picture in (flat(colour), box(colour, SWATCHES["grey"], 0.5), box(colour, SWATCHES["yellow"], 0.15)):
                assert colour_of(picture, captioner.look(picture)).names == (name,)


@pytest.mark.slow
def test_the_default_model_names_the_colour_of_clothes(real_data, exported):
    photos = labelled(real_data / "wearer/test.jsonl")
    assert len(photos) >= 100
    figures = measure(exported("siglip2-base")[0], photos)
    assert figures["both"]["Strict %"] >= 80
    assert figures["both"]["Sure %"] >= 55
    assert figures["both"]["Wrong, % of sure, lenient"] <= 6
    assert figures["pixels"]["Lenient %"] >= 80
