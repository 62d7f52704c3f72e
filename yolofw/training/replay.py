"""Training on each augmented image several times, so that a frozen backbone runs on it only once."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from msgspec.structs import replace
from torch.nn.utils.rnn import pad_sequence

from yolofw.arguments import refuse_idle
from yolofw.data.batches.loader import Loader, Request
from yolofw.data.batches.render import Batch, render
from yolofw.errors import InputError
from yolofw.models.shapes import infer_shapes
from yolofw.models.specs import ModelSpec, Transformer
from yolofw.runtime.device import autocast
from yolofw.runtime.randomness import Stream, generator
from yolofw.runtime.ranks import Ranks
from yolofw.runtime.terminal import progress_bar
from yolofw.structures import Targets
from yolofw.training.defaults import cache_bytes
from yolofw.training.learner import Learner
from yolofw.training.settings import TrainPlan, TrainSettings
from yolofw.training.views import View, mirrored, spliced

_STORED_AS = torch.bfloat16
_SHARE_OF_CACHE = 0.6
_SPLICED_SHARE = 0.5
_USUAL_REPLAYS = 4  # a CPU then spends about as long on the transformer as on the neck


def with_replays(train: TrainSettings, spec: ModelSpec, rows: int, ranks: Ranks) -> TrainSettings:
    """Chooses `replays`, for a batch of `rows` images over all ranks."""
    own_rows = math.gcd(*(len(share) for share in np.array_split(np.arange(rows), ranks.world)))
    possible = spec.trunk and train.freeze_backbone == 1 and not (train.multi_scale or train.tight_batches)
    replays = train.replays
    if replays is None:
        pays = possible and isinstance(spec.trunk, Transformer) and ranks.device.type != "cuda"
        replays = max(count for count in range(1, _USUAL_REPLAYS + 1) if own_rows % count == 0) if pays else 1
    if replays == 1:
        refuse_idle("without train.replays above 1", **{"train.replay_steps": train.replay_steps})
        return replace(train, replays=1)
    if not (spec.trunk and possible):
        raise InputError(
            "train.replays needs a vit, timm or module backbone, train.freeze_backbone=true, and batches of one "
            "shape: neither train.multi_scale nor train.tight_batches."
        )
    if own_rows % replays:
        raise InputError(f"train.replays={replays} must divide each rank's share of the batch of {rows} images.")
    return replace(train, replays=replays, tight_batches=False)


def steps_to_keep(train: TrainPlan, spec: ModelSpec, steps: float, ranks: Ranks) -> int | None:
    """Chooses `replay_steps`: all the run's `steps`, or as many as the memory holds."""
    if train.replay_steps or train.replays == 1 or not spec.trunk:
        return train.replay_steps
    values = sum(shape.values for shape in infer_shapes(spec)[1 : 1 + len(spec.trunk.strides)])
    bytes_per_step = values * _STORED_AS.itemsize * train.batch_size / train.replays * ranks.local_world / ranks.world
    fitting = int(_SHARE_OF_CACHE * cache_bytes(train, ranks) / bytes_per_step)
    return max(min(fitting, math.ceil(steps)), train.replays)


