"""What measures every program in the same way."""

import json
import os
import runpy
import sys
import time
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path

from benchmarks.peers.job import DETECTIONS_FILE, RESULT_FILE, Job

NEVER = 1_000_000  # epochs between validations, or between checkpoints


class Stopwatch:
    """What comes before the first tick is the warm-up. Once it has timed enough, it ends the process."""

    def __init__(self, job: Job) -> None:
        self.seconds, self.ticks = job.seconds, []

    def tick(self) -> None:
        self.ticks.append(time.perf_counter())
        if self.ticks[-1] - self.ticks[0] > self.seconds:
            Path(RESULT_FILE).write_text(json.dumps([end - start for start, end in pairwise(self.ticks)]))
            os._exit(0)  # an exception would set off the program's closing validation


def time_training(job: Job) -> None:
    """From the end of one backward pass to the end of the next lies a whole step, loading included."""
    import torch

    watch, backward = Stopwatch(job), torch.Tensor.backward

    def backward_and_tick(*arguments: object, **options: object) -> None:
        backward(*arguments, **options)
        watch.tick()

    torch.Tensor.backward = backward_and_tick


def time_batches(job: Job, epoch: Callable[[], Iterable]) -> None:
    """Goes through one epoch, which warms any cache, and then times its batches."""
    for _ in epoch():
        pass
    watch = Stopwatch(job)
    while True:
        for _ in epoch():
            watch.tick()


def write_detections(job: Job, detect: Callable[[str], list[list[float]]]) -> None:
    """`detect` gives an image file's rows of four corners, a score and a label."""
    files = Path(job.data, "val.txt").read_text(encoding="utf-8").splitlines()
    Path(DETECTIONS_FILE).write_text(json.dumps(list(map(detect, files))))


def hold_threads(job: Job) -> None:
    """Left to themselves, some peers keep one core idle: half of a two-core machine."""
    import torch

    torch.set_num_threads(job.threads)
    torch.set_num_threads = lambda _: None


def run_module(module: str, *arguments: object) -> None:
    """As `python -m MODULE ARGUMENTS`, in this process."""
    sys.argv = [module, *map(str, arguments)]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def flags(**options: object) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
