"""Writing a network down, layer by layer. Backbones, necks and heads are functions on a `Builder`."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from yolofw.errors import InputError
from yolofw.models import specs
from yolofw.models.shapes import Shape, check_input_size, infer_shapes, input_shape, output_shape, output_stride
from yolofw.structures import Resize, Size

_USUAL_STRIDE = 32


class Features(NamedTuple):
    """A layer's output, as a later part needs to know it."""

    layer: int
    channels: int
    stride: int
    for_boxes: int = 0  # how many of the first channels are a branch for boxes
    draft: int | None = None  # the layer that has drafted the boxes, which the head then only corrects


class Builder:
    def __init__(self, input_size: Size, classes: int, anchors: int = 0) -> None:
        self.input_size, self.classes, self.anchors = input_size, classes, anchors
        self.wants_one_map = False  # a head says so before it draws on the neck
        self.for_scores: Features | None = None  # a map that the backbone offers to the neck's branches for scores
        self.layers: list[specs.Layer] = []
        self.shapes: list[Shape] = []
        self.outputs: list[Features] = []

    @property
    def last(self) -> Features:
        return self.outputs[-1]

    def add(self, layer: specs.Layer, stride: int | None = None) -> Features:
        """Appends `layer`. Its output's `stride` from the input follows from the layer, unless it is given."""
        stride = stride or output_stride(layer, [output.stride for output in self.outputs], self.layers)
        previous = self.shapes[-1] if self.layers else input_shape(self.input_size)
        if stride <= _USUAL_STRIDE and any(side % stride for side in self.input_size):
            check_input_size(self.input_size, _USUAL_STRIDE)  # joining maps would fail later, less clearly
        self.shapes.append(output_shape(layer, previous, self.shapes, self.layers, self.input_size))
        self.outputs.append(Features(len(self.layers), self.shapes[-1].channels, stride))
        self.layers.append(layer)
        return self.last

    def conv(self, filters: int, size: int, stride: int = 1, groups: int = 1) -> Features:
        """Convolution with "same" padding, batch norm and a leaky activation."""
        return self.add(specs.Conv(filters, size, stride, size // 2, groups))

    def bottlenecks(self, narrow: int, repeats: int = 1) -> Features:
        """`repeats` times a 1x1 convolution of `narrow` filters and a 3x3 of twice as many."""
        for _ in range(repeats):
            self.conv(narrow, 1)
            self.conv(2 * narrow, 3)
        return self.last

    def trunk(self, layer: specs.Trunk) -> list[Features]:
        """Appends a ready-made backbone, and returns its maps."""
        node = self.add(layer)
        return [self.add(specs.Feature(node.layer, position)) for position in range(len(layer.strides))]

    def output(self, filters: int) -> Features:
        return self.add(specs.Conv(filters, batch_norm=False, activation="linear", box_inputs=self.last.for_boxes))

    def pool(self, size: int = 2, stride: int = 2) -> Features:
        return self.add(specs.MaxPool(size, stride, size - 1))

    def route(self, *sources: Features) -> Features:
        return self.add(specs.Route(tuple(source.layer for source in sources)))

    def branches(self, for_boxes: Features, *for_scores: Features, draft: int | None = None) -> Features:
        """Joins maps for an output layer that predicts boxes from the first alone, and scores from the others."""
        self.outputs[-1] = self.route(for_boxes, *for_scores)._replace(for_boxes=for_boxes.channels, draft=draft)
        return self.last

    def shortcut(self, source: Features) -> Features:
        return self.add(specs.Shortcut(source.layer))

    def upsample(self) -> Features:
        return self.add(specs.Upsample(2))


Backbone = Callable[[Builder], Sequence[Features]]
"""Appends its layers and returns its maps by rising stride; the last one is its last layer."""
Neck = Callable[[Builder, Sequence[Features]], Iterable[Features]]
"""A generator: yields each map for the head as soon as it is the last layer, coarsest first."""
Head = Callable[[Builder, Iterable[Features]], None]


def compose(
    backbone: Backbone,
    neck: Neck,
    head: Head,
    *,
    input_size: Size,
    classes: Sequence[str],
    anchors: Sequence[tuple[float, float]] = (),
    resize: Resize = "letterbox",
) -> specs.ModelSpec:
    """The spec of a whole model. `anchors` are in input pixels, by rising area."""
    builder = Builder(input_size, len(classes), len(anchors))
    features = backbone(builder)
    # The pyramid behind a transformer has no pretrained weights, so it is trained as a neck is.
    trunk = builder.layers[0]
    backbone_layers = 1 + len(trunk.strides) if isinstance(trunk, specs.Transformer) else len(builder.layers)
    head(builder, neck(builder, features))
    spec = specs.ModelSpec(
        tuple(builder.layers),
        input_size,
        tuple(classes),
        tuple(anchors),
        resize,
        backbone_layers=backbone_layers,
        deep_images="own-range",
    )
    infer_shapes(spec)
    return spec


def at_stride(features: Sequence[Features], stride: int) -> Features:
    """The deepest of a backbone's maps with this stride."""
    for candidate in reversed(features):
        if candidate.stride == stride:
            return candidate
    offered = ", ".join(str(candidate.stride) for candidate in features)
    raise InputError(f"the neck needs a map of stride {stride}, and the backbone's have strides {offered}.")
