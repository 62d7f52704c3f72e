"""The training loop. It counts steps; an epoch is only when it validates and logs."""

import math
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path

from yolofw.data.batches.loader import Request
from yolofw.errors import StopTraining, YolofwError
from yolofw.models.shapes import size_step
from yolofw.runtime.device import seed_generators
from yolofw.runtime.interrupts import StoppedError, deferred_signals
from yolofw.runtime.randomness import Stream, generator
from yolofw.runtime.terminal import command_line, log, progress_bar
from yolofw.training import schedule
from yolofw.training.budget import Budget
from yolofw.training.health import NonFiniteGuard, explaining_memory
from yolofw.training.loggers.base import Logger, RunStart
from yolofw.training.prefetcher import Prefetcher
from yolofw.training.replay import ReplayBuffer
from yolofw.training.setup import Setup
from yolofw.training.state import STATE_FILE, Row
from yolofw.training.validation import Validated
from yolofw.training.writer import RunWriter

_STEPS_BETWEEN_READS = {"cuda": 20, "mps": 20}


class Trainer:
    """Carries out a run's plan in `folder`. Only the main rank writes there and calls `logger`."""

    def __init__(self, setup: Setup, folder: Path, logger: Logger) -> None:
        self.plan, self.state, self.folder, self.logger = setup.plan, setup.state, folder, logger
        self.learner, self.loader, self.validator = setup.learner, setup.loader, setup.validator
        self.settings, self.ranks, self.position = self.plan.train, self.learner.ranks, self.state.position
        self.budget = Budget(self.settings, self.position, self.loader.steps_per_epoch, setup.estimates, setup.clock)
        if setup.length_changed and self.position.step:
            self.budget.restate_progress()
        self.feed: Prefetcher | ReplayBuffer
        if kept := self.settings.replay_steps:
            self.feed = ReplayBuffer(self.loader, self.learner, self._request, kept, setup.steps)
        else:
            self.feed = Prefetcher(self.loader, self.ranks, self.settings.parts(self.ranks.world), self._request)
        self.guard = NonFiniteGuard(self.position, self._files_of, self.ranks, self.learner.scaler.is_enabled())
        self.writer = RunWriter(folder, self.state, self.learner)
        self.best: Validated | None = None  # if it was reached in this process

    def run(self) -> None:
        self._write(self._begin)
        with closing(self.loader), explaining_memory(self.settings, self.ranks):
            if isinstance(self.feed, ReplayBuffer) and not self.budget.finished:
                with self.budget.uncharged() if self.position.step else nullcontext():
                    self.feed.fill(self.position.step)
            self._train()

    def _train(self) -> None:
        with deferred_signals() as signals, progress_bar("Training") as show:
            while not self.budget.finished:
                with self.budget.timing_step():
                    self._step()
                    # Clocks and signals differ between ranks, so each acts on what the most pressed one sees.
                    seen = (
                        self.budget.progress_at(self.position.step),
                        self.budget.save_overdue,
                        max(signals, default=0),
                    )
                    self.position.progress, overdue, signal = self.ranks.maximum(*seen)
                    epoch_ended = self.position.step % self.loader.steps_per_epoch == 0 or self.budget.finished
                    must_save = bool(overdue or signal)
                    interval = _STEPS_BETWEEN_READS.get(self.ranks.device.type, 1)
                    if epoch_ended or must_save or len(self.guard.unread) >= interval:
                        self._read_back(show)
                if not self.guard.unread:
                    self.budget.note_device_idle()
                if epoch_ended:
                    self._end_epoch()
                    must_save |= self.budget.finished or self.budget.saving.affordable
                if must_save:
                    self._save()
                if signal and not self.budget.finished:
                    raise StoppedError(f"Stopped after step {self.position.step}. {self._how_to_resume}", int(signal))

    @property
    def epoch(self) -> int:
        return math.ceil(self.position.step / self.loader.steps_per_epoch)

    def _begin(self) -> None:
        self.writer.begin(self.loader.cache.annotations.files, self.validator.images.annotations.files)
        if not self.budget.finished:
            self.writer.withdraw_result()
        self.logger.start(RunStart(self.folder, self.plan, tuple(self.position.history)))

    def _step(self) -> None:
        step = self.position.step
        # Dropout draws from the global generator; seeding it here leaves no random state to save.
        seed = generator(self.plan.seed, Stream.DROPOUT, step, self.ranks.rank).integers(2**62)
        seed_generators(self.ranks.device, int(seed))
        rate = self.settings.lr * schedule.rate_factor(self.settings, self.budget.expected_progress(step + 1), step + 1)
        images_seen = self.state.spec.seen + (step + 1) * self.settings.batch_size
        self.guard.unread.append(self.learner.update(self.feed.batches(step), step, rate, images_seen))
        self.position.step += 1

    def _request(self, step: int) -> Request:
        spec, progress = self.state.spec, self.budget.expected_progress(step)
        size = spec.input_size
        if self.settings.multi_scale and (multiple := size_step(spec)):
            size = schedule.random_size(self.settings, size, multiple, self.loader.seed, step, progress)
        return Request(step, size, mixing=progress < 1 - self.loader.settings.plain_ending)

    def _files_of(self, step: int) -> list[str]:
        return list(self.loader.cache.annotations.files[self.feed.images_of(step)])

    def _read_back(self, show: Callable[[float, str], None]) -> None:
        self.guard.read()
        show(self.position.progress, f"epoch {self.epoch}, loss {self.guard.means()['loss'] or 0:.2f}")

    def _end_epoch(self) -> None:
        position = self.position
        if self.budget.finished and position.skipped_in_a_row >= min(position.step, 2):
            raise self.guard.failure()
        row: Row = {
            "epoch": self.epoch,
            "step": position.step,
            **self.guard.means(),
            "lr": self.learner.rate,
            "map": None,
            "map50": None,
            "val_loss": None,
        }
        position.term_sums, position.summed_steps = [], 0
        if self.budget.finished or self._validation_due():
            validated = self._validate()
            metrics = validated.metrics
            row |= {"map": metrics.map, "map50": metrics.map50, "val_loss": validated.loss}
            log.info(
                "Epoch %d: loss %.2f, validation loss %.2f, mAP %.3f, AP50 %.3f%s",
                *(
                    self.epoch,
                    row["loss"] or 0,
                    math.nan if validated.loss is None else validated.loss,
                    metrics.map,
                    metrics.map50,
                ),
                " (best)" if position.best_epoch == self.epoch and metrics.map else "",
            )
        position.history.append(row)
        (stopped,) = self.ranks.maximum(self._log(row))
        if stopped and not self.budget.finished:
            log.info("Stopping after epoch %d, as a logger asks.", self.epoch)
            position.stopped_early = True
            if row["map"] is None:
                self._validate()

    def _log(self, row: Row) -> bool:
        """Gives the loggers an epoch's row, and returns whether one of them asks to stop."""
        try:
            self._write(lambda: self.logger.epoch(row))
        except StopTraining:
            return True
        return False

    def _validation_due(self) -> bool:
        every = self.settings.val_every
        due = self.epoch % every == 0 if every else self.budget.validating.affordable
        (put_off,) = self.ranks.maximum(not due or self.budget.closing_soon or self._in_doubt)
        return not put_off

    def _validate(self) -> Validated:
        position, patience = self.position, self.settings.patience
        with self.budget.validating.timed():
            self.learner.share_statistics()
            validated = self.validator(self.learner.result)
            score = validated.metrics.map
            position.score_threshold = validated.threshold
            # Until anything is found, the newest model is the best one.
            if score > position.best_score or position.best_score == 0:
                position.best_score, position.best_epoch, self.best = score, self.epoch, validated
                self._write(lambda: self.writer.save_model("best"))
        if patience and self.epoch - position.best_epoch >= patience and not self.budget.finished:
            log.info("Stopping early: no better score in the %d epochs since epoch %d.", patience, position.best_epoch)
            position.stopped_early = True
        return validated

    def _save(self) -> None:
        if not self._in_doubt or self.budget.finished:
            with self.budget.timing_save():
                self._write(self.writer.save_state)

    @property
    def _in_doubt(self) -> bool:
        """Whether the last step was not finite. Such weights must not replace good ones."""
        return self.position.skipped_in_a_row > 0

    def _write(self, action: Callable[[], None]) -> None:
        try:
            if self.ranks.is_main:
                action()
        except OSError as error:
            saved = (self.folder / STATE_FILE).exists()
            way_out = (
                f"The last saved state is whole. {self._how_to_resume}" if saved else "Make room, and start again."
            )
            raise YolofwError(f"Cannot write to {self.folder}: {error.strerror or error}. {way_out}") from None

    @property
    def _how_to_resume(self) -> str:
        return f"To carry on:\n  yolofw train {command_line(f'resume={self.folder}')}"
