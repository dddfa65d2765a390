"""The GPU backend: TensorRT engines through pycuda. Neither library is imported until it is needed."""
