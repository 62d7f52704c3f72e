"""Which layers are worth computing in 16 bits."""

from yolofw.models import specs
from yolofw.models.shapes import infer_shapes, input_shape, weight_count

# Networks of under a million weights have little to spare: rounding moved their AP by up to 0.014
# (benchmarks/darknet_models.py), and they are quick in float32. The tiny YOLOs have 9 million and more.
_LEAST_NETWORK_WEIGHTS = 2**22
_LEAST_INPUT_CHANNELS = 16  # leaves out the first layer and depthwise ones, which gain nothing


def heavy_layers(spec: specs.ModelSpec) -> set[int]:
    """A large network's convolutions and ready-made backbone. Never an output layer: 16 bits make many scores tie."""
    shapes = infer_shapes(spec)
    inputs = [input_shape(spec.input_size), *shapes]
    if not spec.trunk and sum(map(weight_count, spec.layers, inputs, shapes)) < _LEAST_NETWORK_WEIGHTS:
        return set()
    heavy = {
        index
        for index, layer in enumerate(spec.layers)
        if isinstance(layer, specs.Trunk)
        or (isinstance(layer, specs.Conv) and inputs[index].channels // layer.groups >= _LEAST_INPUT_CHANNELS)
    }
    return heavy - spec.predictors
