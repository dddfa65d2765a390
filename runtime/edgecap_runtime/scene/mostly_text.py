"""Whether a view is mostly text, judged without the OCR models."""

import cv2
import numpy as np

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.heads.presence import Detections

# None is narrower than another, so their probabilities add up.
PRINTED = (
    *("text", "paper", "a newspaper", "a magazine", "a calendar", "a business card", "a label", "a sign", "a poster"),
    *("a noticeboard", "a whiteboard", "a blackboard"),
    *("a computer screen", "a phone screen", "an e-reader", "a departure board"),
)
BOOK = "a book"  # a closed one is no text, but the smaller models call any page a notebook
_SUBJECT_FROM = 0.4
# Of the middle of the view.
_SIDE = 160
_CELLS = 10
_CORNER_FROM = 0.012  # letters have corners, which rules and borders lack
# Shares of the cells.
_INKED = 0.25
_INKED_BOOK = 0.45
_PAPER_LEVELS = 48  # a range of grey levels
_PAPER_SHARE = 0.45  # of the pixels, which lie within that range


def is_mostly_text(detections: Detections, pixels: Pixels) -> bool:
    """`pixels` is the encoder's square. The model knows a thing that is printed on, and they show if it is so here."""
    printed = sum(detections.share(name) for name in PRINTED)
    book = detections.share(BOOK)
    if printed + book < _SUBJECT_FROM:
        return False
    margin = len(pixels) // 7
    grey = cv2.resize(cv2.cvtColor(pixels[margin:-margin, margin:-margin], cv2.COLOR_BGR2GRAY), (_SIDE, _SIDE))
    corners = cv2.resize(np.abs(cv2.cornerMinEigenVal(grey, 5)) ** 0.5, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    paper = np.convolve(np.bincount(grey.ravel()), np.ones(_PAPER_LEVELS)).max() / grey.size
    least = _INKED if printed >= _SUBJECT_FROM else _INKED_BOOK
    return bool((corners > _CORNER_FROM).mean() >= least and paper > _PAPER_SHARE)
