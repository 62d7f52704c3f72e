"""What lies between a backbone and a head. Each neck yields the maps for the head, coarsest first.

A pyramid gives only its finest map to a head that reads a single one.
"""

from collections.abc import Iterator, Sequence

from yolofw.errors import InputError
from yolofw.models import specs, units
from yolofw.models.builder import Builder, Features, at_stride


def v1(net: Builder, features: Sequence[Features], filters: int = 1024) -> Iterator[Features]:
    """The four convolutions that YOLOv1 adds to its pretrained trunk."""
    for stride in (1, 2, 1, 1):
        net.conv(filters, 3, stride)
    yield net.last


def single(net: Builder, features: Sequence[Features], filters: int) -> Iterator[Features]:
    """One convolution, as in YOLOv1-tiny and v2-tiny."""
    yield net.conv(filters, 3)


def passthrough(
    net: Builder, features: Sequence[Features], filters: int = 1024, passthrough: bool = True
) -> Iterator[Features]:
    """YOLOv2: three convolutions. The `passthrough` reorganises the next finer map to their grid, and joins it in."""
    net.conv(filters, 3)
    deep = net.conv(filters, 3)
    if passthrough:
        net.route(at_stride(features, deep.stride // 2))
        net.conv(64, 1)
        net.route(net.add(specs.Reorg(2)), deep)
    yield net.conv(filters, 3)


def pyramid(
    net: Builder, features: Sequence[Features], widths: Sequence[int], repeats: int = 2, spp: bool = False
) -> Iterator[Features]:
    """YOLOv3: one level for each of `widths`, each twice as fine as the one before."""
    if spp and repeats < 1:
        raise InputError("neck.spp needs neck.repeats of at least 1.")
    branch = None
    for level, width in enumerate(_some(widths), 1):
        if branch:
            _merge_finer(net, branch, features, width)
        if spp and not branch:
            net.bottlenecks(width)
            _pool_pyramid(net, net.conv(width, 1))
            net.bottlenecks(width, repeats - 1)
        else:
            net.bottlenecks(width, repeats)
        branch = net.conv(width, 1)
        if level == len(widths) or not net.wants_one_map:
            yield net.conv(2 * width, 3)


def lite(net: Builder, features: Sequence[Features], widths: Sequence[int]) -> Iterator[Features]:
    """A thin pyramid, for a pretrained backbone."""
    branch = None
    for level, width in enumerate(_some(widths), 1):
        if branch:
            _merge_finer(net, branch, features, width)
        branch = net.conv(width, 1)
        if level == len(widths) or not net.wants_one_map:
            yield net.conv(2 * width, 3)


def pan(
    net: Builder, features: Sequence[Features], widths: Sequence[int] = (64, 64, 32), refine: specs.Index = 2
) -> Iterator[Features]:
    """A path aggregation network: a pyramid from coarse to fine and back, with two branches at each level.

    The head predicts boxes from one branch, and objectness and classes from the other. For a YOLOv3 head, the `refine`
    coarsest levels first draft their boxes, and both branches learn what the finest level shows along their edges.
    """
    if features[0].stride * 2 ** (len(_some(widths)) - 1) == 2 * net.last.stride:  # the backbone ends a level early
        units.conv(net, widths[0], 3, stride=2)
        units.residual(net)
    levels = [net.last if net.last.channels == widths[0] else units.conv(net, widths[0])]
    for width in widths[1:]:
        finer = at_stride(features, net.last.stride // 2)
        if net.last.channels != width:
            units.conv(net, width)
        net.route(net.upsample(), finer)
        levels.append(units.fuse(net, width))
    for level in reversed(range(0 if net.wants_one_map else len(levels) - 1)):
        net.route(units.conv(net, net.last.channels, 3, stride=2), levels[level])
        levels[level] = units.fuse(net, widths[level])
    yield from _branches(net, levels[-1:] if net.wants_one_map else levels, 0 if net.wants_one_map else refine)


def _branches(net: Builder, levels: Sequence[Features], refine: int) -> Iterator[Features]:
    finest = levels[-1]
    if refine:
        net.route(finest)
        edges = units.conv(net, 4 * max(finest.channels // 4, 1), 3)
    for level, source in enumerate(levels):
        net.route(source)
        for_boxes, for_scores, draft = units.conv(net, finest.channels, 3), [], None
        if level < refine:
            draft = net.output(4).layer  # the head gives it four filters for each anchor
            net.route(net.add(specs.BoxEdges(edges.layer)), for_boxes)
            for_boxes = units.conv(net, 2 * finest.channels)
            for_scores.append(for_boxes)
        net.route(source)
        for_scores.append(units.conv(net, source.channels))
        if net.for_scores:
            for_scores.append(units.resampled(net, net.for_scores, source.stride))
        yield net.branches(for_boxes, *for_scores, draft=draft)


def pyramid_tiny(net: Builder, features: Sequence[Features]) -> Iterator[Features]:
    """YOLOv3-tiny: two levels."""
    branch = net.conv(256, 1)
    if not net.wants_one_map:
        yield net.conv(512, 3)
    _merge_finer(net, branch, features, 128)
    yield net.conv(256, 3)


def _some(widths: Sequence[int]) -> Sequence[int]:
    if not widths:
        raise InputError("neck.widths needs a width for each level, such as [256,128].")
    return widths


def _merge_finer(net: Builder, branch: Features, features: Sequence[Features], filters: int) -> None:
    finer = at_stride(features, branch.stride // 2)
    net.route(branch)
    net.conv(filters, 1)
    net.route(net.upsample(), finer)


def _pool_pyramid(net: Builder, source: Features) -> None:
    pooled = [net.pool(5, stride=1)]
    for size in (9, 13):
        net.route(source)
        pooled.append(net.pool(size, stride=1))
    net.route(*reversed(pooled), source)
