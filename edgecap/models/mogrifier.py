"""The Mogrifier LSTM (Melis, Kocisky and Blunsom 2020)."""

import torch
from torch import Tensor, nn


class LowRank(nn.Module):
    """A matrix stored as the product of two thin ones. It starts at zero, where its round changes nothing."""

    def __init__(self, in_width: int, out_width: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(in_width, rank, bias=False)
        self.up = nn.Linear(rank, out_width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.up(self.down(x))


class MogrifierLSTMCell(nn.Module):
    """An LSTM whose input and state gate each other before the step. With no rounds it is a plain LSTM."""

    def __init__(self, input_width: int, width: int, rounds: int, rank: int) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(
            LowRank(width, input_width, rank) if number % 2 else LowRank(input_width, width, rank)
            for number in range(1, rounds + 1)
        )
        self.gates = nn.Linear(input_width + width, 4 * width)

    def mogrify(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        for number, matrix in enumerate(self.rounds, start=1):
            if number % 2:
                x = 2 * torch.sigmoid(matrix(h)) * x  # equation 1, with Q
            else:
                h = 2 * torch.sigmoid(matrix(x)) * h  # equation 2, with R
        return x, h

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        i, f, o, g = self.gates(torch.cat(self.mogrify(x, h), dim=1)).chunk(4, dim=1)  # each [captions, width]
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(c), c
