"""Timing a step before the run, so that what depends on the run's length can be chosen from a measurement."""

from collections.abc import Callable
from functools import partial

import torch

from yolofw.data.batches.loader import Loader, Request
from yolofw.data.batches.render import Batch
from yolofw.runtime.clock import Clock
from yolofw.runtime.terminal import log
from yolofw.training import defaults
from yolofw.training.budget import Estimates
from yolofw.training.learner import Learner
from yolofw.training.prefetcher import Prefetcher
from yolofw.training.replay import ReplayBuffer
from yolofw.training.state import RunState
from yolofw.training.validation import Validator

_MOST_TIMINGS = 3
_TIMING_SHARE = 0.01  # of a time budget
_TIMING_SECONDS = 2.0  # without one


def rehearse(
    learner: Learner, loader: Loader, validator: Validator, state: RunState, clock: Clock
) -> tuple[Estimates, float]:
    """Times a step and a validation, and compiles if that will pay. Returns the times and the run's expected steps.

    Nothing is measured where nothing depends on it, which is a CPU run of a set number of steps.
    """
    settings, ranks, position = learner.settings, learner.ranks, state.position
    images_seen = state.spec.seen + (position.step + 1) * settings.batch_size

    def steps_at(step_seconds: float) -> float:
        (spent,) = ranks.maximum(position.seconds if position.step else clock())
        return defaults.expected_steps(settings, loader.steps_per_epoch, step_seconds, spent)

    measured = settings.time or ranks.device.type == "cuda"
    step_seconds = time_step(learner, loader, images_seen, clock) if measured and not settings.compile else 0.0
    if defaults.should_compile(settings, steps_at(step_seconds) * step_seconds * (1 - position.progress), ranks):
        log.info("Compiling the network and the loss, which can take some minutes. train.compile=false skips this.")
        learner.compile()
        step_seconds = time_step(learner, loader, images_seen, clock)
    validation_seconds = validator.estimate_seconds(learner.result, clock) if measured else 0.0
    return Estimates(step_seconds, validation_seconds), steps_at(step_seconds)


def time_step(learner: Learner, loader: Loader, images_seen: int, clock: Clock) -> float:
    """The seconds of a usual step on the slowest rank, from updates that change nothing.

    The first one is not timed, since it autotunes, captures or compiles. The run itself is then spared that.
    """
    settings, ranks, size = learner.settings, learner.ranks, learner.network.spec.input_size
    batches: Callable[[], list[Batch]]
    if settings.replays > 1:  # the frozen backbone runs as the batches are made, so that is timed too
        batches = partial(ReplayBuffer(loader, learner, lambda step: Request(step, size), 1, steps=2).batches, 0)
    else:
        feed = Prefetcher(loader, ranks, settings.parts(ranks.world), lambda step: Request(step, size))
        batches = feed.batches(0).copy
        feed.discard()

    def seconds() -> float:
        started = clock()
        learner.rehearse(batches(), images_seen)
        if ranks.device.type != "cpu":
            torch.get_device_module(ranks.device).synchronize()
        return ranks.maximum(clock() - started)[0]

    seconds()
    timings = [seconds()]
    enough = _TIMING_SHARE * settings.time_limit if settings.time_limit else _TIMING_SECONDS
    while len(timings) < _MOST_TIMINGS and sum(timings) < enough:
        timings.append(seconds())
    return max(min(timings), 1e-6)
