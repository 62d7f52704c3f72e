"""The one module that runs every list of layer specs."""

import copy
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolofw.models import specs
from yolofw.models.box_edges import BoxEdges
from yolofw.models.layers import (
    Attention,
    Block,
    BranchedOutput,
    Crop,
    HeadLayout,
    MaxPool,
    Reorg,
    Upsample,
    activate,
    by_anchor,
)
from yolofw.models.module_backbone import ModuleBackbone
from yolofw.models.shapes import Shape, infer_shapes, input_shape
from yolofw.models.timm_backbone import TimmBackbone
from yolofw.models.transformer import TransformerBackbone
from yolofw.structures import Size


class Network(nn.Module):
    """Runs the layers of a `ModelSpec`.

    From (N, 3, H, W) RGB in 0..1 to raw outputs: one (N, S, S, 5B+C), or (N, H, W, A, 5+C) per level.
    In training, a network that drafts its boxes follows these with the (N, H, W, A, 4) drafts of each level.
    """

    def __init__(self, spec: specs.ModelSpec, backbone: nn.Module | None = None) -> None:
        """`backbone` is needed, and is copied, where the spec's backbone is the user's own module."""
        super().__init__()
        self.spec = spec
        shapes = infer_shapes(spec)
        inputs = [input_shape(spec.input_size), *shapes]
        self.layers = nn.ModuleList(
            trunk_module(layer, spec.input_size, backbone)
            if isinstance(layer, specs.Trunk)
            else _module(index, inputs[index], shapes, spec)
            for index, layer in enumerate(spec.layers)
        )
        self._sources = [_sources(layer) for layer in spec.layers]
        self._read_later = {source for sources in self._sources for source in sources}
        self.pooled_blocks = {
            index
            for index, following in enumerate(spec.layers[1:])
            if isinstance(following, specs.MaxPool)
            and isinstance(self.layers[index], Block)
            and index not in self._read_later
        }

    def forward(self, images: Tensor | list[Tensor]) -> list[Tensor]:
        """`images` may be the maps that the spec's `trunk` has already given for them."""
        outputs = []
        kept: dict[int, Any] = {}
        maps: Any = images
        for index, (module, sources) in enumerate(zip(self.layers, self._sources, strict=True)):
            if index == 0 and isinstance(images, list):
                pass
            elif index in self.pooled_blocks:
                maps = module(maps, self.layers[index + 1])
            elif isinstance(module, HeadLayout):
                outputs.append(module(maps, *[kept[source] for source in sources]))
            elif index - 1 not in self.pooled_blocks:
                maps = module(maps, *[kept[source] for source in sources])
            if index in self._read_later:
                kept[index] = maps
        return outputs + self._drafts(outputs, kept) if self.training and self.spec.drafts else outputs

    def _drafts(self, outputs: list[Tensor], kept: dict[int, Tensor]) -> list[Tensor]:
        """The boxes of a level that takes no second look are their own drafts."""
        sources = [self._sources[index] for index in self.spec.heads]
        return [
            by_anchor(kept[source[0]], 4) if source else output[..., :4]
            for output, source in zip(outputs, sources, strict=True)
        ]

    def folded(self) -> Self:
        """A copy for inference, with batch norm merged into the weights."""
        network = copy.deepcopy(self).eval()
        for module in network.layers:
            if isinstance(module, Block):
                module.fold_norm()
        return network.requires_grad_(False)

    @property
    def backbone(self) -> nn.ModuleList:
        return nn.ModuleList(list(self.layers)[: self.spec.backbone_layers])


def trunk_module(layer: specs.Trunk, input_size: Size, backbone: nn.Module | None) -> nn.Module:
    """The module of a ready-made backbone. `backbone` is the user's own, where the layer stands for that."""
    match layer:
        case specs.Timm():
            return TimmBackbone(layer, input_size)
        case specs.Transformer():
            return TransformerBackbone(layer)
    return ModuleBackbone(layer.name, backbone)


