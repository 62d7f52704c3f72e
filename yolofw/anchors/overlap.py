"""How well anchors fit boxes: the IoU of two shapes that share a centre."""

from typing import NamedTuple

import numpy as np

RECALL_IOU = 0.5


class Quality(NamedTuple):
    mean_iou: float  # of each box with its best anchor
    recall: float  # the share of boxes whose best anchor has an IoU above RECALL_IOU


def best_anchors(sizes: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the (M, 2) sizes, the index of the anchor of highest IoU, and that IoU."""
    widths, heights = np.ascontiguousarray(sizes.T, np.float32)
    areas = widths * heights
    owners, best = np.zeros(len(sizes), np.int32), np.zeros(len(sizes), np.float32)
    # One anchor at a time, so that memory does not grow with their number.
    for index, (width, height) in enumerate(np.asarray(anchors, np.float32)):
        shared = np.minimum(widths, width) * np.minimum(heights, height)
        ious = shared / (areas + width * height - shared)
        np.maximum(owners, (ious > best) * np.int32(index), out=owners)
        np.maximum(best, ious, out=best)
    return owners, best


def anchor_quality(sizes: np.ndarray, anchors: np.ndarray) -> Quality:
    ious = best_anchors(sizes, anchors)[1]
    return Quality(float(ious.mean(dtype=np.float64)), float((ious > RECALL_IOU).mean()))
