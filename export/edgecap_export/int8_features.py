"""The INT8 encoder as the trainer's source of features: quick, and the very features that a bundle gives."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from edgecap.models.captioner import CaptionModel
from edgecap_export.calibration import FEATURES
from edgecap_export.encoder_graph import PIXELS, add_features, int8_calibration
from edgecap_export.graph import Graph, scalar
from edgecap_export.layers import Int8Layers, uint8_grid
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends.onnxruntime import open_session


class Int8Features:
    """Uses one thread a call, since photos side by side are quicker than threads that share one photo."""

    def __init__(self, model: CaptionModel) -> None:
        self.scale, self.zero_point = uint8_grid(*model.calibration.ranges[FEATURES])
        self.image_size = model.config.image_size
        self.shape = (model.config.region_count, model.config.feature_width)
        graph = Graph("features")
        features = add_features(model, Int8Layers(graph, int8_calibration(model)))
        levels = graph.op("QuantizeLinear", features, scalar(self.scale), scalar(self.zero_point, np.uint8))
        serialised = graph.finish({"features": (levels, np.uint8, self.shape)})
        self.fingerprint = hashlib.sha256(serialised).hexdigest()[:16]
        self._session = open_session(serialised, threads=1)

    def __call__(self, pixels: Pixels) -> NDArray[np.uint8]:
        return self._session.run(None, {PIXELS: pixels[np.newaxis]})[0]
