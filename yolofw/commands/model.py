"""The model and the loss that a config describes."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import asdict, replace
from omegaconf import DictConfig

from yolofw.anchors.file import read_anchors
from yolofw.anchors.fit import anchor_quality, fit_anchors
from yolofw.commands.anchors import box_sizes
from yolofw.commands.settings import InputSettings, configured_input, convert, locate, plain, read
from yolofw.data.annotations import Annotations
from yolofw.errors import InputError
from yolofw.formats.darknet_cfg import LOSS_WEIGHT_KEYS, read_cfg
from yolofw.formats.load import load_network
from yolofw.losses.settings import IMPROVED, PUBLISHED, LossSettings
from yolofw.losses.yolo import YoloLoss
from yolofw.models import heads, outputs, specs
from yolofw.models.builder import compose
from yolofw.models.network import Network
from yolofw.models.shapes import check_input_size, infer_shapes, size_step
from yolofw.models.specs import Count, Length, ModelSpec
from yolofw.runtime.terminal import log
from yolofw.training.transfer import shared_classes

_ARGUMENT_NAMES = {"S": "side", "B": "boxes"}
_NOT_ARGUMENTS = ("_target_", "weights", "pretrained")
_STATED_IN_CFG = (*LOSS_WEIGHT_KEYS, "confidence", "ignore_iou", "match")

Anchors = tuple[tuple[float, float], ...]


class _AnchorChoice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    source: Literal["auto", "fit", "published"]
    k: Count | None
    file: str | None
    distance: Literal["iou", "euclidean"]
    refine: bool
    published: tuple[tuple[Length, Length], ...] | None


class _LossChoice(msgspec.Struct, frozen=True):
    version: specs.Version | None
    preset: Literal["published", "improved"]


def loaded_network(config: DictConfig) -> Network | None:
    return load_network(config.weights, config.cfg, config.names) if config.weights else None


def configured_spec(config: DictConfig, train: Annotations, loaded: Network | None = None) -> ModelSpec:
    """The model for the classes of `train`: that of `weights=` or `cfg=`, else the composed one."""
    loaded = loaded or loaded_network(config)
    if loaded or config.cfg:
        spec = _from_file(config, train, loaded.spec if loaded else read_cfg(Path(config.cfg)), bool(loaded))
    else:
        spec = _composed(config, train.classes, read(config, "anchors", _AnchorChoice).k or 9)
        if spec.version == 1:
            spec = replace(spec, anchors=())
        else:
            anchors = _choose_anchors(config, train, spec)
            spec = replace(_composed(config, train.classes, len(anchors)), anchors=anchors)
    check_input_size(spec.input_size, size_step(spec))
    infer_shapes(spec)
    settings = loss_settings(config, spec)
    # A cfg cannot state the improved loss, and some of its values without the rest would mislead.
    stated = asdict(PUBLISHED[spec.version] if config.loss.preset == "improved" else settings)
    stated = {key: stated[key] for key in _STATED_IN_CFG}
    return replace(spec, category_ids=tuple(train.category_ids), loss=stated, score_threshold=None)


def loss_settings(config: DictConfig, spec: ModelSpec) -> LossSettings:
    choice = read(config, "loss", _LossChoice)
    if choice.version not in (None, spec.version):
        raise InputError(
            f"loss=v{choice.version} does not fit this network's head, which is a YOLOv{spec.version} head. "
            f"Add loss=v{spec.version} or loss=improved."
        )
    if choice.preset == "improved":
        return _loss_values(config, asdict(IMPROVED[spec.version]))
    return _loss_values(config, asdict(PUBLISHED[spec.version]) | spec.loss)


def configured_loss(config: DictConfig, spec: ModelSpec) -> YoloLoss:
    kind = locate(config.loss._target_, "loss")
    if not (isinstance(kind, type) and issubclass(kind, YoloLoss)):
        raise InputError(f"loss._target_={config.loss._target_} is not a subclass of YoloLoss.")
    return kind(spec, loss_settings(config, spec))


def _loss_values(config: DictConfig, preset: dict[str, Any]) -> LossSettings:
    typed = {key: value for key, value in plain(config, "loss").items() if value is not None}
    for key in ("_target_", "version", "preset"):
        typed.pop(key, None)
    if typed.get("confidence") == 1:
        typed["confidence"] = "one"
    return convert(preset | typed, "loss", LossSettings)


def _composed(config: DictConfig, classes: tuple[str, ...], anchors: int) -> ModelSpec:
    """With placeholders for the anchors."""
    input_size, resize = configured_input(config)
    backbone, neck, head = (_part(config, section) for section in ("backbone", "neck", "head"))
    if head.func is heads.v3 and "scale_x_y" not in head.keywords:
        preset = IMPROVED if config.loss.preset == "improved" else PUBLISHED
        head = partial(head, scale_x_y=2.0 if _loss_values(config, asdict(preset[3])).neighbours else 1.0)
    try:
        spec = compose(
            backbone, neck, head, input_size=input_size, classes=classes, anchors=[(1, 1)] * anchors, resize=resize
        )
        return msgspec.convert(msgspec.to_builtins(spec), ModelSpec)  # the specs state their own ranges
    except (InputError, msgspec.ValidationError) as error:
        names = [part.func.__name__ for part in (backbone, neck, head)]
        raise InputError("Cannot build backbone {}, neck {} and head {}: ".format(*names) + str(error)) from None


def _part(config: DictConfig, section: str) -> "partial[Any]":
    """The function that `config[section]` names, with its arguments checked against its annotations."""
    values = plain(config, section)
    function: Callable[..., Any] = locate(values.get("_target_", ""), section)
    parameters = inspect.signature(function, eval_str=True).parameters
    arguments = {}
    for key, value in values.items():
        name = _ARGUMENT_NAMES.get(key, key)
        if key in _NOT_ARGUMENTS or value is None:
            continue
        if name not in parameters:
            raise InputError(f"{section}.{key} is not a setting of this {section}.")
        kind = Any if parameters[name].annotation is inspect.Parameter.empty else parameters[name].annotation
        try:
            arguments[name] = msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{section}.{key}={value}: {error}.") from None
    return partial(function, **arguments)


def _from_file(config: DictConfig, train: Annotations, spec: ModelSpec, trained: bool) -> ModelSpec:
    if config.model.name != "from-file":
        named = _composed(config, train.classes, len(spec.anchors) or 9)
        if list(map(type, named.layers)) != list(map(type, spec.layers)):
            raise InputError(
                f"{config.weights or config.cfg} holds another network than model={config.model.name} with this "
                "backbone, neck and head. Leave those keys out, or set model=from-file, to train the file's own."
            )
    typed = read(config, "", InputSettings)
    spec = replace(spec, input_size=typed.size or spec.input_size, resize=typed.resize or spec.resize)
    check_input_size(spec.input_size, size_step(spec))
    outputs_reset = trained and not shared_classes(spec.classes, train.classes)
    anchors = spec.anchors and _choose_anchors(config, train, spec, own=spec.anchors, keep=not outputs_reset)
    if len(anchors) != len(spec.anchors):
        raise InputError(
            f"The network of {config.weights or config.cfg} has {len(spec.anchors)} anchors, not {len(anchors)}."
        )
    return replace(outputs.with_classes(spec, train.classes, anchors), seen=0 if outputs_reset else spec.seen)


def _choose_anchors(
    config: DictConfig, train: Annotations, spec: ModelSpec, own: Anchors = (), keep: bool = False
) -> Anchors:
    settings = read(config, "anchors", _AnchorChoice)
    sizes = box_sizes(train, spec.input_size, spec.resize)
    if settings.file:
        anchors, origin = read_anchors(settings.file, spec.input_size, spec.resize), f"from {settings.file}"
    elif settings.source == "published" or (settings.source == "auto" and keep):
        anchors, origin = np.array(own or settings.published or ()), "the model's own" if own else "published"
        if not own and len(anchors) != len(spec.anchors):
            raise InputError(f"{config.model.name} has {len(anchors)} published anchors, not anchors.k={settings.k}.")
    else:
        count = settings.k or len(spec.anchors)
        anchors = fit_anchors(sizes, count, distance=settings.distance, refine=settings.refine, seed=config.seed)
        origin = "fitted to the data"
    log.info("Anchors: %d, %s; mean IoU %.3f", len(anchors), origin, anchor_quality(sizes, anchors).mean_iou)
    return tuple((float(width), float(height)) for width, height in anchors)
