"""Labels that are wrong on purpose. They show what errors look like to this model on this data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolofw.data.annotations import Annotations
from yolofw.evaluation.label_errors.overlaps import crowding, with_boxes
from yolofw.evaluation.matching import row_overlaps

_OF_EACH_KIND, _OF_EACH_LABEL = 3000, 20  # at most
_EDGE_SPREAD = 0.3  # the standard deviation of a loose edge, as a share of the box's side
_LOOSE_IOU = 0.65  # a box that fits its object better than this is not wrong
_CLEAR_IOU = 0.25  # a box that overlaps a label by more is not on nothing
_MOST_LEARNT = 0.5


class Trial(NamedTuple):
    """Labels to judge. Each is judged alone, as if all the true labels but its source were there too."""

    labels: Annotations
    sources: np.ndarray  # (M,) the row of the true label that each stands for, or -1


def make_decoys(labels: Annotations, random: np.random.Generator) -> list[Trial]:
    """Copies of random `labels`: one set with loose boxes, one on nothing, and one with other classes."""
    rows = np.sort(random.integers(len(labels.labels), size=min(_OF_EACH_KIND, _OF_EACH_LABEL * len(labels.labels))))
    drawn = with_boxes(labels, labels.box_images[rows], labels.boxes[rows], labels.labels[rows])
    sides, sizes = drawn.boxes[:, 2:] - drawn.boxes[:, :2], drawn.sizes[drawn.box_images]

    outwards = random.normal(0, _EDGE_SPREAD, drawn.boxes.shape).clip(-0.45, 1)  # no two edges can cross
    loose = (drawn.boxes + outwards * np.hstack([-sides, sides])).clip(0, np.tile(sizes, 2))
    wrong = row_overlaps(loose, drawn.boxes) < _LOOSE_IOU
    decoys = [Trial(replace(drawn, boxes=loose).select_boxes(wrong), rows[wrong])]

    corners, no_sources = random.random(sides.shape) * (sizes - sides), np.full(len(rows), -1)
    moved = replace(drawn, boxes=np.hstack([corners, corners + sides]))
    clear = crowding(moved, no_sources, labels) < _CLEAR_IOU
    decoys.append(Trial(moved.select_boxes(clear), no_sources[clear]))

    if (classes := len(labels.classes)) > 1:
        others = (drawn.labels + random.integers(1, classes, len(rows))) % classes
        decoys.append(Trial(replace(drawn, labels=others), rows))
    return decoys


def learnt_shares(count: int) -> np.ndarray:
    """How far a model would have learnt each of so many errors, had it been trained on them: mostly very little."""
    return _MOST_LEARNT * np.random.default_rng(0).random(count) ** 2
