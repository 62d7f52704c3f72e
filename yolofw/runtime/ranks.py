"""The processes that torchrun starts, or the single one that runs without it."""

import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from yolofw.errors import YolofwError
from yolofw.runtime.device import choose_device

Value = TypeVar("Value")
_LONGEST_WAIT = timedelta(hours=3)  # one rank may download a data set while the others wait


@dataclass(frozen=True)
class Ranks:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    world: int = 1
    local_rank: int = 0
    local_world: int = 1
    host_group: Any = None  # for Python values, so that agreeing on one never waits for a GPU

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Every rank's `value`, on every rank."""
        if self.world == 1:
            return [value]
        values: list[Any] = [None] * self.world
        dist.all_gather_object(values, value, group=self.host_group)
        return values

    def maximum(self, *numbers: float) -> list[float]:
        """The largest of each number over the ranks; cheap enough for every step."""
        if self.world == 1:
            return list(numbers)
        shared = torch.tensor(numbers, dtype=torch.float64)
        dist.all_reduce(shared, dist.ReduceOp.MAX, group=self.host_group)
        return shared.tolist()

    def from_main(self, produce: Callable[[], Value]) -> Value:
        """Runs `produce` on the main rank and gives every rank its result, or its reported failure."""
        outcome: Any = None
        if self.is_main:
            try:
                outcome = produce()
            except YolofwError as error:
                outcome = error
        if self.world > 1:
            parcel = [outcome]
            dist.broadcast_object_list(parcel, 0, group=self.host_group)
            (outcome,) = parcel
        if isinstance(outcome, YolofwError):
            raise outcome
        return outcome


@contextmanager
def join_ranks(device_setting: str | int = "auto") -> Iterator[Ranks]:
    """Joins torchrun's process group, if this process is in one."""
    world, local_rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("LOCAL_RANK", 0))
    device = choose_device(device_setting, local_rank)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if world == 1:
        yield Ranks(device)
        return
    store, rank, _ = next(dist.rendezvous("env://", timeout=_LONGEST_WAIT))
    store = dist.PrefixStore(_attempt_name(store, rank, world), store)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=world, timeout=_LONGEST_WAIT)
    try:
        host_group = dist.new_group(backend="gloo", timeout=_LONGEST_WAIT)
        local_world = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        yield Ranks(device, rank, world, local_rank, local_world, host_group)
    finally:
        dist.destroy_process_group()


def _attempt_name(store: dist.Store, rank: int, world: int) -> str:
    """A new name that the living ranks agree on.

    torchrun's store outlives a restart, so without one a rank would read a dead rank's address from it.
    Its restart count will not do, since only the node that failed raises it.
    """
    own = uuid.uuid4().hex
    if rank:
        store.set(f"asks/{rank}", own)
        name = store.get(f"answers/{own}").decode()
        store.add(f"agreed/{name}", 1)
        return name
    while store.add(f"agreed/{own}", 0) < world - 1:
        for other in range(1, world):
            store.set(f"answers/{store.get(f'asks/{other}').decode()}", own)
        time.sleep(0.02)
    return own
