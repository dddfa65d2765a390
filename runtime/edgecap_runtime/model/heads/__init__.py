"""The small graphs that read the encoder's features. TensorRT's encoder includes those that most views need."""
