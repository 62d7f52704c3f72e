"""What changes over a run. `progress` goes from 0 to 1, by steps or by the clock."""

import math

import numpy as np

from yolofw.models.shapes import scaled_size
from yolofw.structures import Size
from yolofw.training.settings import StepSchedule, TrainSettings

_FINAL_RATE = 0.01
_FEWEST_WARMUP_STEPS = 15
_BURN_IN_POWER = 4
_STEPS_PER_SIZE = 10
_SIZE_RANGE = (320 / 416, 608 / 416)
_LAST_UPDATES_AT_FULL_SIZE = 200


def rate_factor(settings: TrainSettings, progress: float, update: int) -> float:
    """The learning rate as a multiple of `settings.lr`, for the update, counted from 1, that ends at `progress`."""
    if settings.schedule:
        return _stepped(settings.schedule, progress)
    # A time budget may hold far fewer steps than the rate was chosen for.
    limit = update / _FEWEST_WARMUP_STEPS if settings.time and settings.warmup else 1
    return min(_cosine(settings, progress), limit)


def _cosine(settings: TrainSettings, progress: float) -> float:
    if progress < settings.warmup:
        return progress / settings.warmup
    decayed = (progress - settings.warmup) / max(1 - settings.warmup, 1e-9)
    return _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * min(decayed, 1))) / 2


def _stepped(schedule: StepSchedule, progress: float) -> float:
    """A run of another length than the published one has the same shape."""
    update = round(progress * schedule.updates)
    if update < schedule.burn_in:
        return (update / schedule.burn_in) ** _BURN_IN_POWER
    return math.prod(
        scale for start, scale in zip(schedule.milestones, schedule.scales, strict=True) if start <= update
    )


def largest_size(input_size: Size, multiple: int) -> Size:
    return scaled_size(input_size, multiple, _SIZE_RANGE[1])


def random_size(
    settings: TrainSettings, input_size: Size, multiple: int, seed: int, step: int, progress: float
) -> Size:
    """Darknet's multi-scale rule, 320 to 608 for an input of 416, in proportion for any other."""
    if settings.schedule and (1 - progress) * settings.schedule.updates < _LAST_UPDATES_AT_FULL_SIZE:
        return largest_size(input_size, multiple)
    cells = max(input_size) / multiple
    fewest, most = (max(round(cells * factor), 2) for factor in _SIZE_RANGE)
    chosen = np.random.default_rng([seed, 4, step // _STEPS_PER_SIZE]).integers(fewest, most + 1)
    return scaled_size(input_size, multiple, int(chosen) / cells)
