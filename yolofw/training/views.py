"""Augmenting the features of a frozen backbone, so that a replayed image never looks quite the same twice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from yolofw import boxes
from yolofw.data.augment.geometry import worth_learning

_LEAST_SHARE = 1 / 3  # of a side, that each of two spliced views fills


class View(NamedTuple):
    """An augmented image as the backbone has seen it."""

    maps: list[Tensor]  # each (H, W, C), by rising stride
    boxes: Tensor  # (T, 4) corners in input pixels
    labels: Tensor


def mirrored(view: View, strides: Sequence[int]) -> View:
    """The view flipped from left to right."""
    width = view.maps[-1].shape[1] * strides[-1]
    left, top, right, bottom = view.boxes.unbind(1)
    corners = torch.stack([width - right, top, width - left, bottom], dim=1)
    return View([each.flip(1) for each in view.maps], corners, view.labels)


def spliced(first: View, second: View, strides: Sequence[int], min_visible: float, random: np.random.Generator) -> View:
    """A view of the same size, made of a random strip of each, side by side or one above the other."""
    axis = int(random.integers(2))
    cells = first.maps[-1].shape[axis]
    least = int(cells * _LEAST_SHARE)
    seam = int(random.integers(least, cells - least + 1))
    scales = [strides[-1] // stride for stride in strides]
    maps, corners, labels = [], [], []
    for view, place, length in ((first, 0, seam), (second, seam, cells - seam)):
        start = int(random.integers(cells - length + 1))
        maps.append([each.narrow(axis, start * by, length * by) for each, by in zip(view.maps, scales, strict=True)])
        moved = view.boxes.clone()
        moved[:, 1 - axis :: 2] += (place - start) * strides[-1]
        whole = boxes.sizes(moved)
        moved[:, 1 - axis :: 2].clamp_(place * strides[-1], (place + length) * strides[-1])
        kept = worth_learning(whole, boxes.sizes(moved), min_visible)
        corners.append(moved[kept])
        labels.append(view.labels[kept])
    return View([torch.cat(pair, dim=axis) for pair in zip(*maps, strict=True)], torch.cat(corners), torch.cat(labels))
