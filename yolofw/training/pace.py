"""How far along a run is, by steps or by the clock, and when saving is due."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from yolofw.runtime import clock
from yolofw.training.settings import TrainSettings, seconds
from yolofw.training.state import Position

_CLOSING_SECONDS = 2.0  # the report, and leaving Python
_SAVING_SHARE = 0.1


def total_steps(settings: TrainSettings, steps_per_epoch: int) -> int | None:
    """None where only the clock ends the run."""
    return min(filter(None, [settings.steps, (settings.epochs or 0) * steps_per_epoch]), default=None)


class Pace:
    def __init__(self, settings: TrainSettings, position: Position, steps_per_epoch: int, val_images: float) -> None:
        self.position, self.time_limit = position, settings.time_limit
        self.total_steps = total_steps(settings, steps_per_epoch)
        self._save_every = seconds(settings.save_every, "train.save_every")
        self._val_batches = val_images / settings.batch_size
        self._validation_seconds: float | None = None
        self._save_seconds, self._saved_at = 0.0, time.monotonic()
        if position.step and not position.progress:  # its length has been changed
            position.progress = self._by_limits(position.step, position.seconds)
        if not position.step:
            position.seconds = position.first_step_at = clock.elapsed()
        # The time that resuming takes is not charged, so the schedule goes on from where it was.
        self._clock_offset = position.seconds - clock.elapsed()

    @property
    def finished(self) -> bool:
        return self.position.progress >= 1 or self.position.stopped_early

    def progress_at(self, step: int) -> float:
        """Now that `step` steps are done, by whichever limit is nearer."""
        return self._by_limits(step, clock.elapsed() + self._clock_offset)

    def _by_steps(self, step: int) -> float:
        return step / self.total_steps if self.total_steps else 0

    def _by_limits(self, step: int, now: float) -> float:
        position = self.position
        by_steps = self._by_steps(step)
        if not self.time_limit:
            return by_steps
        step_seconds = position.training_seconds / max(step - 1, 1)
        validation = self._validation_seconds or self._val_batches * step_seconds / 2
        reserve = 1.2 * (validation + self._save_seconds + step_seconds) + _CLOSING_SECONDS
        available = max(self.time_limit - reserve - position.first_step_at, 1e-9)
        by_time = (now - position.first_step_at) / available
        return min(max(by_steps, by_time, position.progress), 1)

    def expected_progress(self, step: int) -> float:
        """For this step or one a little ahead, from what all ranks agree on."""
        by_steps = self._by_steps(step)
        return max(by_steps, self.position.progress) if self.time_limit else by_steps

    @property
    def save_overdue(self) -> bool:
        return time.monotonic() - self._saved_at > self._save_every

    @property
    def save_affordable(self) -> bool:
        """False only where epochs are so short that saving after each would take over the run."""
        return self._save_seconds < _SAVING_SHARE * (time.monotonic() - self._saved_at)

    @contextmanager
    def timing_step(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.position.training_seconds += time.monotonic() - started

    @contextmanager
    def timing_validation(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._validation_seconds = time.monotonic() - started

    @contextmanager
    def timing_save(self) -> Iterator[None]:
        started = time.monotonic()
        self.position.seconds = clock.elapsed() + self._clock_offset
        yield
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started
