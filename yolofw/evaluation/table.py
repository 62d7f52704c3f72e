"""The detections of a whole split as flat arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from yolofw.structures import Detections


@dataclass(frozen=True)
class DetectionTable:
    """D detections in the terms of one `Annotations`. Among equal scores, the earlier row goes first."""

    images: np.ndarray  # (D,) int64: indices into the annotations' images
    boxes: np.ndarray  # (D, 4) float64: corners in 0-based source pixels
    scores: np.ndarray  # (D,) float64
    labels: np.ndarray  # (D,) int64: indices into the annotations' classes

    def __len__(self) -> int:
        return len(self.scores)

    @classmethod
    def from_images(cls, detections: Mapping[int, Detections], label_map: np.ndarray | None = None) -> Self:
        """Joins detections keyed by image index, ordered by image however they were gathered.

        `label_map` gives the data's label for each class of the model; -1 drops that class.
        """
        images = sorted(detections)
        found = [detections[image] for image in images]
        labels = np.concatenate([np.empty(0, np.int64), *(each.labels for each in found)])
        table = cls(
            images=np.repeat(np.array(images, np.int64), np.array([len(each) for each in found], np.int64)),
            boxes=np.concatenate([np.empty((0, 4)), *(each.boxes for each in found)]),
            scores=np.concatenate([np.empty(0), *(each.scores for each in found)]),
            labels=labels if label_map is None else np.asarray(label_map, np.int64)[labels],
        )
        return table.select(table.labels >= 0)

    def select(self, rows: np.ndarray) -> Self:
        """The rows that a mask or a list of indices picks."""
        return type(self)(self.images[rows], self.boxes[rows], self.scores[rows], self.labels[rows])

    def by_falling_score(self) -> Self:
        return self.select(np.argsort(-self.scores, kind="stable"))
