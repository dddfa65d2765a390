"""From a checkpoint to a bundle: ONNX graphs, calibration, quantisation and the parity check."""
