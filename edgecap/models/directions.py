"""Principal components."""

import torch
from torch import Tensor, nn


def main_directions(rows: Tensor, count: int) -> Tensor:
    """[width, count], the one of most variance first. Columns past the width are zero."""
    centred = (rows - rows.mean(dim=0)).double()
    directions = torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :count].float()
    return nn.functional.pad(directions, (0, count - directions.shape[1]))


def reduced(rows: Tensor, count: int) -> Tensor:
    """The rows along their main directions, scaled to a standard deviation of 1."""
    along = (rows - rows.mean(dim=0)) @ main_directions(rows, count)
    return along / along.std().clamp(min=1e-6)
