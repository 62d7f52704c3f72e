"""Which layers are worth computing in 16 bits."""

from yolofw.models import specs
from yolofw.models.shapes import infer_shapes, input_shape

# A 3x3 convolution from 128 to 256 channels has just over this. From there up lies most of the arithmetic
# of Darknet's networks. Rounding in the narrow and depthwise layers below it moved AP by up to 0.014
# (benchmarks/darknet_models.py), for little gain in speed.
_LEAST_WEIGHTS = 2**18


def heavy_layers(spec: specs.ModelSpec) -> set[int]:
    """The wide convolutions and any timm backbone. Never an output layer: 16 bits make many scores tie."""
    inputs = [input_shape(spec.input_size), *infer_shapes(spec)]
    heavy = {
        index
        for index, (layer, previous) in enumerate(zip(spec.layers, inputs, strict=False))
        if isinstance(layer, specs.Timm) or (isinstance(layer, specs.Conv) and _is_wide(layer, previous.channels))
    }
    return heavy - {head - 1 for head in spec.heads}


def _is_wide(layer: specs.Conv, channels: int) -> bool:
    return layer.filters * channels // layer.groups * layer.size**2 >= _LEAST_WEIGHTS
