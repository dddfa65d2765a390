"""The processes that train together under torchrun. A lone process is a group of one."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from edgecap.models.backend import best_device

T = TypeVar("T")
_PATIENCE = timedelta(hours=12)  # one machine may still be caching features while another waits


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1
    rank_on_machine: int = 0
    size_on_machine: int = 1
    nccl: Any = None  # for gradients, where each process has a GPU of its own. Gloo carries all else

    @property
    def is_leader(self) -> bool:
        """Only the leader reads and writes the run's folder, so machines need no shared disk."""
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def share_on_machine(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank_on_machine :: self.size_on_machine]

    def from_leader(self, compute: Callable[[], T]) -> T:
        box: list[Any] = [compute() if self.is_leader else None]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def gather(self, items: list[T]) -> list[T]:
        """Every member's items, in the order of their ranks."""
        parts: list[list[T]] = [items] * self.size
        if self.size > 1:
            distributed.all_gather_object(parts, items)
        return [item for part in parts for item in part]

    def all_reduce(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the group, in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat, group=self.nccl)
            for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view(tensor.shape))

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()


@contextmanager
def join_process_group() -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(best_device())
        return
    on_machine = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if gpus:
        torch.cuda.set_device(on_machine[0] % gpus)
    distributed.init_process_group("gloo", timeout=_PATIENCE)
    try:
        group = ProcessGroup(best_device(), distributed.get_rank(), distributed.get_world_size(), *on_machine)
        if all(group.gather([group.size_on_machine <= gpus])):  # NCCL refuses two processes on one GPU
            group = replace(group, nccl=distributed.new_group(backend="nccl", timeout=_PATIENCE))
        yield group
    finally:
        distributed.destroy_process_group()