class _Route(nn.Module):
    def __init__(self, layer: specs.Route) -> None:
        super().__init__()
        self.groups, self.group_id = layer.groups, layer.group_id

    def forward(self, _previous: Tensor, *sources: Tensor) -> Tensor:
        parts = [maps.chunk(self.groups, dim=1)[self.group_id] if self.groups > 1 else maps for maps in sources]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]


class _Shortcut(nn.Module):
    def __init__(self, layer: specs.Shortcut, previous: Shape, source: Shape) -> None:
        super().__init__()
        self.activation = layer.activation
        self.missing_channels = previous.channels - source.channels
        self.stride, self.spacing = source.width // previous.width, previous.width // source.width

    def forward(self, previous: Tensor, source: Tensor) -> Tensor:
        if self.stride > 1:
            source = source[:, :, :: self.stride, :: self.stride]
        elif self.spacing > 1:  # each pixel becomes the top left one of a block of zeros
            blocks = F.pad(source[:, :, None], (0, 0, 0, 0, 0, self.spacing**2 - 1))
            source = F.pixel_shuffle(blocks.flatten(1, 2), self.spacing)
        if self.missing_channels:  # Darknet adds the channels that the two share; negative padding crops
            source = F.pad(source, (0, 0, 0, 0, 0, self.missing_channels))
        return activate(previous + source, self.activation)


class _ScaleChannels(nn.Module):
    def __init__(self, layer: specs.ScaleChannels) -> None:
        super().__init__()
        self.activation = layer.activation

    def forward(self, factors: Tensor, source: Tensor) -> Tensor:
        return activate(source * factors, self.activation)


class _Feature(nn.Module):
    def __init__(self, layer: specs.Feature) -> None:
        super().__init__()
        self.position = layer.position

    def forward(self, _previous: object, maps: list[Tensor]) -> Tensor:
        return maps[self.position]


def _sources(layer: specs.Layer) -> tuple[int, ...]:
    if isinstance(layer, specs.Route):
        return layer.sources
    if isinstance(layer, specs.Yolo) and layer.draft is not None:
        return (layer.draft,)
    if isinstance(layer, specs.Shortcut | specs.ScaleChannels | specs.Feature | specs.BoxEdges):
        return (layer.source,)
    return ()


def _module(index: int, previous: Shape, shapes: list[Shape], spec: specs.ModelSpec) -> nn.Module:  # noqa: C901
    layer, shape = spec.layers[index], shapes[index]
    match layer:
        case specs.Conv() if layer.box_inputs:
            return BranchedOutput(layer, previous, shape, HeadLayout(spec.heads[index + 1], len(spec.classes)))
        case specs.Conv() | specs.Local() | specs.Connected():
            return Block(layer, previous, shape)
        case specs.MaxPool():
            return MaxPool(layer)
        case specs.AvgPool():
            return nn.AdaptiveAvgPool2d(1)
        case specs.Dropout():
            return (nn.Dropout2d if layer.channels else nn.Dropout)(layer.probability)
        case specs.Standardise():
            return nn.BatchNorm2d(shape.channels, affine=False)
        case specs.Route():
            return _Route(layer)
        case specs.Shortcut():
            return _Shortcut(layer, previous, shapes[layer.source])
        case specs.ScaleChannels():
            return _ScaleChannels(layer)
        case specs.Crop():
            return Crop(layer)
        case specs.Upsample():
            return Upsample(scale_factor=layer.stride)
        case specs.PixelShuffle():
            return nn.PixelShuffle(layer.stride)
        case specs.Attention():
            return Attention(layer.heads, shape.channels)
        case specs.BoxEdges():
            stride = (spec.input_size[0] / shape.width, spec.input_size[1] / shape.height)
            return BoxEdges(spec.drafts[index - 1], spec.anchors, stride)
        case specs.Reorg():
            return Reorg(layer.stride)
        case specs.Feature():
            return _Feature(layer)
    assert isinstance(layer, specs.Head)
    return HeadLayout(layer, len(spec.classes))
