"""Small specs, targets and runs that several tests share."""

import json
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn.utils.rnn import pad_sequence

from benchmarks.assembled import keywords
from yolofw.data.annotations import Annotations
from yolofw.data.augment.settings import Augmentation
from yolofw.models import heads, necks, specs
from yolofw.models.builder import compose
from yolofw.parts import Part
from yolofw.structures import Targets
from yolofw.training.model_choice import choose_model
from yolofw.training.settings import TrainPlan


def head_only_spec(heads, grids, input_size, classes, anchors=()):
    """The least network that feeds `heads` on `grids`, each (rows, columns)."""
    layers = [specs.Conv(1)]
    for head, (rows, _) in zip(heads, grids, strict=True):
        stride = input_size[1] // rows
        layers += [specs.Route((0,)), specs.MaxPool(stride, stride, 0)]
        if not isinstance(head, specs.Detection):
            layers.append(specs.Conv(len(getattr(head, "mask", anchors)) * (5 + classes)))
        elif head.side:
            layers.append(specs.Connected(head.side**2 * (5 * head.boxes + classes)))
        else:
            layers.append(specs.Conv(5 * head.boxes + classes))
        layers.append(head)
    names = tuple(map(str, range(classes)))
    return specs.ModelSpec(tuple(layers), tuple(input_size), names, tuple(map(tuple, anchors)))


def small_spec(version):
    """A pooling network of a few thousand weights at 64x64. Its v1 head has dropout."""

    def backbone(net):
        return [(net.conv(4 * 2 ** min(stage, 2), 3), net.pool())[1] for stage in range(5)]

    head = {1: partial(heads.v1, side=2, hidden=16), 2: heads.v2, 3: partial(heads.v3, scale_x_y=2.0)}[version]
    anchors = [(10, 10), (14, 24), (24, 14), (30, 30)] if version > 1 else []
    neck = partial(necks.lite, widths=[8, 8])
    return compose(backbone, neck, head, input_size=(64, 64), classes="abc", anchors=anchors)


def pad_targets(per_image):
    """`Targets` from one (boxes, labels) pair of tensors per image."""
    parts = [(boxes, labels, torch.ones(len(labels), dtype=torch.bool)) for boxes, labels in per_image]
    return Targets(*(pad_sequence(list(part), batch_first=True) for part in zip(*parts, strict=True)))


PLUGIN = Path(__file__).parents[1] / "examples/plugin"


def small_run(data):
    """Arguments for training a network of a few thousand weights on `data`."""
    network = ["backbone=small", "backbone.width=4", "neck=lite", "neck.widths=[8,8]", "input_size=64"]
    return [f"data.root={data}", *network, "train.batch_size=4", "device=cpu", "--config-dir", str(PLUGIN)]


def small_arguments(**others):
    """The arguments of `yolofw.train` that mean the same as `small_run`."""
    parts = {"backbone": Part(my_parts().small, width=4), "neck": Part("lite", widths=[8, 8])}
    return parts | {"input_size": 64, "batch_size": 4, "device": "cpu", "verbose": False} | others


def my_parts():
    if str(PLUGIN) not in sys.path:
        sys.path.append(str(PLUGIN))
    return import_module("my_parts")


def train_plan(**settings):
    plain = {"backbone_lr": 1, "freeze_backbone": False, "replays": 1, "tight_batches": False}
    return TrainPlan(**{"batch_size": 2, "lr": 1e-3, "weight_decay": 0.05} | plain | settings)


def augmentation(**settings):
    """An augmentation that changes nothing but what `settings` name."""
    still = {"scale": (1, 1), "shift": 0, "mosaic": 0, "min_visible": 0, "flip": 0, "plain_ending": 0}
    return Augmentation(**still | {"hue": 0, "saturation": 1, "exposure": 1} | settings)


def annotations_of(boxes, labels, classes, size=(416, 416), files=("",)):
    """A table in which every image has the same boxes."""
    count, boxes = len(files), np.array(boxes, dtype=float).reshape(-1, 4)
    no = np.zeros(len(boxes) * count, bool)
    return Annotations(
        classes=tuple(classes),
        category_ids=tuple(range(len(classes))),
        image_ids=np.arange(count),
        files=np.array([str(file) for file in files]),
        sizes=np.broadcast_to(size, (count, 2)).astype(np.int32),
        ignore_exif=np.zeros(count, bool),
        readable=np.ones(count, bool),
        offsets=np.arange(count + 1) * len(boxes),
        boxes=np.tile(boxes, (count, 1)),
        labels=np.tile(np.array(labels, dtype=np.int64), count),
        difficult=no,
        crowd=no,
        areas=np.ones(len(no)),
    )


def configured(*overrides, classes=20):
    """The spec that these overrides select, for a data set of that many classes."""
    corners = np.random.default_rng(0).uniform(10, 200, (50, 2))
    table = annotations_of(np.hstack([corners, 2 * corners]), [0] * 50, [f"class {n}" for n in range(classes)])
    return choose_model(**keywords(*overrides)).spec(table)


def result_of(folder):
    return json.loads((Path(folder) / "result.json").read_text(encoding="utf-8"))


def same_weights(first, second):
    first, second = load_file(first), load_file(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
