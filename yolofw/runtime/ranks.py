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

from yolofw.errors import InputError, YolofwError
from yolofw.runtime.device import choose_device
from yolofw.runtime.machine import usable_cores

Value = TypeVar("Value")
_LONGEST_WAIT = timedelta(hours=3)  # one rank may download a data set while the others wait
_LONGEST_WAIT_IN_A_STEP = timedelta(minutes=10)  # another rank may still be compiling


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

    @property
    def joined(self) -> bool:
        """Whether there is a process group."""
        return self.host_group is not None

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
def join_ranks(device_setting: str | int = "auto", *, training: bool = False) -> Iterator[Ranks]:
    """Picks this process's device, and joins torchrun's process group if there are other processes."""
    alone = int(os.environ.get("WORLD_SIZE", 1)) == 1
    if not alone and device_setting == "auto" and torch.cuda.is_available():
        device_setting = "cuda"  # a rank that fell back to the CPU could not work with the others
    device = choose_device(device_setting, int(os.environ.get("LOCAL_RANK", 0)), training=training)
    if device.type == "cuda":
        if str(device_setting)[-1].isdigit() and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
            raise InputError(
                f"device={device_setting} would put every rank on one card. "
                "Use device=cuda, and pick the cards with CUDA_VISIBLE_DEVICES."
            )
        torch.cuda.set_device(device)
    # PyTorch counts the machine's cores, of which a container may get only a few.
    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > usable_cores():
        torch.set_num_threads(usable_cores())
    if alone:
        yield Ranks(device)
        return
    with process_group(device) as ranks:
        yield ranks


@contextmanager
def process_group(device: torch.device) -> Iterator[Ranks]:
    """Joins the process group that torchrun's variables describe. Windows has no NCCL, so there it is gloo's."""
    if dist.is_initialized():  # left by a failed job of a sweep
        dist.destroy_process_group()
    store, rank, world = next(dist.rendezvous("env://", timeout=_LONGEST_WAIT))
    store = dist.PrefixStore(_attempt_name(store, rank, world), store)
    backend = "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=world, timeout=_LONGEST_WAIT_IN_A_STEP)
    host_group: Any = dist.new_group(backend="gloo", timeout=_LONGEST_WAIT)
    local_rank, local_world = int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    yield Ranks(device, rank, world, local_rank, local_world, host_group)
    # Only after success. Closing waits for the other ranks, which may be waiting for this one in a collective;
    # a rank that fails must exit, so that torchrun stops the rest.
    dist.barrier(host_group)  # gloo's threads abort the process if Python exits while they still hold its tensors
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
