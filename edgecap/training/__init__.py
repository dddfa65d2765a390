"""From photos and captions to a checkpoint."""

import os

# oneDNN compiles a bfloat16 kernel for each shape of matrix, and both it and PyTorch would keep 1,024 of them. Every
# batch of captions has new shapes, so memory would grow by a gigabyte over the first few hundred photos.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16")
os.environ.setdefault("LRU_CACHE_CAPACITY", "16")
