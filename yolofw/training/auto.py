"""`model=auto`: a detector that is designed for the data's objects, the device's speed and the run's time.

docs/auto.md has the rules in words, and docs/results.md the measurements behind these figures.
"""

import math
import time
from dataclasses import dataclass, field
from dataclasses import replace as changed
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from yolofw.anchors.sizes import box_sizes
from yolofw.arguments import Settings, as_size
from yolofw.data.annotations import Annotations
from yolofw.errors import InputError
from yolofw.models import backbones, heads, necks
from yolofw.models.timm_backbone import is_downloaded
from yolofw.parts import Part, chosen_part
from yolofw.runtime.device import choose_precision
from yolofw.runtime.ranks import Ranks
from yolofw.runtime.terminal import log
from yolofw.structures import Resize, Size
from yolofw.training.model_choice import ModelChoice
from yolofw.training.plan import RunSettings

_STEP = 32  # of the input's sides
_LOWER_QUARTILE = 0.25

# An input's side is the square root of its area, and an object's side that of its box.
_SIDE_RANGE, _USUAL_SIDE = (224, 640), 384
_CLEAR_OBJECT_SIDE = 64  # pixels: a larger input gains little once three quarters of the objects have it
_COARSE_OBJECT_SIDE = 80  # pixels: where the median object is larger, few are left to the finest level
_MOST_USEFUL_ZOOM = 1.25  # patches are coarse, so a transformer still gains a little past the images' own size
_WORK_FOR_USUAL_SIDE = 2e14  # FLOPs at the speed of a matrix product: 20 minutes of two cores in float32
_WORK_FOR_WIDE_NECK = 20 * _WORK_FOR_USUAL_SIDE

_SMALL_SHARE = 0.05  # of the image's side: at the usual input, such an object is one patch of a transformer
_SMALL_OBJECT_SIDE = 24  # pixels that the median small object is given
_MOST_ENLARGEMENT, _LARGEST_SMALL_OBJECT_INPUT = 1.6, 2048
_RESNET_STEM = 0.1  # of its layers: the slowest to train, and with least to learn
_WINDOW_RANGE, _OBJECTS_ACROSS_WINDOW = (96, 320), 2.5


@dataclass(frozen=True)
class _Design:
    reason: str
    input_size: Size
    resize: Resize
    backbone: Part
    neck: dict[str, Any]
    train: dict[str, Any] = field(default_factory=dict)
    augment: dict[str, Any] = field(default_factory=dict)


def design(
    model: ModelChoice, settings: RunSettings, train: Annotations, ranks: Ranks
) -> tuple[ModelChoice, RunSettings]:
    """Fills in whatever the caller has left open of the model and its settings, and says what it chose."""
    assert model.architecture
    if not len(train.ordinary().boxes):
        raise InputError("model=auto is designed from the training boxes, and there are none.")
    objects, given = _Objects(train.ordinary()), model.architecture
    work = _work(settings, ranks)
    if objects.share(0.5) < _SMALL_SHARE and given.backbone.choice is None:
        chosen = _for_small_objects(objects, model, work)
    else:
        chosen = _for_usual_objects(objects, model, work)
    backbone, neck, head = given.backbone, given.neck, given.head
    if backbone.choice is None:
        backbone = Part(chosen.backbone.choice, **chosen.backbone.settings | backbone.settings)
    if neck.choice is necks.pan:
        own = {key: value for key, value in neck.settings.items() if value is not None}
        neck = Part(necks.pan, **chosen.neck | own)
    if head.choice is heads.v3 and head.settings.get("average") is None:
        head = Part(heads.v3, **head.settings | {"average": True})
    levels = len(neck.settings.get("widths") or chosen.neck["widths"])
    model = changed(
        model,
        facts=replace(model.facts, input_size=chosen.input_size, resize=chosen.resize, anchors=levels),
        architecture=changed(given, backbone=backbone, neck=neck, head=head),
    )
    log.info("model=auto: %s", chosen.reason)
    name = backbone.settings.get("name")
    if name and model.pretrained and not model.backbone_weights and not is_downloaded(name):
        log.info("Training downloads the pretrained weights of %s from the Hugging Face Hub, once.", name)
    return model, replace(
        settings, train=_filled(settings.train, chosen.train), augment=_filled(settings.augment, chosen.augment)
    )


class _Objects:
    """The sizes of a data set's objects and images."""

    def __init__(self, train: Annotations) -> None:
        self.train = train
        self._shares = np.sqrt(box_sizes(train, (1000, 1000), "stretch").prod(axis=1)) / 1000
        self.image_side = float(np.median(np.sqrt(train.sizes.astype(float).prod(axis=1))))
        self.aspect = math.exp(np.log(train.sizes[:, 0] / train.sizes[:, 1]).mean())

    def share(self, quantile: float) -> float:
        """An object's side as a share of its image's."""
        return float(np.quantile(self._shares, quantile))

    def balanced_share(self, quantile: float) -> float:
        """The same where each class counts alike, as it does in mAP."""
        order = np.argsort(self._shares)
        weights = np.cumsum(1 / np.bincount(self.train.labels)[self.train.labels[order]])
        return float(self._shares[order[np.searchsorted(weights, quantile * weights[-1])]])

    def pixels(self, quantile: float, input_size: Size, resize: Resize) -> float:
        """An object's longer side in an input of that size."""
        return float(np.quantile(box_sizes(self.train, input_size, resize).max(axis=1), quantile))


