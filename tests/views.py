"""Views whose evidence is written by hand, over the real table of names."""

import numpy as np
from msgspec.structs import replace

from edgecap.names import standard_lexicon
from edgecap_runtime.camera.frame_filter import Quality
from edgecap_runtime.model.captioner import Sentence, View
from edgecap_runtime.model.heads.presence import Coverage, Detections
from edgecap_runtime.model.lexicon import PERSON, Lexicon, Thing

MODIFIERS = ["red", "green", "white", "black", "large", "wooden", "holding", "wearing"]
LEXICON = Lexicon(
    [replace(thing, located=name in (PERSON, "a dog")) for name, thing in standard_lexicon().things.items()]
    + [Thing(word, (word,), vague=True, modifier=True) for word in MODIFIERS]
)


def on_columns(*columns):
    probabilities = np.zeros((7, 7), np.float32)
    probabilities[2:5, list(columns)] = 0.9
    return probabilities.ravel()


def detections(present, subject=None, lexicon=LEXICON):
    """Both map names to probabilities, which broader names inherit. All that is located is on the left."""
    probabilities, shares = dict.fromkeys(lexicon.things, 0.01), dict.fromkeys(lexicon.things if subject else (), 0.0)
    for name, probability in present.items():
        for each in lexicon.lineage(name):
            probabilities[each] = max(probabilities[each], probability)
    for name, share in (subject or {}).items():
        for each in lexicon.lineage(name):
            shares[each] += share
    by_column, by_share = (np.array(list(each.values()), np.float32) for each in (probabilities, shares))
    maps = np.tile(on_columns(0, 1)[:, None], len(by_column))
    return Detections(lexicon, by_column, maps, np.ones(1), by_share, Coverage.OPEN if subject else Coverage.CLOSED)


def view(text, confidence, evidence, sharpness=1.0, flaw=None):
    black = np.zeros((28, 28, 3), np.uint8)
    sentence = Sentence(text.split(), confidence, None)
    features = np.zeros((49, 1), np.float32)
    seen = View(Quality(flaw, sharpness), evidence, features, lambda: sentence, black, black, look=lambda crop: seen)
    return seen
