"""The layers just before the heads: what each of their rows predicts, and how they start out."""

import math
from collections.abc import Mapping, Sequence

import torch
from msgspec.structs import replace
from torch import Tensor

from yolofw.errors import InputError
from yolofw.models import specs
from yolofw.models.layers import Block, HeadLayout
from yolofw.models.network import Network
from yolofw.models.shapes import output_rows

_OBJECTS_PER_IMAGE = 8  # roughly, over VOC, COCO and small sets; the start is not sensitive to it
_TYPICAL_SIDE = 0.2  # of the input
_WEIGHT_SHRINK = 0.1


def output_layers(spec: specs.ModelSpec) -> dict[int, specs.Head]:
    """The number of each head's output layer."""
    for index in spec.heads:
        if not is_plain(spec.layers[index - 1]):
            raise InputError(f"The head at layer {index} does not follow a plain convolutional or connected layer.")
    return {index - 1: head for index, head in spec.heads.items()}


def is_plain(layer: specs.Layer) -> bool:
    """Whether `layer` can be an output layer: a row of weights and a bias for each value that it predicts."""
    return isinstance(layer, specs.Conv | specs.Connected) and not layer.batch_norm


def with_classes(
    spec: specs.ModelSpec, classes: Sequence[str], anchors: Sequence[tuple[float, float]]
) -> specs.ModelSpec:
    """`spec` for other classes and as many other anchors, with its output layers resized."""
    layers = list(spec.layers)
    for index, head in output_layers(spec).items():
        key = "filters" if isinstance(layers[index], specs.Conv) else "outputs"
        layers[index] = replace(layers[index], **{key: output_rows(head, len(classes), len(anchors))})
    return replace(spec, layers=tuple(layers), classes=tuple(classes), anchors=tuple(anchors))


def row_numbers(network: Network, index: int) -> tuple[Tensor, Tensor]:
    """The rows of output layer `index` that predict (..., 5) x, y, w, h and objectness, and (..., C) classes."""
    block, layout = network.layers[index], network.layers[index + 1]
    assert isinstance(block, Block) and isinstance(layout, HeadLayout)
    return layout.rows(len(block.linear.weight))


@torch.no_grad()
def start_from_priors(network: Network, grids: Sequence[tuple[int, int]]) -> None:
    """Makes the outputs start near what is true of most slots, so that the first steps need not unlearn noise."""
    spec = network.spec
    for index in spec.drafts:
        _parameters(network, index)[0].mul_(_WEIGHT_SHRINK)
    for (index, head), (rows, columns) in zip(output_layers(spec).items(), grids, strict=True):
        weight, bias = _parameters(network, index)
        per_box, classes = row_numbers(network, index)
        weight *= _WEIGHT_SHRINK
        if isinstance(head, specs.Detection):
            bias[per_box[:, :2]] = 0.5
            bias[per_box[:, 2:4]] = math.sqrt(_TYPICAL_SIDE) if head.sqrt else _TYPICAL_SIDE
            bias[classes] = 1 / len(spec.classes)
        else:
            slots = rows * columns * len(per_box) * len(grids)
            bias[per_box[:, 4]] = -math.log(max(slots / _OBJECTS_PER_IMAGE, 10))
            bias[classes] = -math.log(len(spec.classes))


@torch.no_grad()
def copy_rows(source: Network, target: Network, kept_classes: Mapping[int, int]) -> None:
    """Copies the rows for boxes and objectness, and for each class `target's label: source's label`."""
    for index in output_layers(target.spec):
        (from_boxes, from_classes), (to_boxes, to_classes) = (row_numbers(source, index), row_numbers(target, index))
        for old, new in zip(_parameters(source, index), _parameters(target, index), strict=True):
            new[to_boxes] = old[from_boxes]
            new[to_classes[:, list(kept_classes)]] = old[from_classes[:, list(kept_classes.values())]]


def _parameters(network: Network, index: int) -> tuple[Tensor, Tensor]:
    return network.get_parameter(f"layers.{index}.linear.weight"), network.get_parameter(f"layers.{index}.linear.bias")