class ReplayBuffer:
    """Draws each batch from the features of as many augmented images as `steps_kept` steps use up.

    It is filled before the first step: a buffer that starts empty is learnt by heart, which costs accuracy for good.
    If the run has more `steps`, those in its middle replace the oldest images, so that the first and the last images
    are used too. A batch is a function of the seed and the step.
    """

    def __init__(
        self, loader: Loader, learner: Learner, request: Callable[[int], Request], steps_kept: int, steps: float
    ) -> None:
        self.loader, self.learner, self.request = loader, learner, request
        self.steps_kept, self.steps = steps_kept, steps
        settings, ranks = learner.settings, learner.ranks
        self.rows = np.array_split(np.arange(loader.batch_size), ranks.world)[ranks.rank]
        self.replays, self.parts = settings.replays, settings.parts(ranks.world)
        assert learner.network.spec.trunk
        self.strides = learner.network.spec.trunk.strides
        self._views: deque[View] = deque(maxlen=steps_kept * len(self.rows) // self.replays)

    def fill(self, step: int) -> None:
        """Computes what the buffer holds before `step`."""
        first = self._renewals(step)
        with progress_bar("Computing features") as show:
            for done in range(self.steps_kept):
                self._views.extend(self._new_views(first + done))
                show((done + 1) / self.steps_kept, "")

    def batches(self, step: int) -> list[Batch]:
        """This rank's parts of the step's batch. Call it for consecutive steps."""
        if self._renewals(step + 1) > self._renewals(step):
            self._views.extend(self._new_views(self._renewals(step) + self.steps_kept))
        random = self._random(step)
        views = [self._varied(places, random) for places in self._places(step, random)]
        return [self._batch(views[part :: self.parts]) for part in range(self.parts)]

    def images_of(self, step: int) -> np.ndarray:
        """The images of this rank's share of a step's batch, with both of each spliced pair."""
        places = np.concatenate(self._places(step, self._random(step)))
        loader_steps, rows = np.divmod(self._replaced(step) + places, len(self.rows))
        return np.array(
            [self.loader.images_of(each)[row] for each, row in zip(loader_steps, self.rows[rows], strict=True)]
        )

    def _renewals(self, steps: int) -> int:
        """How many of so many first steps bring new images."""
        return max(int(min(steps - self.steps_kept // 2, self.steps - self.steps_kept)), 0)

    def _replaced(self, step: int) -> int:
        """How many views have left the buffer by the time that `step` draws from it."""
        return self._renewals(step + 1) * len(self.rows) // self.replays

    def _random(self, step: int) -> np.random.Generator:
        return generator(self.loader.seed, Stream.REPLAY, step, self.learner.ranks.rank)

    def _places(self, step: int, random: np.random.Generator) -> list[np.ndarray]:
        """For each row of the batch, the place in the buffer of its view, or of the two that are spliced for it.

        The steps go through the views in shuffled rounds, in which a new view takes the turn of the one it replaced.
        """
        wanted, held = len(self.rows), len(self._views)
        rounds, turn = divmod(step, max(held // wanted, 1))
        order = generator(self.loader.seed, Stream.REPLAY_ORDER, rounds, self.learner.ranks.rank).permutation(held)
        first = order.take(turn * wanted + np.arange(wanted), mode="wrap") - self._replaced(step)
        pairs = np.column_stack([first % held, random.choice(held, wanted)])
        share = _SPLICED_SHARE if self.loader.settings.mosaic and self.request(step).mixing else 0
        return [pair if random.random() < share else pair[:1] for pair in pairs]

    def _varied(self, places: np.ndarray, random: np.random.Generator) -> View:
        """The views at those places, flipped as often as the settings say, and made into one."""
        augment, strides = self.loader.settings, self.strides
        first, *others = (
            mirrored(self._views[place], strides) if random.random() < augment.flip else self._views[place]
            for place in places
        )
        return spliced(first, others[0], strides, augment.min_visible, random) if others else first

    @torch.no_grad()
    def _new_views(self, step: int) -> list[View]:
        """The loader's batches are used up a few rows at a time, so that a mosaic still has a batch to draw on."""
        loader_step, turn = divmod(step, self.replays)
        rows, device = np.split(self.rows, self.replays)[turn], self.learner.ranks.device
        images, targets = render(self.loader.load(self.request(step)._replace(step=loader_step), rows).to(device))
        with autocast(device, self.learner.precision):
            maps = [each.permute(0, 2, 3, 1).to(_STORED_AS) for each in self.learner.network.layers[0](images)]
        return [
            View([each[row] for each in maps], targets.boxes[row][valid], targets.labels[row][valid])
            for row, valid in enumerate(targets.valid)
        ]

    def _batch(self, views: list[View]) -> Batch:
        maps, boxes, labels = zip(*views, strict=True)
        stacked = [torch.stack(each).permute(0, 3, 1, 2).to(self.learner.precision) for each in zip(*maps, strict=True)]
        valid = [torch.ones_like(each, dtype=torch.bool) for each in labels]
        return Batch(stacked, Targets(*(pad_sequence(list(part), batch_first=True) for part in (boxes, labels, valid))))
