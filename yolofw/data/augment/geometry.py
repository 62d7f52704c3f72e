"""Where source images land on a batch's canvas, and what that does to their pixels and boxes.

Every output image is four tiles around a split point. Without mosaic the first tile covers it all.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from yolofw.data.augment.settings import Augmentation
from yolofw.structures import Size

TILES = 4
_SMALLEST_SIDE = 1.0  # pixels
_Sizes = TypeVar("_Sizes", np.ndarray, Tensor)


class Draws(NamedTuple):
    """The random choices for N output images, made before any image is read."""

    sources: np.ndarray  # (N, 4) the row of the batch that each tile shows
    splits: np.ndarray  # (N, 2) as fractions of the canvas
    uniform: np.ndarray  # (N, 4, 4, 2) in -1..1: two draws for jitter, one for place and one for shift
    zooms: np.ndarray  # (N, 4)
    flips: np.ndarray  # (N, 4) bool


class Tiles(NamedTuple):
    """A tile shows canvas = source * scale + offset, within its region. A flip is a negative scale."""

    scales: np.ndarray  # (N, 4, 2)
    offsets: np.ndarray  # (N, 4, 2)
    regions: np.ndarray  # (N, 4, 4) corners


def draw(random: np.random.Generator, count: int, settings: Augmentation, mosaic: float) -> Draws:
    rows = np.arange(count)[:, None]
    # Partners come from the same four rows, so a mosaic needs no image that the batch does not hold.
    partners = (rows - rows % TILES + (rows + np.arange(TILES)) % TILES) % count
    least, most = np.log(sorted(settings.scale))
    tiled = random.random((count, 1)) < mosaic
    return Draws(
        sources=np.where(tiled, partners, rows),
        splits=np.where(tiled, random.uniform(0.25, 0.75, (count, 2)), 1.0),
        uniform=random.uniform(-1, 1, (count, TILES, 4, 2)),
        zooms=np.exp(random.uniform(least, most, (count, TILES))),
        flips=random.random((count, TILES)) < settings.flip,
    )


def place(draws: Draws, sizes: np.ndarray, fitted: np.ndarray, canvas: Size, settings: Augmentation) -> Tiles:
    """Scales, shifts and flips each tile's source onto the canvas.

    `sizes` (N, 4, 2) are those of each tile's source, and `fitted` what they would be without augmentation.
    """
    edges = np.stack(
        [np.zeros_like(draws.splits), np.round(draws.splits * canvas), np.broadcast_to(canvas, draws.splits.shape)],
        axis=1,
    )
    regions = np.stack(
        [edges[:, [0, 1, 0, 1], 0], edges[:, [0, 0, 1, 1], 1], edges[:, [1, 2, 1, 2], 0], edges[:, [1, 1, 2, 2], 1]],
        axis=-1,
    )
    first, second, position, shift = np.moveaxis(draws.uniform, 2, 0)
    if settings.geometry == "crop":
        near, far = first * settings.jitter, 1 + second * settings.jitter
        shown = np.array(canvas) / (far - near)
        corners = -near * shown
    else:
        distorted = fitted * (1 + first * settings.jitter)
        shown = distorted * (fitted.max(-1) / distorted.max(-1) * draws.zooms)[..., None]
        slack = regions[..., 2:] - regions[..., :2] - shown
        still = not (settings.shift or settings.jitter) and settings.scale == (1, 1)  # centred, as in validation
        share_of_slack = 0.5 if still else (position + 1) / 2
        corners = regions[..., :2] + slack * share_of_slack + shift * settings.shift * np.array(canvas)
    scales = shown / sizes
    corners[..., 0] += draws.flips * shown[..., 0]
    scales[..., 0] *= np.where(draws.flips, -1, 1)
    return Tiles(scales, corners, regions)


def move_boxes(boxes: np.ndarray, tiles: Tiles, min_visible: float) -> tuple[np.ndarray, np.ndarray]:
    """Moves (M, 4) boxes onto the canvas and clips each to its tile. Also tells which are still worth learning."""
    first, second = (corner * tiles.scales + tiles.offsets for corner in (boxes[:, :2], boxes[:, 2:]))
    ends = np.minimum(first, second), np.maximum(first, second)
    near, far = (end.clip(tiles.regions[:, :2], tiles.regions[:, 2:]) for end in ends)
    return np.hstack([near, far]), worth_learning(ends[1] - ends[0], far - near, min_visible)


def worth_learning(whole: _Sizes, visible: _Sizes, min_visible: float) -> _Sizes:
    """Which boxes are kept, now that they have been cut from the (M, 2) sizes `whole` to the sizes `visible`."""
    no_sliver = (visible > 0) & ((visible >= whole) | (visible >= _SMALLEST_SIDE))
    return no_sliver.all(1) & (visible.prod(1) >= min_visible * whole.prod(1))


def sampling_lines(
    tiles: Tiles, sizes: np.ndarray, tops: np.ndarray, atlas: Size, canvas: Size, repeat_edges: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Where in the atlas, in -1..1, each canvas column and row samples. Sources lie there at (0, `tops`).

    Returns x as (N, 2, W), above and below the split, and y as (N, 2, H), left and right of it.
    """
    lines = []
    for axis, (before, after) in enumerate([([0, 2], [1, 3]), ([0, 1], [2, 3])]):
        pixels = np.arange(canvas[axis], dtype=np.float32) + 0.5
        offsets, scales, lengths = (
            part[..., axis, None].astype(np.float32) for part in (tiles.offsets, tiles.scales, sizes)
        )
        source = (pixels - offsets) / scales
        line = (source.clip(0.5, lengths - 0.5) + (tops[..., None].astype(np.float32) if axis else 0)) * (
            2 / atlas[axis]
        ) - 1
        if not repeat_edges:  # outside its source, a line samples between the atlas's two last, grey, ones
            line = np.where((source < 0) | (source > lengths), 1 - 2 / atlas[axis], line)
        split = tiles.regions[:, 0, 2 + axis, None, None]
        lines.append(np.where(pixels < split, line[:, before], line[:, after]).astype(np.float32))
    return lines[0], lines[1]
