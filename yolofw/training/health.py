"""Reading the loss terms back now and then, and saying why a run cannot go on."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from yolofw.errors import YolofwError
from yolofw.losses.yolo import TERM_NAMES
from yolofw.runtime.device import is_out_of_memory
from yolofw.runtime.ranks import Ranks
from yolofw.runtime.terminal import log
from yolofw.training.settings import TrainPlan
from yolofw.training.state import Progress

_MOST_SKIPS_IN_A_ROW = 10
_SKIPS_LOGGED = 3


class NonFiniteGuard:
    """Holds each step's outcome on the device until `read`, which is the only wait for a GPU.

    `files_of` gives the image files of a step's batch.
    """

    def __init__(
        self, position: Progress, files_of: Callable[[int], Iterable[str]], ranks: Ranks, scaled: bool
    ) -> None:
        self.position, self.files_of, self.ranks, self.scaled = position, files_of, ranks, scaled
        self.unread: list[Tensor] = []
        self._last_fault = ""

    def read(self) -> None:
        if not self.unread:
            return
        outcomes = torch.stack(self.unread)
        if self.ranks.world > 1:
            torch.distributed.all_reduce(outcomes)
        position, first_step = self.position, self.position.step - len(self.unread)
        self.unread = []
        for step, (*terms, skipped) in enumerate(outcomes.tolist(), first_step):
            if skipped:
                self._note_skip(step, terms)
                continue
            position.skipped_in_a_row = 0
            sums = position.term_sums or [0.0] * len(terms)
            position.term_sums = [before + term for before, term in zip(sums, terms, strict=True)]
            position.summed_steps += 1

    def means(self) -> dict[str, float | None]:
        """The mean of each loss term per image, over this epoch so far."""
        if not self.position.summed_steps:
            return dict.fromkeys((*TERM_NAMES, "loss"))
        means = [total / self.position.summed_steps for total in self.position.term_sums]
        return dict(zip((*TERM_NAMES, "loss"), (*means, sum(means)), strict=True))

    def failure(self) -> YolofwError:
        return YolofwError(
            f"Training has diverged: the last {self.position.skipped_in_a_row} steps were not finite. "
            f"{self._last_fault}\nThe saved checkpoints are from before this. "
            "Try a lower train.lr, a longer train.warmup, or precision=fp32."
        )

    def _note_skip(self, step: int, terms: list[float]) -> None:
        self.position.skipped_steps += 1
        self.position.skipped_in_a_row += 1
        faulty = [name for name, term in zip(TERM_NAMES, terms, strict=True) if not math.isfinite(term)]
        what = f"the loss is not finite in its {', '.join(faulty)} term" if faulty else "the gradient is not finite"
        files = [Path(file).name for file in self.files_of(step)]
        shown = ", ".join(files[:8]) + (f" and {len(files) - 8} more" if len(files) > 8 else "")
        self._last_fault = f"At step {step + 1}, {what}, on the batch of {shown}."
        # In fp16 an overflowing gradient is how the loss scale is found.
        if self.position.skipped_steps <= _SKIPS_LOGGED and (faulty or not self.scaled):
            log.warning("%s The step is skipped.", self._last_fault)
        if self.position.skipped_in_a_row >= _MOST_SKIPS_IN_A_ROW * (1 if faulty or not self.scaled else 3):
            raise self.failure()


@contextmanager
def explaining_memory(settings: TrainPlan, ranks: Ranks) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        parts = settings.parts(ranks.world)
        at_once = math.ceil(settings.batch_size / (ranks.world * parts))
        way_out = (
            f"Try train.batch_size={settings.batch_size} train.accumulate={2 * parts}, which "
            f"learns from the same batch in smaller parts, or train.batch_size={settings.batch_size // 2}."
            if at_once > 1
            else "Try a smaller input_size or model."
        )
        raise YolofwError(f"Out of memory on {ranks.device} with {at_once} images at once. {way_out}") from None
