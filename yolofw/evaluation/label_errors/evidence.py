"""What the detections say about each label."""

from typing import NamedTuple

import numpy as np

from yolofw.data.annotations import Annotations
from yolofw.evaluation.label_errors.decoys import Trial
from yolofw.evaluation.label_errors.overlaps import SAME_OBJECT_IOU, all_pairs, crowding, highest
from yolofw.evaluation.label_errors.usual import Usual, at_border
from yolofw.evaluation.matching import Nearest, Pairs
from yolofw.evaluation.table import DetectionTable

_IOU_LEVELS = (0.25, 0.4, 0.55, 0.7, 0.8)
_RIVAL_IOU = 0.4  # a small object's box fits loosely, and more so when the model is in doubt about it


class Witness(NamedTuple):
    """For each of M labels, the detection that has the best mix of score and IoU."""

    rows: np.ndarray  # (M,) of the table, or -1
    scores: np.ndarray  # (M,) 0 without a detection
    overlaps: np.ndarray  # (M,)


class Evidence:
    """The detections on each label of a trial: those of its `own` class, and `other` ones that have no label.

    `nearest` is each detection's nearest true label of its class.
    """

    def __init__(self, trial: Trial, table: DetectionTable, nearest: Nearest) -> None:
        (self._labels, self._sources), count = trial, len(trial.sources)
        pairs = all_pairs(trial.labels, table, _IOU_LEVELS[0])
        same_class = table.labels[pairs.detections] == trial.labels.labels[pairs.objects]
        owners, fits = nearest.objects[pairs.detections], nearest.overlaps[pairs.detections]
        free = (owners == trial.sources[pairs.objects]) | (fits <= SAME_OBJECT_IOU)
        own = pairs.select(same_class)  # a neighbour's counts too, since two close objects may get one between them
        other = pairs.select(~same_class & free & (pairs.overlaps > _RIVAL_IOU))
        self.own, self.other = _witness(own, table, count), _witness(other, table, count)
        scores = table.scores[own.detections]
        self._scores_by_level = [highest(own.objects, scores * (own.overlaps >= iou), count) for iou in _IOU_LEVELS]
        neighbours = pairs.select(same_class & ~free)  # non-maximum suppression may have kept these instead
        self._suppressing = highest(
            neighbours.objects, table.scores[neighbours.detections] * neighbours.overlaps, count
        )

    def learn_classes(self, shares: np.ndarray) -> None:
        """Moves a share of each rival's score to the label's own class, as training on a wrong class does."""
        own, other = self.own, self.other
        learnt = shares * other.scores
        self._scores_by_level = [
            np.maximum(scores, learnt * (other.overlaps >= iou))
            for scores, iou in zip(self._scores_by_level, _IOU_LEVELS, strict=True)
        ]
        self.own = own._replace(overlaps=np.where(learnt > own.scores, other.overlaps, own.overlaps))
        self.other = other._replace(scores=other.scores - learnt)

    def features(self, truth: Annotations, usual: Usual) -> np.ndarray:
        """(M, F) how well each label is detected, and then what would excuse a poor detection."""
        labels = self._labels
        areas = (labels.boxes[:, 2:] - labels.boxes[:, :2]).clip(min=1).prod(axis=1)
        return np.column_stack(
            [
                *map(usual.logit, (*self._scores_by_level, self.other.scores)),
                self.own.overlaps,
                usual.oddness(labels.boxes, labels.labels),
                usual.logit(usual.scores[labels.labels]),
                usual.overlaps[labels.labels],
                self._suppressing,
                at_border(labels.boxes, labels.sizes[labels.box_images]),
                crowding(labels, self._sources, truth),
                np.log(areas / labels.sizes[labels.box_images].clip(min=1).prod(axis=1)),
            ]
        )


def _witness(pairs: Pairs, table: DetectionTable, labels: int) -> Witness:
    ranked = pairs.select(np.argsort(-table.scores[pairs.detections] * pairs.overlaps**2, kind="stable"))
    best = ranked.select(np.unique(ranked.objects, return_index=True)[1])
    witness = Witness(np.full(labels, -1), np.zeros(labels), np.zeros(labels))
    for column, values in zip(witness, (best.detections, table.scores[best.detections], best.overlaps), strict=True):
        column[best.objects] = values
    return witness
