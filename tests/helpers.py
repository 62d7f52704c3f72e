"""Small specs and targets for tests that need no real network."""

import torch
from torch.nn.utils.rnn import pad_sequence

from yolofw.models import specs
from yolofw.structures import Targets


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


def pad_targets(per_image):
    """`Targets` from one (boxes, labels) pair of tensors per image."""
    parts = [(boxes, labels, torch.ones(len(labels), dtype=torch.bool)) for boxes, labels in per_image]
    return Targets(*(pad_sequence(list(part), batch_first=True) for part in zip(*parts, strict=True)))
