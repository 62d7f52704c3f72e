"""What can be chosen about a training run. docs/configuration.md describes each key."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from yolofw.errors import InputError

Count = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"\s*(\d+\.?\d*|\.\d+)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:rs?|ours?)?|d(?:ays?)?)\s*"


class StepSchedule(Struct, frozen=True, forbid_unknown_fields=True):
    """Darknet's learning-rate schedule: the rate is multiplied by each of `scales` from its milestone's update."""

    updates: Count
    burn_in: Annotated[int, Meta(ge=0)]
    milestones: tuple[int, ...]
    scales: tuple[Positive, ...]

    def __post_init__(self) -> None:
        if len(self.milestones) != len(self.scales):
            raise InputError("milestones and scales must have the same length")

    @property
    def opening(self) -> int:
        """The updates in which the rate still rises."""
        rises = [start for start, scale in zip(self.milestones, self.scales, strict=True) if scale > 1]
        return max([self.burn_in, *rises])


class TrainSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The `train.*` keys, with the defaults of `recipe=fast`. None is chosen for you, or switches a feature off."""

    epochs: Count | None = None
    steps: Count | None = None
    time: Positive | str | None = None
    patience: Count | None = None
    batch_size: Count | None = None
    accumulate: Count | None = None
    mini_batch: Count | None = None  # the images that run at once, where `accumulate` is None
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    lr: Positive | None = None
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: NonNegative | None = None
    schedule: StepSchedule | None = None
    warmup: Fraction = 0.1
    clip: Positive | None = 10.0
    ema: bool = True
    bn_momentum: Fraction = 0.1
    prior_bias: bool = True
    backbone_lr: NonNegative | None = None
    freeze_backbone: bool | Fraction | None = None  # all of it, or that share of its layers from the input on
    replays: Count | None = None  # how often each augmented image is trained on, behind a frozen backbone
    replay_steps: Count | None = None  # how many steps' images are kept
    freeze_bn: bool = False
    multi_scale: bool = False
    tight_batches: bool | None = None
    val_every: Count | None = None
    save_every: Positive | str = "3m"
    workers: Annotated[int, Meta(ge=0, le=1024)] | None = None
    cache_gb: NonNegative | None = None
    sync_bn: bool = False
    compile: bool | None = None
    cuda_graphs: bool | None = None

    def __post_init__(self) -> None:
        seconds(self.save_every, "train.save_every")
        if self.time_limit == 0:
            raise InputError("train.time must be above zero")

    @property
    def time_limit(self) -> float | None:
        return None if self.time is None else seconds(self.time, "train.time")


class TrainPlan(TrainSettings, frozen=True, kw_only=True):
    """Training settings in which every choice has been made."""

    batch_size: Count
    lr: Positive
    backbone_lr: NonNegative
    freeze_backbone: bool | Fraction
    replays: Count
    weight_decay: NonNegative
    tight_batches: bool

    def parts(self, world: int) -> int:
        """The passes in which each of `world` ranks runs its share of a batch. None of them is empty."""
        own = self.batch_size // world
        return max(min(self.accumulate or own // (self.mini_batch or own), own), 1)


def seconds(duration: float | str, key: str) -> float:
    """A duration in seconds, from a number of them or from text such as 90s, 10m or 1h30m."""
    if not isinstance(duration, str):
        return duration
    text = duration.lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise InputError(f"{key}={duration} is not a duration such as 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_DURATION_PART, text))
