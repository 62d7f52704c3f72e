"""The output layers of each version."""

from collections.abc import Iterable

from msgspec.structs import replace

from yolofw.errors import InputError
from yolofw.models import specs
from yolofw.models.builder import Builder, Features
from yolofw.models.shapes import output_rows


def v1(
    net: Builder,
    maps: Iterable[Features],
    side: int = 7,
    boxes: int = 2,
    hidden: int = 0,
    dropout: float = 0.5,
    softmax: bool = False,
) -> None:
    """Dense layers to S x S x (5B + C), through `hidden` units and dropout if there are any."""
    _only(net, maps)
    if hidden:
        net.add(specs.Connected(hidden, activation="leaky"))
        net.add(specs.Dropout(dropout))
    head = specs.Detection(side, boxes, softmax=softmax)
    net.add(specs.Connected(output_rows(head, net.classes, 0)))
    net.add(head)


def v1_conv(
    net: Builder, maps: Iterable[Features], side: int | None = None, boxes: int = 2, softmax: bool = False
) -> None:
    """A 1x1 convolution to 5B + C on the neck's own grid, which `side`, if given, must be."""
    stride = _only(net, maps).stride
    if side and net.input_size != (side * stride, side * stride):
        raise InputError(f"at stride {stride}, head.S={side} needs input_size={side * stride}.")
    _finish(net, specs.Detection(None, boxes, softmax=softmax))


def v2(net: Builder, maps: Iterable[Features], softmax: bool = True) -> None:
    """A 1x1 convolution to A x (5 + C), with all the anchors on one grid."""
    _only(net, maps)
    _need_anchors(net, 1)
    _finish(net, specs.Region(softmax))


def v3(net: Builder, maps: Iterable[Features], scale_x_y: float = 1.0, average: bool = False) -> None:
    """One head per map. The anchors are dealt out evenly, the largest to the coarsest."""
    heads = []
    for features in maps:
        heads.append((features.draft, net.output(1).layer, net.add(specs.Yolo((0,), scale_x_y)).layer))
    # Only now is the number of levels known, and no later layer reads a head.
    _need_anchors(net, len(heads))
    edges = [net.anchors * level // len(heads) for level in range(len(heads), -1, -1)]
    for (draft, output, head), stop, start in zip(heads, edges, edges[1:], strict=False):
        net.layers[head] = masked = specs.Yolo(tuple(range(start, stop)), scale_x_y, average, draft)
        net.layers[output] = replace(net.layers[output], filters=output_rows(masked, net.classes, net.anchors))
        if draft is not None:
            net.layers[draft] = replace(net.layers[draft], filters=4 * len(masked.mask))


def _finish(net: Builder, head: specs.Head) -> None:
    net.output(output_rows(head, net.classes, net.anchors))
    net.add(head)


def _only(net: Builder, maps: Iterable[Features]) -> Features:
    net.wants_one_map = True
    found = list(maps)
    if len(found) != 1:
        raise InputError(f"the head reads one map, and the neck gives {len(found)}. Try neck=lite.")
    return found[0]


def _need_anchors(net: Builder, levels: int) -> None:
    if net.anchors < levels:
        raise InputError(f"the head needs anchors.k of at least {levels}, not {net.anchors}.")
