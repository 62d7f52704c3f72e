"""A network as a table: each layer's output, parameters and arithmetic, and the layout of what the network returns."""

from typing import NamedTuple

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from yolofw.models import specs
from yolofw.models.network import trunk_module
from yolofw.models.shapes import Shape, infer_shapes, input_shape, weight_count
from yolofw.structures import Size


class LayerSummary(NamedTuple):
    kind: str
    settings: str
    shape: Shape | None  # of its output; a ready-made backbone has several, which the next layers show
    parameters: int
    flops: int  # for one image; as in Darknet, a multiplication and its addition are two, and nothing else counts


class OutputLayout(NamedTuple):
    layer: int
    formula: str  # in the papers' letters
    shape: tuple[int, ...]  # for one image, beginning with the grid's rows and columns
    letters: dict[str, int]  # B or A, and C
    cell: str  # what a cell of the grid holds, in words


def summarise_layers(spec: specs.ModelSpec, module: nn.Module | None = None) -> list[LayerSummary]:
    """A row for each layer. `module` is needed where the backbone is the user's own."""
    shapes = infer_shapes(spec)
    rows = []
    for layer, previous, shape in zip(spec.layers, [input_shape(spec.input_size), *shapes], shapes, strict=False):
        kind = type(layer).__name__.lower()
        if isinstance(layer, specs.Trunk):
            rows.append(LayerSummary(kind, layer.name, None, *_trunk_cost(layer, spec.input_size, module)))
        else:
            rows.append(LayerSummary(kind, _settings(layer), shape, *_cost(layer, previous, shape)))
    return rows


def output_layouts(spec: specs.ModelSpec) -> list[OutputLayout]:
    """The layout of each raw output, coarsest first."""
    shapes, classes = infer_shapes(spec), len(spec.classes)
    layouts = []
    for index, head in spec.heads.items():
        _, rows, columns = shapes[index]
        if isinstance(head, specs.Detection):
            grid = (head.side or rows, head.side or columns)
            letters, shape = {"B": head.boxes, "C": classes}, (*grid, 5 * head.boxes + classes)
            cell = f"B={head.boxes} boxes of x, y, w, h and a confidence, and one set of C={classes} class scores"
            layouts.append(OutputLayout(index, "S x S x (5B + C)", shape, letters, cell))
        else:
            anchors = len(head.mask if isinstance(head, specs.Yolo) else spec.anchors)
            cell = f"x, y, w, h, an objectness and C={classes} class scores for each of A={anchors} anchors"
            letters = {"A": anchors, "C": classes}
            layouts.append(
                OutputLayout(index, "S x S x A x (5 + C)", (rows, columns, anchors, 5 + classes), letters, cell)
            )
    return layouts


def _cost(layer: specs.Layer, previous: Shape, shape: Shape) -> tuple[int, int]:
    """The parameters and the FLOPs of one of Darknet's layers."""
    weights = weight_count(layer, previous, shape)
    if isinstance(layer, specs.Conv | specs.Connected):
        scales_and_biases = shape.channels * (2 if layer.batch_norm else 1)
        return weights + scales_and_biases, 2 * weights * shape.height * shape.width
    if isinstance(layer, specs.Local):  # each position has weights and biases of its own
        return weights + shape.values, 2 * weights
    if isinstance(layer, specs.Attention):  # each cell is compared with every other, and then mixed with it
        return 0, 4 * shape.values * shape.height * shape.width
    return 0, 0


def _trunk_cost(layer: specs.Trunk, size: Size, module: nn.Module | None) -> tuple[int, int]:
    """The parameters and the FLOPs of a ready-made backbone, from running it once."""
    with torch.device("cpu" if isinstance(layer, specs.Module) else "meta"), torch.no_grad():
        trunk = trunk_module(layer, size, module)
        with FlopCounterMode(display=False) as counter:
            trunk.eval()(torch.zeros(1, *input_shape(size)))
    return sum(parameter.numel() for parameter in trunk.parameters()), counter.get_total_flops()


def _settings(layer: specs.Layer) -> str:
    match layer:
        case specs.Conv():
            groups = f", {layer.groups} groups" if layer.groups > 1 else ""
            return f"{_window(layer)}{groups}{', BN' if layer.batch_norm else ''}, {layer.activation}"
        case specs.Local():
            return f"{_window(layer)}, {layer.activation}"
        case specs.Connected():
            return f"{'BN, ' if layer.batch_norm else ''}{layer.activation}"
        case specs.MaxPool():
            return _window(layer)
        case specs.Attention():
            return f"{layer.heads} heads"
        case specs.Upsample() | specs.PixelShuffle() | specs.Reorg():
            return f"by {layer.stride}"
        case specs.Dropout():
            return f"{layer.probability:g}"
        case specs.Route():
            return f"from {', '.join(map(str, layer.sources))}"
        case specs.Shortcut() | specs.ScaleChannels() | specs.Feature() | specs.BoxEdges():
            return f"from {layer.source}"
    return ""


def _window(layer: specs.Conv | specs.Local | specs.MaxPool) -> str:
    return f"{layer.size}x{layer.size}/{layer.stride}"
