"""Token merging (Bolya et al. 2023): a transformer's later blocks work on fewer tokens, with no training."""

from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor, nn

Merging = Literal["none", "light", "heavy"]
# Before which of twelve blocks tokens are merged, and the share of the patches that is left. Early merges cost most.
SCHEDULES: dict[Merging, dict[int, float]] = {
    "none": {},
    "light": {6: 0.8, 8: 0.62, 10: 0.48},
    "heavy": {3: 0.8, 5: 0.6, 7: 0.45, 9: 0.33},
}


def run_merging(blocks: nn.Sequential, x: Tensor, schedule: Mapping[int, float]) -> Tensor:
    """[photos, patches, width], in and out. Patches that were merged leave with the same vector."""
    patches = x.shape[1]
    shares = {before * len(blocks) // 12: share for before, share in schedule.items()}
    members = None  # [photos, tokens, patches]: which patches each token stands for
    log_sizes = None
    for index, block in enumerate(blocks):
        if index in shares:
            kept = max(round(shares[index] * patches), (x.shape[1] + 1) // 2)
            assignment = _bipartite_matching(block.get_submodule("norm")(x), kept)
            weights = assignment if members is None else assignment * members.sum(dim=2)[:, None]
            members = assignment if members is None else assignment @ members
            sizes = weights.sum(dim=2, keepdim=True)
            x = (weights / sizes) @ x
            log_sizes = sizes.log().mT
        x = block(x, log_sizes)
    return x if members is None else members.mT @ x


def _bipartite_matching(x: Tensor, kept: int) -> Tensor:
    """One-hot [photos, kept, tokens]. The even tokens stay, and the odd ones that are most like one join it."""
    unit = nn.functional.normalize(x, dim=2)
    similarity, nearest = (unit[:, 1::2] @ unit[:, ::2].mT).max(dim=2)
    tokens = x.shape[1]
    odd = nearest.shape[1]
    even = torch.arange(tokens - odd, device=x.device).expand(len(x), -1)
    place = even.shape[1] + similarity.argsort(dim=1).argsort(dim=1)  # if it stays: the least alike come first
    interleaved = nearest.new_tensor([index // 2 + index % 2 * (tokens - odd) for index in range(tokens)])
    targets = torch.cat([even, torch.where(place < kept, place, nearest)], dim=1).index_select(1, interleaved)
    return (targets[:, None] == torch.arange(kept, device=x.device)[:, None]).to(x.dtype)
