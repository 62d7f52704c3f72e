"""The settings that are left to yolofw, from the model, the data and the length of the run.

docs/results.md has the measurements behind these figures.
"""

import math
import statistics
from importlib.util import find_spec

import torch
from msgspec.structs import asdict, replace

from yolofw.data.augment.settings import AugmentSettings
from yolofw.data.batches.sampler import steps_per_epoch
from yolofw.errors import InputError
from yolofw.models.network import Network
from yolofw.models.specs import Transformer
from yolofw.runtime.machine import usable_cores, usable_memory
from yolofw.runtime.ranks import Ranks
from yolofw.runtime.terminal import log
from yolofw.structures import Size
from yolofw.training.settings import TrainPlan, TrainSettings

_RATES = {"muon": 1.2e-2, "adamw": 2e-3, "sgd": 1e-3}
_STEPS_AT_FULL_RATE = (150, 300)
_WEIGHT_DECAY = 0.05
_TRANSFORMER_RATE_SHARE = 0.004  # about 3e-5, at which such models are usually fine-tuned
_RARER_WHEN_DEAR = 3  # such runs are short of time, so validation gets a thirtieth of it, not a tenth
_USUAL_STEPS = 2000
_FEWEST_EPOCHS, _MOST_EPOCHS = 50, 300
_CACHE_SHARE_OF_MEMORY = 0.25
_SECONDS_THAT_REPAY_COMPILING = 1200
_STEPS_SHARE_OF_TIME = 0.9  # validating and saving take the rest


def fitting_batch_size(batch_size: int, images: int, ranks: Ranks) -> int:
    """The global batch size, lowered to the number of training images where there are fewer."""
    if images < batch_size:
        batch_size = min(batch_size, max(images, ranks.world))
        log.info("The batch size is %d, since there are only %d training images.", batch_size, images)
    if batch_size < ranks.world:
        raise InputError(f"train.batch_size={batch_size} is the global batch: it is too small for {ranks.world} ranks.")
    return batch_size


def complete(train: TrainSettings, batch_size: int, images: int, val_images: float, ranks: Ranks) -> TrainPlan:
    """Chooses the open settings for so many training images. A timed run's rate is that of a usual length."""
    per_epoch = steps_per_epoch(images, batch_size)
    if not (train.epochs or train.steps or train.time):
        usual = min(max(_USUAL_STEPS // per_epoch, _FEWEST_EPOCHS), _MOST_EPOCHS)
        train = replace(train, steps=train.schedule.updates) if train.schedule else replace(train, epochs=usual)
    # On a CPU, scoring an image costs about a third of training on it; this keeps validation near a tenth of the run.
    # On a GPU its cost is the host's, so the clock decides, unless `patience` needs scores at known epochs.
    by_epochs = ranks.device.type != "cuda" or train.patience
    val_every = max(round(4 * val_images / images), math.ceil(10 / per_epoch)) if by_epochs else None
    chosen = replace(
        train,
        batch_size=batch_size,
        lr=train.lr or learning_rate(train, expected_steps(train, per_epoch)),
        weight_decay=_WEIGHT_DECAY if train.weight_decay is None else train.weight_decay,
        tight_batches=train.tight_batches is not False,
        backbone_lr=1.0 if train.backbone_lr is None else train.backbone_lr,
        freeze_backbone=train.freeze_backbone or False,
        replays=train.replays or 1,
        val_every=train.val_every or val_every,
    )
    return TrainPlan(**asdict(chosen))


def scoring_cost(train: TrainSettings, augment: AugmentSettings, input_size: Size) -> float:
    """How many times dearer than usual it is to score an image, beside a replayed image or a window of one."""
    share_trained = augment.window**2 / math.prod(input_size) if augment.window else 1
    replays = train.replays or 1
    return 1 if share_trained >= 1 and replays == 1 else _RARER_WHEN_DEAR * replays / share_trained


def expected_steps(train: TrainSettings, per_epoch: int, step_seconds: float | None = None, spent: float = 0) -> float:
    """The length of a run of whose time `spent` seconds are gone. Until a step is timed, a timed run is usual."""
    limits: list[float] = [(train.epochs or math.inf) * per_epoch, train.steps or math.inf]
    if train.time_limit:
        left = _STEPS_SHARE_OF_TIME * (train.time_limit - spent)
        limits.append(max(left / step_seconds, 1) if step_seconds else _USUAL_STEPS)
    return min(limits)


def learning_rate(train: TrainSettings, steps: float) -> float:
    """The peak learning rate for a run of so many steps.

    A long run can afford less noise, and a very short one has no time to recover from overshooting.
    """
    shortest, longest = _STEPS_AT_FULL_RATE
    slowing = max(steps / longest, 1) ** 0.25 if train.optimizer == "muon" else 1
    return float(f"{_RATES[train.optimizer] * min(steps / shortest, 1) / slowing:.2g}")


def pretrained_backbone_rate(network: Network, train: TrainSettings) -> float:
    """A pretrained backbone's share of the learning rate: the typical size of its weights.

    Muon and AdamW take steps of one size whatever the weights', and those differ tenfold between backbones.
    """
    if isinstance(network.spec.trunk, Transformer):
        return _TRANSFORMER_RATE_SHARE
    sizes = [float(weight.detach().std()) for weight in network.backbone.parameters() if weight.dim() > 1]
    if train.optimizer == "sgd" or not sizes:
        return 1.0
    return round(min(statistics.median(sizes), 1.0), 3)


def should_compile(train: TrainSettings, expected_seconds: float, ranks: Ranks) -> bool:
    """Whether the run will last long enough to repay compiling. On a CPU, compiled steps are slower than eager ones."""
    if train.compile is not None:
        return train.compile
    if ranks.device.type != "cuda" or not find_spec("triton"):
        return False
    return (
        expected_seconds > _SECONDS_THAT_REPAY_COMPILING and torch.cuda.get_device_properties(ranks.device).major >= 7
    )


def workers(train: TrainSettings, ranks: Ranks) -> int:
    return min(usable_cores() // ranks.local_world, 16) if train.workers is None else train.workers


def cache_bytes(train: TrainSettings, ranks: Ranks) -> float:
    """A machine's budget for decoded images. All ranks get the smallest, so that they cache the same ones."""
    own = _CACHE_SHARE_OF_MEMORY * usable_memory() if train.cache_gb is None else train.cache_gb * 1e9
    return min(ranks.gather(own))
