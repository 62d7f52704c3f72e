"""The types that cross package boundaries. Boxes are always corners (x1, y1, x2, y2) in pixels."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

FilePath = str | PathLike[str]
Resize = Literal["letterbox", "stretch"]
Size = tuple[int, int]
"""Width, then height."""


@dataclass(frozen=True)
class Detections:
    """What was found in one image, by falling score, in that image's pixels."""

    boxes: np.ndarray  # (D, 4) float32
    scores: np.ndarray  # (D,) float32
    labels: np.ndarray  # (D,) int64, indices into `classes`
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        """The class name of each detection."""
        return [self.classes[label] for label in self.labels]


class Targets(NamedTuple):
    """The objects of a batch in network input pixels, padded to one length per image."""

    boxes: Tensor  # (N, T, 4)
    labels: Tensor  # (N, T) int64
    valid: Tensor  # (N, T) bool, False for padding

    def to(self, device: object) -> Targets:
        return Targets(*(part.to(device, non_blocking=True) for part in self))  # type: ignore[call-overload]
