"""The settings that are left to yolofw, from the model, the data and the length of the run.

docs/results.md has the measurements behind these figures.
"""

import math
import os
import shutil
import statistics
from importlib.util import find_spec

import numpy as np
import psutil
import torch
from msgspec.structs import replace

from yolofw.data.annotations import Annotations
from yolofw.data.augment_settings import AugmentSettings
from yolofw.data.sampler import steps_per_epoch
from yolofw.errors import InputError
from yolofw.models.network import Network
from yolofw.models.specs import ModelSpec
from yolofw.runtime.ranks import Ranks
from yolofw.runtime.terminal import log
from yolofw.training.settings import TrainSettings

_RATES = {"muon": 1.2e-2, "adamw": 2e-3, "sgd": 1e-3}
_STEPS_AT_FULL_RATE = (150, 300)
_SHIFT = 0.1
_MIN_VISIBLE_RANGE = (0.15, 0.5)
_USUAL_SHAPES = 0.995
_USUAL_STEPS = 2000
_FEWEST_EPOCHS, _MOST_EPOCHS = 50, 300
_CACHE_SHARE_OF_MEMORY = 0.25
_SECONDS_THAT_REPAY_COMPILING = 1200
_CPU_PIXELS_PER_SECOND, _GPU_PIXELS_PER_SECOND = 5e6, 1e8


def complete(train: TrainSettings, spec: ModelSpec, images: int, val_images: float, ranks: Ranks) -> TrainSettings:
    """`train` with a value for every setting that needs one."""
    batch_size = min(train.batch_size, max(images, ranks.world))
    if batch_size < train.batch_size:
        log.info("The batch size is %d, since there are only %d training images.", batch_size, images)
    if batch_size < ranks.world:
        raise InputError(f"train.batch_size={batch_size} is the global batch: it is too small for {ranks.world} ranks.")
    per_epoch = steps_per_epoch(images, batch_size)
    if not (train.epochs or train.steps or train.time):
        usual = min(max(_USUAL_STEPS // per_epoch, _FEWEST_EPOCHS), _MOST_EPOCHS)
        train = replace(train, steps=train.schedule.updates) if train.schedule else replace(train, epochs=usual)
    return replace(
        train,
        batch_size=batch_size,
        tight_batches=train.tight_batches is not False,
        lr=train.lr or _rate(train, expected_images(train, spec, images, ranks) / batch_size),
        backbone_lr=1.0 if train.backbone_lr is None else train.backbone_lr,
        # Scoring an image costs about a third of training on it; this keeps validation near a tenth of the run.
        val_every=train.val_every or max(round(4 * val_images / images), -(-10 // per_epoch)),
    )


def _rate(train: TrainSettings, steps: float) -> float:
    """A long run can afford less noise, and a very short one has no time to recover from overshooting."""
    shortest, longest = _STEPS_AT_FULL_RATE
    slowing = max(steps / longest, 1) ** 0.25 if train.optimizer == "muon" else 1
    return float(f"{_RATES[train.optimizer] * min(steps / shortest, 1) / slowing:.2g}")


def pretrained_backbone_rate(network: Network, train: TrainSettings) -> float:
    """Muon and AdamW take steps of one size whatever the weights', and those differ tenfold between backbones."""
    sizes = [float(weight.detach().std()) for weight in network.backbone.parameters() if weight.dim() > 1]
    if train.optimizer == "sgd" or not sizes:
        return 1.0
    return round(min(statistics.median(sizes), 1.0), 3)


def expected_images(train: TrainSettings, spec: ModelSpec, images: int, ranks: Ranks) -> float:
    """How many images the run will learn from. For a time budget it is a rough guess, which is enough here."""
    limits = [(train.epochs or 0) * images, (train.steps or 0) * train.batch_size]
    return min(filter(None, [*limits, (train.time_limit or 0) * _images_per_second(spec, ranks)]))


def should_compile(train: TrainSettings, spec: ModelSpec, images: int, ranks: Ranks) -> bool:
    """On a CPU, compiled steps are slower than eager ones."""
    if train.compile is not None:
        return train.compile
    if ranks.device.type != "cuda" or not find_spec("triton") or not shutil.which(os.environ.get("CC", "gcc")):
        return False
    seconds = expected_images(train, spec, images, ranks) / _images_per_second(spec, ranks)
    return seconds > _SECONDS_THAT_REPAY_COMPILING and torch.cuda.get_device_capability(ranks.device) >= (7, 0)


def _images_per_second(spec: ModelSpec, ranks: Ranks) -> float:
    pixels = _CPU_PIXELS_PER_SECOND if ranks.device.type == "cpu" else _GPU_PIXELS_PER_SECOND
    return ranks.world * pixels / math.prod(spec.input_size)


def complete_augmentation(
    augment: AugmentSettings, train: TrainSettings, spec: ModelSpec, data: Annotations, ranks: Ranks
) -> AugmentSettings:
    """Strong augmentation pays only once the model has learnt enough, and often enough, to memorise images."""
    images = len(data)
    images_seen = expected_images(train, spec, images, ranks)
    strength = min(max(min((images_seen / images - 15) / 60, (images_seen - 4000) / 16000), 0), 1)
    spread = 1.25 + 0.5 * strength
    return replace(
        augment,
        scale=augment.scale or (round(1 / spread, 2), round(spread, 2)),
        shift=_SHIFT if augment.shift is None else augment.shift,
        mosaic=round(strength, 2) if augment.mosaic is None else augment.mosaic,
        min_visible=least_visible_share(data) if augment.min_visible is None else augment.min_visible,
    )


def least_visible_share(data: Annotations) -> float:
    """How far a box can be cut down and keep a shape that the labels themselves have.

    Photographs are labelled down to a head or a wheel. Cells and parts mostly are not, and there a model
    that has learnt slivers finds objects along every edge that nobody wants.
    """
    data = data.ordinary()
    lowest, highest = _MIN_VISIBLE_RANGE
    if not len(data.labels):
        return lowest
    widths, heights = (data.boxes[:, 2:] - data.boxes[:, :2]).T
    shapes = np.log(widths / heights)
    of_class = np.bincount(data.labels, shapes)[data.labels] / np.bincount(data.labels)[data.labels]
    share = math.exp(-np.quantile(np.abs(shapes - of_class), _USUAL_SHAPES))
    return round(min(max(share, lowest), highest), 2)


def for_overfitting(train: TrainSettings, augment: AugmentSettings) -> tuple[TrainSettings, AugmentSettings]:
    """A run that is scored on its training images asks whether they can be learnt, so it sees them unmoved."""
    log.info("As a check of overfitting, images are not zoomed, shifted or tiled, unless augment.* says so.")
    unmoved = replace(augment, scale=augment.scale or (1, 1), shift=augment.shift or 0, mosaic=augment.mosaic or 0)
    return replace(train, tight_batches=bool(train.tight_batches)), unmoved


def workers(train: TrainSettings, ranks: Ranks) -> int:
    return min((os.cpu_count() or 1) // ranks.local_world, 16) if train.workers is None else train.workers


def cache_bytes(train: TrainSettings, ranks: Ranks) -> float:
    """One rank's part of the machine's budget."""
    usual = _CACHE_SHARE_OF_MEMORY * psutil.virtual_memory().available
    return (usual if train.cache_gb is None else train.cache_gb * 1e9) / ranks.local_world
