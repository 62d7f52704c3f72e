"""The pictures of `yolofw inspect`, each a sheet of tiles as (H, W, 3) uint8 RGB."""

from collections.abc import Sequence

import cv2
import numpy as np

from yolofw.data.annotations import Annotations
from yolofw.data.augment import Batch
from yolofw.data.images import read_image
from yolofw.data.resize import CANVAS_GREY, Placement, fitted_sizes, resize_image
from yolofw.errors import InputError
from yolofw.models.coders import Coder
from yolofw.models.specs import ModelSpec
from yolofw.reports.drawing import class_colour, draw_boxes
from yolofw.reports.learnability import Responsibility
from yolofw.structures import Size

_TILE, _GRID_TILE, _GAP = 400, 608, 6
_COLUMNS, _SAMPLES, _GRID_TILES = 3, 9, 6
_MOST_CAPTIONS = 40  # in one tile
_WHITE, _RED = (255, 255, 255), (255, 40, 40)


def labelled_samples(annotations: Annotations, random: np.random.Generator) -> np.ndarray:
    """Random images with every box, those that training leaves out included."""
    tiles = []
    for image in random.permutation(len(annotations))[:_SAMPLES]:
        rows = annotations.rows(image)
        notes = np.select(
            [annotations.crowd[rows], annotations.difficult[rows]], [" (crowd)", " (difficult)"], ""
        )
        labels, scale = annotations.labels[rows], _tile_size(annotations.sizes[image], _TILE)
        names = [annotations.classes[label] + note for label, note in zip(labels, notes, strict=True)]
        boxes = annotations.boxes[rows] * np.tile(scale / annotations.sizes[image], 2)
        tiles.append(_labelled(_pixels(annotations, image, scale), boxes, labels, names))
    return _sheet(tiles, _COLUMNS)


def augmented_batch(batch: Batch, classes: Sequence[str]) -> np.ndarray:
    images = (batch.images.float().permute(0, 2, 3, 1) * 255).round().byte().numpy()
    tiles = []
    for image, boxes, labels, valid in zip(
        images[:_SAMPLES], *(part.numpy() for part in batch.targets), strict=False
    ):
        size = _tile_size(image.shape[1::-1], _TILE)
        scaled = boxes[valid] * np.tile(np.divide(size, image.shape[1::-1]), 2)
        tiles.append(
            _labelled(resize_image(image, size), scaled, labels[valid], [classes[n] for n in labels[valid]])
        )
    return _sheet(tiles, _COLUMNS)


def responsible_cells(
    annotations: Annotations,
    spec: ModelSpec,
    coder: Coder,
    assigned: Responsibility,
    random: np.random.Generator,
) -> np.ndarray:
    """A tile for each level of a few images. The first has an object that lost its slot, if any has."""
    with_losers = random.permutation(np.unique(annotations.box_images[~assigned.trained]))[:1]
    others = random.permutation(np.setdiff1d(annotations.box_images, with_losers))
    slots = coder.slots(coder.blank_outputs(1))
    cells, strides, priors = slots.cells.numpy(), slots.strides.numpy(), slots.priors.numpy()
    level_ends = np.cumsum(np.prod(coder.grids, axis=1) * coder.slots_per_cell)
    size = _tile_size(spec.input_size, _GRID_TILE)
    scale = np.tile(np.divide(size, spec.input_size), 2)
    cell_boxes = np.hstack([cells * strides, (cells + 1) * strides]) * scale
    anchor_boxes = (np.tile((cells + 0.5) * strides, 2) + np.hstack([-priors, priors]) / 2) * scale
    tiles = []
    for image in np.append(with_losers, others)[: max(_GRID_TILES // len(coder.grids), 1)]:
        rows, canvas = (
            np.arange(len(assigned.slots))[annotations.rows(image)],
            _input(annotations, image, spec),
        )
        levels = np.searchsorted(level_ends, assigned.slots[rows], side="right")
        for level, grid in enumerate(coder.grids):
            own = rows[levels == level]
            won, lost = own[assigned.trained[own]], own[~assigned.trained[own]]
            tile = _gridded(
                resize_image(canvas, size), grid, cell_boxes[assigned.slots[won]], annotations.labels[won]
            )
            _outline(tile, anchor_boxes[assigned.slots[won]] if spec.version > 1 else [], _WHITE, 1)
            tile = draw_boxes(tile, assigned.boxes[won] * scale, annotations.labels[won], [""] * len(won))
            _outline(tile, assigned.boxes[lost] * scale, _RED, 3, crossed=True)
            title = f"{annotations.image_ids[image]}: {grid[1]}x{grid[0]} cells"
            tiles.append(draw_boxes(tile, np.zeros(4), np.zeros(1, int), [title]))
    return _sheet(tiles, len(coder.grids) if len(coder.grids) > 1 else 2)


def _tile_size(size: np.ndarray | Sequence[int], side: int) -> Size:
    width, height = fitted_sizes(np.asarray(size), (side, side), "letterbox").tolist()
    return width, height


def _pixels(annotations: Annotations, image: int, size: Size) -> np.ndarray:
    """Grey where the image is absent or damaged."""
    try:
        pixels = read_image(
            annotations.files[image], ignore_exif=annotations.ignore_exif[image], at_least=size
        )
    except InputError:
        return np.full((size[1], size[0], 3), CANVAS_GREY // 2, np.uint8)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _input(annotations: Annotations, image: int, spec: ModelSpec) -> np.ndarray:
    placement = Placement.centred(tuple(annotations.sizes[image]), spec.input_size, spec.resize)
    canvas = np.empty((*spec.input_size[::-1], 3), np.uint8)
    placement.paste(_pixels(annotations, image, placement.fitted), canvas)
    return canvas


def _labelled(tile: np.ndarray, boxes: np.ndarray, labels: np.ndarray, names: list[str]) -> np.ndarray:
    return draw_boxes(tile, boxes, labels, [name * (row < _MOST_CAPTIONS) for row, name in enumerate(names)])


def _gridded(tile: np.ndarray, grid: Sequence[int], cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Darkened, with the lines of a grid of rows and columns, and the given cells in their class's colour."""
    overlay = np.zeros_like(tile)
    overlay[np.linspace(0, tile.shape[0] - 1, grid[0] + 1).round().astype(int)] = 110
    overlay[:, np.linspace(0, tile.shape[1] - 1, grid[1] + 1).round().astype(int)] = 110
    for corners, label in zip(cells, labels.tolist(), strict=True):
        _outline(overlay, [corners], class_colour(label), cv2.FILLED)
    return cv2.addWeighted(tile, 0.5, overlay, 0.5, 0)


def _outline(
    tile: np.ndarray,
    boxes: np.ndarray | list,
    colour: tuple[int, int, int],
    thickness: int,
    crossed: bool = False,
) -> None:
    for left, top, right, bottom in np.clip(boxes, -1e4, 1e4).round().astype(int).tolist():
        cv2.rectangle(tile, (left, top), (right, bottom), colour, thickness)
        if crossed:
            cv2.polylines(
                tile,
                np.array([[[left, top], [right, bottom]], [[left, bottom], [right, top]]]),
                False,
                colour,
            )


def _sheet(tiles: Sequence[np.ndarray], columns: int) -> np.ndarray:
    height, width = (max(tile.shape[axis] for tile in tiles) + _GAP for axis in (0, 1))
    sheet = np.full((-(-len(tiles) // columns) * height, min(columns, len(tiles)) * width, 3), 255, np.uint8)
    for number, tile in enumerate(tiles):
        top, left = number // columns * height, number % columns * width
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return sheet[:-_GAP, :-_GAP]
