"""The contrastive loss that word vectors and sentence bags share."""

import torch
from torch import Tensor, nn

_TEMPERATURE = 0.1


def in_both_directions(one: Tensor, other: Tensor) -> Tensor:
    """Summed over the rows: each should be nearer, by cosine, to its own row of the other side than to the rest."""
    logits = (nn.functional.normalize(one, dim=1) @ nn.functional.normalize(other, dim=1).T).float() / _TEMPERATURE
    own = torch.arange(len(one), device=one.device)
    return torch.stack([nn.functional.cross_entropy(each, own, reduction="sum") for each in (logits, logits.T)]).mean()
