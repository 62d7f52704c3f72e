"""The output shape of every layer, worked out and checked without allocating anything."""

from collections.abc import Sequence
from typing import NamedTuple

from yolofw.errors import InputError
from yolofw.models import specs
from yolofw.structures import Size

MAX_LAYERS = 2_000
MAX_INPUT_SIDE = 8_192
MAX_WEIGHTS = 1_000_000_000  # YOLOv1, the largest of the family, has 272 million
MAX_ACTIVATIONS = 10_000_000_000  # for one image, over all layers; YOLOv3 at 608 has 120 million


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def values(self) -> int:
        return self.channels * self.height * self.width


def input_shape(input_size: Size) -> Shape:
    if max(input_size) > MAX_INPUT_SIDE:
        raise InputError(f"An input of {input_size[0]}x{input_size[1]} is past the limit of {MAX_INPUT_SIDE}.")
    return Shape(3, input_size[1], input_size[0])


def infer_shapes(spec: specs.ModelSpec) -> list[Shape]:
    """One shape per layer; a head's is that of its input. Raises `InputError` if the spec cannot run."""
    if len(spec.layers) > MAX_LAYERS:
        raise InputError(f"The network has {len(spec.layers):,} layers; the limit is {MAX_LAYERS:,}.")
    kinds = {type(head) for head in spec.heads.values()}
    if len(kinds) != 1 or (len(spec.heads) > 1 and kinds != {specs.Yolo}):
        raise InputError("A network needs one detection head, one region head, or only yolo heads.")
    shapes: list[Shape] = []
    previous, weights = input_shape(spec.input_size), 0
    for index, layer in enumerate(spec.layers):
        try:
            shapes.append(output_shape(layer, previous, shapes, spec.layers, spec.input_size))
            _check_output_path(index, previous, shapes, spec)
        except InputError as error:
            raise InputError(f"Layer {index} ({type(layer).__name__.lower()}): {error}") from None
        weights += weight_count(layer, previous, shapes[-1])
        previous = shapes[-1]
    if weights > MAX_WEIGHTS:
        raise InputError(f"The network has {weights:,} weights; the limit is {MAX_WEIGHTS:,}.")
    if (values := sum(shape.values for shape in shapes)) > MAX_ACTIVATIONS:
        raise InputError(f"The network computes {values:,} values an image; the limit is {MAX_ACTIVATIONS:,}.")
    return shapes


def output_shape(  # noqa: C901
    layer: specs.Layer, previous: Shape, earlier: Sequence[Shape], layers: Sequence[specs.Layer], size: Size
) -> Shape:
    """The shape that `layer` gives after layers with the shapes `earlier`, for an input of `size`."""
    match layer:
        case specs.Conv() | specs.Local() | specs.MaxPool():
            return _slide(layer, previous)
        case specs.Connected():
            return Shape(layer.outputs, 1, 1)
        case specs.AvgPool():
            return Shape(previous.channels, 1, 1)
        case specs.Upsample() | specs.PixelShuffle() | specs.Reorg():
            return _rescale(layer, previous)
        case specs.Attention():
            return _attend(layer, previous)
        case specs.BoxEdges():
            return _sample_edges(previous, _earlier_shape(layer.source, earlier))
        case specs.Crop():
            return _crop(layer, previous)
        case specs.Route():
            return _join(layer, [_earlier_shape(source, earlier) for source in layer.sources], size)
        case specs.Shortcut():
            return _add(previous, _earlier_shape(layer.source, earlier), size)
        case specs.ScaleChannels():
            return _scale(layer, previous, _earlier_shape(layer.source, earlier))
        case specs.Feature():
            return _feature(layer, layers[: len(earlier)], size)
    return previous


def _check_output_path(index: int, previous: Shape, shapes: Sequence[Shape], spec: specs.ModelSpec) -> None:
    """Checks a head, or a layer that has a meaning only together with one."""
    layer = spec.layers[index]
    if isinstance(layer, specs.Head):
        _check_head(layer, previous, spec)
    if isinstance(layer, specs.Yolo) and layer.draft is not None:
        _check_draft(layer, _earlier_shape(layer.draft, shapes[:index]), previous)
    if isinstance(layer, specs.BoxEdges) and index - 1 not in spec.drafts:
        raise InputError("the layer before it is no head's draft.")
    if isinstance(layer, specs.Conv) and layer.box_inputs:
        _check_branches(layer, previous, spec.layers[index + 1 : index + 2])


