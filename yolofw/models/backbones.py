"""The trunks of the YOLO family, and timm's."""

from collections.abc import Sequence

from yolofw.models import specs, timm_backbone, transformer, units
from yolofw.models.builder import Builder, Features


def extraction(net: Builder) -> list[Features]:
    """The first 20 convolutions of YOLOv1, which the paper pretrains on ImageNet."""
    net.conv(64, 7, stride=2)
    net.pool()
    net.conv(192, 3)
    net.pool()
    net.bottlenecks(128)
    fine = net.bottlenecks(256)
    net.pool()
    net.bottlenecks(256, repeats=4)
    middle = net.bottlenecks(512)
    net.pool()
    return [fine, middle, net.bottlenecks(512, repeats=2)]


def darknet_reference(net: Builder) -> list[Features]:
    """The trunk of YOLOv1-tiny, down to stride 64."""
    stages = _tiny_stages(net)
    net.pool()
    return [*stages, net.conv(1024, 3)]


def darknet_tiny(net: Builder) -> list[Features]:
    """The trunk of YOLOv2-tiny and v3-tiny, whose last pool keeps stride 32."""
    stages = _tiny_stages(net)
    net.pool(stride=1)
    return [*stages[:-1], net.conv(1024, 3)]


def _tiny_stages(net: Builder) -> list[Features]:
    stages = [net.conv(16, 3)]
    for filters in (32, 64, 128, 256, 512):
        net.pool()
        stages.append(net.conv(filters, 3))
    return stages


def darknet19(net: Builder) -> list[Features]:
    stages = [net.conv(32, 3)]
    for filters, repeats in ((64, 0), (128, 1), (256, 1), (512, 2), (1024, 2)):
        net.pool()
        net.conv(filters, 3)
        stages.append(net.bottlenecks(filters // 2, repeats))
    return stages


def darknet53(net: Builder) -> list[Features]:
    stages = [net.conv(32, 3)]
    for filters, blocks in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        net.conv(filters, 3, stride=2)
        for _ in range(blocks):
            block_input = net.last
            net.bottlenecks(filters // 2)
            net.shortcut(block_input)
        stages.append(net.last)
    return stages


def timm(net: Builder, name: str, strides: Sequence[specs.Count] = timm_backbone.STRIDES) -> list[Features]:
    """Any timm model that offers feature maps. It ends at the last of `strides`."""
    return net.trunk(timm_backbone.describe(name, net.input_size, sorted(set(strides))))


def vit(
    net: Builder,
    name: str,
    blocks: Sequence[int] | None = None,
    width: specs.Count = 64,
    score_width: specs.Count = 128,
    attention: specs.Index = 2,
    score_attention: specs.Index = 1,
    dropout: specs.Probability = 0.5,
) -> list[Features]:
    """A vision transformer with a learnt pyramid of strides 8, 16 and 32.

    Layers of `attention` let each cell see the whole of its object. A few convolutions on the pixels give the
    finest map the edges that patches blur. A map of `score_width` channels goes past the pyramid to the output layers,
    through `score_attention` layers of its own, since the patches already tell what an object is, and a pyramid that is
    learning boxes loses that. The `dropout` of the patches' channels keeps the pyramid from learning a few hundred
    images by heart. They are standardised first, or dropping a channel's large mean would drown what it says.
    """
    pixels, _ = net.trunk(transformer.describe(name, net.input_size, blocks))
    net.add(specs.Standardise())
    patches = net.add(specs.Dropout(dropout, channels=True))
    net.for_scores = units.conv(net, score_width)
    for _ in range(score_attention):
        net.for_scores = units.attention(net)
    net.route(patches)
    units.conv(net, width)
    for _ in range(attention):
        units.attention(net)
    middle = net.last
    net.route(patches)
    units.conv(net, 2 * width)
    spread = net.add(specs.PixelShuffle(2))
    net.route(pixels)
    for share in (8, 4, 2):
        units.conv(net, max(width // share, 1), 3, stride=2)
    fine = net.route(net.last, spread)
    net.route(middle)
    units.conv(net, width, 3, stride=2)
    return [fine, middle, units.residual(net)]