def _for_usual_objects(objects: _Objects, model: ModelChoice, work: float | None) -> _Design:
    """A frozen vision transformer, at the largest input that is both useful and affordable."""
    limits = {
        "shows the smaller objects clearly": _CLEAR_OBJECT_SIDE / objects.balanced_share(_LOWER_QUARTILE),
        "shows all of the images' detail": _MOST_USEFUL_ZOOM * objects.image_side,
    }
    if work:  # more work is shared about evenly between more pixels and more steps
        limits["the time allows"] = _USUAL_SIDE * (work / _WORK_FOR_USUAL_SIDE) ** 0.2
    else:
        limits["suits a run without train.time"] = _USUAL_SIDE
    why = min(limits, key=limits.__getitem__)
    side = min(max(limits[why], _SIDE_RANGE[0]), _SIDE_RANGE[1])
    size = _rounded(side * math.sqrt(objects.aspect), side / math.sqrt(objects.aspect))
    wide = (work or 0) >= _WORK_FOR_WIDE_NECK
    width = 128 if wide else 64
    assert model.architecture
    own = model.architecture.backbone.choice
    reason = f"The median object's side is {objects.share(0.5):.0%} of its image's."
    if not own:
        reason += " That suits a frozen DINOv2 vision transformer."
    if not model.input_size:
        reason += f" An input of {size[0]}x{size[1]} is what {why}."
    transformer = own in (None, backbones.vit)
    return _Design(
        reason,
        size,
        "stretch",
        _pretrained("vit", width=width, score_attention=1 if len(objects.train.classes) > 1 else 0),
        {"widths": [width, width, width // 2], "refine": 3 if objects.share(0.5) * side < _COARSE_OBJECT_SIDE else 2},
        train={"batch_size": 8, "weight_decay": 0.2} if transformer and not wide else {},
        augment={"scale": (0.75, 1.4), "shift": 0.05, "mosaic": 0.3} if transformer else {},
    )


def _for_small_objects(objects: _Objects, model: ModelChoice, work: float | None) -> _Design:
    """A convolutional network on an input that shows the objects, trained on windows around them."""
    zoom = min(_SMALL_OBJECT_SIDE / (objects.share(0.5) * objects.image_side), _MOST_ENLARGEMENT)
    width, height = np.quantile(objects.train.sizes, 0.9, axis=0) * zoom
    shrinking = min(_LARGEST_SMALL_OBJECT_INPUT / max(width, height), 1)
    size = as_size(model.input_size or _rounded(width * shrinking, height * shrinking))
    resize = model.resize or "letterbox"
    wanted = _OBJECTS_ACROSS_WINDOW * objects.pixels(0.9, size, resize)
    window = min(max(round(wanted / _STEP) * _STEP, _WINDOW_RANGE[0]), _WINDOW_RANGE[1])
    strides = [8] if window < 160 else [8, 16]
    reason = (
        f"The median object's side is only {objects.share(0.5):.1%} of its image's. So the first stages of a ResNet-18 "
        f"read an input of {size[0]}x{size[1]}, and learn from {window}-pixel windows around the objects."
    )
    return _Design(
        reason,
        size,
        resize,
        _pretrained("timm", name="resnet18.a1_in1k", strides=strides),
        {"widths": [64, 64]},
        train={"freeze_backbone": _RESNET_STEM} if model.pretrained else {},
        augment={"window": window},
    )


def _pretrained(kind: str, **settings: Any) -> Part:
    """A backbone with its config's settings. Whether it has weights is the caller's choice, and is known already."""
    part = chosen_part("backbone", Part(kind, **settings))
    del part.settings["pretrained"]
    return part


def _rounded(width: float, height: float) -> Size:
    return max(round(width / _STEP), 2) * _STEP, max(round(height / _STEP), 2) * _STEP


def _filled(settings: Settings, chosen: dict[str, Any]) -> Settings:
    return replace(settings, **{key: value for key, value in chosen.items() if getattr(settings, key) is None})


def _work(settings: RunSettings, ranks: Ranks) -> float | None:
    """The FLOPs that all ranks can do within `train.time`. A run of a set length must not depend on the machine."""
    if not settings.train.time_limit:
        return None
    precision, side = choose_precision(settings.precision, ranks.device), 768 if ranks.device.type == "cpu" else 4096
    matrix = torch.ones(side, side, dtype=precision, device=ranks.device)

    def seconds() -> float:
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        return time.perf_counter() - started

    (slowest,) = ranks.maximum(min(seconds() for _ in range(8)))
    return 2 * side**3 / slowest * ranks.world * settings.train.time_limit