def _check_branches(layer: specs.Conv, previous: Shape, following: Sequence[specs.Layer]) -> None:
    plain = specs.Conv(layer.filters, batch_norm=False, activation="linear", box_inputs=layer.box_inputs)
    if layer != plain or not any(isinstance(each, specs.Head) for each in following):
        raise InputError("only the plain 1x1 convolution before a head can have box_inputs.")
    if layer.box_inputs >= previous.channels:
        raise InputError(f"box_inputs={layer.box_inputs} leaves none of its {previous.channels} inputs for the scores.")


def _slide(layer: specs.Conv | specs.Local | specs.MaxPool, previous: Shape) -> Shape:
    if isinstance(layer, specs.MaxPool):
        channels, padding = previous.channels, layer.padding
    else:
        channels, padding = layer.filters, 2 * layer.padding
    if isinstance(layer, specs.Conv) and (previous.channels % layer.groups or channels % layer.groups):
        raise InputError(f"{layer.groups} groups do not divide {previous.channels} inputs and {channels} filters.")
    height, width = ((side + padding - layer.size) // layer.stride + 1 for side in previous[1:])
    if min(height, width) < 1 or max(padding, layer.stride) > 2 * MAX_INPUT_SIDE:
        raise InputError(f"its window does not fit a {previous.width}x{previous.height} map; raise input_size.")
    return Shape(channels, height, width)


def _rescale(layer: specs.Upsample | specs.PixelShuffle | specs.Reorg, previous: Shape) -> Shape:
    channels, height, width = previous
    stride = layer.stride
    if isinstance(layer, specs.Upsample):
        return Shape(channels, height * stride, width * stride)
    if isinstance(layer, specs.PixelShuffle):
        if channels % stride**2:
            raise InputError(f"{channels} channels do not fill blocks of {stride}x{stride}.")
        return Shape(channels // stride**2, height * stride, width * stride)
    if channels % stride**2 or height % stride or width % stride:
        raise InputError(f"stride {stride} does not divide {channels} channels of {width}x{height}.")
    return Shape(channels * stride**2, height // stride, width // stride)


def _attend(layer: specs.Attention, previous: Shape) -> Shape:
    if previous.channels % (3 * layer.heads):
        raise InputError(f"{previous.channels} channels do not make queries, keys and values for {layer.heads} heads.")
    return previous._replace(channels=previous.channels // 3)


def _sample_edges(drafts: Shape, source: Shape) -> Shape:
    if source.channels % 4:
        raise InputError(f"four edges cannot share {source.channels} channels.")
    return drafts._replace(channels=3 * source.channels * drafts.channels // 4)


def _crop(layer: specs.Crop, previous: Shape) -> Shape:
    columns, rows = layer.cut
    if columns >= previous.width or rows >= previous.height:
        raise InputError(f"it leaves nothing of a {previous.width}x{previous.height} map; raise input_size.")
    return Shape(previous.channels, previous.height - rows, previous.width - columns)


def _earlier_shape(source: int, earlier: Sequence[Shape]) -> Shape:
    if source >= len(earlier):
        raise InputError(f"layer {source} does not come before it.")
    return earlier[source]


def _unequal_maps(joined: Sequence[Shape], size: Size) -> InputError:
    maps = " and ".join(f"{shape.width}x{shape.height}" for shape in joined)
    return InputError(f"it joins maps of {maps}: the strides must divide input_size {size[0]}x{size[1]}.")


def _add(previous: Shape, source: Shape, size: Size) -> Shape:
    coarse, fine = sorted((previous, source), key=lambda shape: shape.width)
    stride = fine.width // coarse.width
    if (fine.height, fine.width) != (stride * coarse.height, stride * coarse.width):
        raise _unequal_maps((source, previous), size)
    return previous


def _scale(layer: specs.ScaleChannels, factors: Shape, source: Shape) -> Shape:
    needed = Shape(1, source.height, source.width) if layer.per_pixel else Shape(source.channels, 1, 1)
    if factors != needed:
        wanted, found = (f"{shape.width}x{shape.height}x{shape.channels}" for shape in (needed, factors))
        raise InputError(f"it needs {wanted} factors for layer {layer.source}, but the layer before gives {found}.")
    return source


def _join(layer: specs.Route, joined: Sequence[Shape], size: Size) -> Shape:
    if len({shape[1:] for shape in joined}) > 1:
        raise _unequal_maps(joined, size)
    if layer.group_id >= layer.groups or any(shape.channels % layer.groups for shape in joined):
        raise InputError(f"its inputs have no group {layer.group_id} of {layer.groups}.")
    return Shape(sum(shape.channels for shape in joined) // layer.groups, *joined[0][1:])


def _feature(layer: specs.Feature, earlier: Sequence[specs.Layer], size: Size) -> Shape:
    source = earlier[layer.source] if layer.source < len(earlier) else None
    if not isinstance(source, specs.Trunk) or layer.position >= min(len(source.channels), len(source.strides)):
        raise InputError(f"layer {layer.source} has no feature map {layer.position}.")
    stride = source.strides[layer.position]
    return Shape(source.channels[layer.position], max(size[1] // stride, 1), max(size[0] // stride, 1))


def output_rows(head: specs.Head, classes: int, anchors: int) -> int:
    """The filters or outputs of the layer before `head`: S x S x (5B + C), 5B + C, or A x (5 + C)."""
    if isinstance(head, specs.Detection):
        return (5 * head.boxes + classes) * (head.side or 1) ** 2
    return (len(head.mask) if isinstance(head, specs.Yolo) else anchors) * (5 + classes)


def _check_head(head: specs.Head, shape: Shape, spec: specs.ModelSpec) -> None:
    if isinstance(head, specs.Yolo) and max(head.mask) >= len(spec.anchors):
        raise InputError(f"its mask names anchor {max(head.mask)}, but there are {len(spec.anchors)}.")
    classes = len(spec.classes)
    found = shape.values if isinstance(head, specs.Detection) and head.side else shape.channels
    if found != (needed := output_rows(head, classes, len(spec.anchors))):
        raise InputError(f"with {classes} classes it needs {needed} inputs, but the layer before gives {found}.")


def _check_draft(head: specs.Yolo, draft: Shape, shape: Shape) -> None:
    if draft != shape._replace(channels=4 * len(head.mask)):
        raise InputError(f"layer {head.draft} does not give four values for each of its boxes.")


def weight_count(layer: specs.Layer, previous: Shape, shape: Shape) -> int:
    match layer:
        case specs.Conv():
            return layer.filters * previous.channels // layer.groups * layer.size**2
        case specs.Local():
            return shape.values * previous.channels * layer.size**2
        case specs.Connected():
            return layer.outputs * previous.values
    return 0


def output_stride(layer: specs.Layer, earlier: Sequence[int], layers: Sequence[specs.Layer]) -> int:
    """The input pixels to a cell of `layer`'s output, after `layers` whose strides are `earlier`."""
    previous = earlier[-1] if earlier else 1
    match layer:
        case specs.Conv() | specs.MaxPool() | specs.Reorg():
            return previous * layer.stride
        case specs.Upsample() | specs.PixelShuffle():
            return max(previous // layer.stride, 1)
        case specs.Route():
            return earlier[layer.sources[0]]
        case specs.ScaleChannels():
            return earlier[layer.source]
        case specs.Feature(source=source) if isinstance(trunk := layers[source], specs.Trunk):
            return trunk.strides[layer.position]
    return previous


def size_step(spec: specs.ModelSpec) -> int | None:
    """What the input's sides must be a multiple of; None if the network takes only its own size."""
    if any(_fixes_size(layer, spec.layers[index + 1 :]) for index, layer in enumerate(spec.layers)):
        return None
    strides: list[int] = []
    for layer in spec.layers:
        strides.append(output_stride(layer, strides, spec.layers))
    return max(strides)


def detection_size_step(spec: specs.ModelSpec) -> int | None:
    """`size_step` for a trained model. YOLOv1 learns sizes as shares of its input, so it takes no other."""
    return size_step(spec) if spec.version > 1 else None


def _fixes_size(layer: specs.Layer, following: Sequence[specs.Layer]) -> bool:
    match layer:
        case specs.AvgPool():  # unless it only makes the factors of a squeeze-and-excitation block
            reader = next((later for later in following if not isinstance(later, specs.Conv | specs.Dropout)), None)
            return not isinstance(reader, specs.ScaleChannels)
        case specs.Crop():
            return any(layer.cut)
        case specs.Timm() | specs.Module():
            return layer.fixed_size
    return isinstance(layer, specs.Connected | specs.Local)


def scaled_size(input_size: Size, multiple: int, factor: float) -> Size:
    width, height = (max(round(side * factor / multiple), 1) * multiple for side in input_size)
    return width, height


def check_input_size(input_size: Size, step: int | None) -> None:
    if step and any(side % step for side in input_size):
        side = next(side for side in input_size if side % step)
        lower = max(side // step, 1) * step
        raise InputError(
            f"input_size {side} is not a multiple of the network's stride, {step}. Try {lower} or {lower + step}."
        )
