"""Soft attention over image regions (Xu et al. 2015, equations 4, 5 and 13)."""

import torch
from torch import Tensor, nn


class SoftAttention(nn.Module):
    """e_i = v . tanh(K a_i + Q q);  alpha = softmax(e);  z = sum_i alpha_i a_i"""

    def __init__(self, region_width: int, query_width: int, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(region_width, width)  # K a_i is the same at every word, so callers keep it
        self.query = nn.Linear(query_width, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)

    def forward(
        self, regions: Tensor, keys: Tensor, query: Tensor, is_real: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`regions` and `keys` are [photos, 49, width]. `query` has the same number of rows for each photo."""
        queries = self.query(query).view(len(keys), -1, 1, keys.shape[2])
        e = self.energy((keys[:, None] + queries).tanh_()).squeeze(3)  # [photos, captions of each, 49]
        if is_real is not None:  # [photos, regions]: false for padding
            e = e.masked_fill(~is_real[:, None], -torch.inf)
        alpha = torch.softmax(e, dim=2)
        return (alpha @ regions).flatten(0, 1), alpha.flatten(0, 1)
