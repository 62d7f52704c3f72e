"""The units that the pyramids of `backbone=vit` and `neck=pan` are made of. Each continues from the last layer."""

from functools import partial

from yolofw.models import specs
from yolofw.models.builder import Builder, Features

_CHANNELS_PER_HEAD = 32
_linear = partial(specs.Conv, activation="linear", small_start=True)


def conv(net: Builder, filters: int, size: int = 1, stride: int = 1) -> Features:
    """A convolution with "same" padding, batch norm and a swish (SiLU) activation."""
    return net.add(specs.Conv(filters, size, stride, size // 2, activation="swish", small_start=True))


def residual(net: Builder) -> Features:
    """Two 3x3 convolutions, the first half as wide, added to their input."""
    start = net.last
    conv(net, max(start.channels // 2, 1), 3)
    conv(net, start.channels, 3)
    return net.shortcut(start)


def fuse(net: Builder, filters: int) -> Features:
    """Mixes joined maps into `filters` channels."""
    conv(net, filters)
    return residual(net)


def resampled(net: Builder, source: Features, stride: int) -> Features:
    """`source` at another stride, by repeating or by pooling."""
    if stride == source.stride:
        return source
    net.route(source)
    if stride < source.stride:
        return net.add(specs.Upsample(source.stride // stride))
    return net.pool(stride // source.stride, stride // source.stride)


def attention(net: Builder) -> Features:
    """Self-attention and a feed-forward layer, each added to its input. A depthwise convolution supplies positions."""
    start, width = net.last, net.last.channels
    net.add(_linear(3 * width, batch_norm=False))
    attended = net.add(specs.Attention(width // _CHANNELS_PER_HEAD if width % _CHANNELS_PER_HEAD == 0 else 1))
    net.route(start)
    net.add(_linear(width, 5, padding=2, groups=width, batch_norm=False))
    net.shortcut(attended)
    net.add(_linear(width))
    halfway = net.shortcut(start)
    conv(net, 2 * width)
    net.add(_linear(width))
    return net.shortcut(halfway)
