"""Token merging (Bolya et al. 2023): a transformer's later blocks work on fewer tokens, with no training."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

Merging = Literal["none", "light", "heavy"]
# Before which of twelve blocks tokens are merged, and the share of the patches that is left. Early merges cost most.
SCHEDULES: dict[Merging, dict[int, float]] = {
    "none": {},
    "light": {6: 0.715, 9: 0.5},
    "heavy": {3: 0.8, 5: 0.6, 7: 0.45, 9: 0.33},
}
_FAR = 1e4


def run_merging(blocks: nn.Sequential, x: Tensor, schedule: Mapping[int, float]) -> Tensor:
    """[photos, patches, width], in and out. Patches that were merged leave with the same vector."""
    patches = x.shape[1]
    shares = {before * len(blocks) // 12: share for before, share in schedule.items()}
    members = None  # [photos, tokens, patches]: which patches each token stands for
    sizes = x.new_ones(len(x), patches, 1)
    log_sizes = None
    block: Any
    for index, block in enumerate(blocks):
        if index in shares:
            kept = max(round(shares[index] * patches), 1)
            assignment = _cluster(block.merging_norm(x), sizes, kept)
            members = assignment if members is None else assignment @ members
            weights = assignment * sizes.mT
            sizes = weights.sum(dim=2, keepdim=True)
            x = (weights / sizes) @ x
            log_sizes = sizes.log().mT
        x = block(x, log_sizes)
    return x if members is None else members.mT @ x


def _cluster(x: Tensor, sizes: Tensor, kept: int) -> Tensor:
    """One-hot [photos, kept, tokens]. The tokens that are least like any before them stay, and the rest join one.

    The paper's bipartite matching keeps every second token, however alike they are, and doubles the error.
    """
    tokens = x.shape[1]
    unit = nn.functional.normalize(x, dim=2)
    moved = (sizes * sizes.mT / (sizes + sizes.mT)).sqrt()  # joining two large groups moves many patches
    costs = (1 - unit @ unit.mT) * moved  # [photos, tokens, tokens]
    not_before = x.new_full((tokens, tokens), _FAR).triu()
    staying = (costs + not_before).amin(dim=2).topk(kept).indices
    places = torch.arange(tokens, device=x.device)
    is_itself = (staying[:, :, None] == places).to(x.dtype)  # [photos, kept, tokens]
    nearest = (is_itself @ costs - _FAR * is_itself).argmin(dim=1)  # each takes itself, even beside an exact copy
    return (nearest[:, None] == places[:kept, None]).to(x.dtype)
