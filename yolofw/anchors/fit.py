"""Anchors that suit a data set: k-means on box sizes, then an ascent of mean IoU itself."""

from typing import Literal, NamedTuple

import numpy as np

from yolofw.errors import InputError
from yolofw.runtime.terminal import log

Distance = Literal["iou", "euclidean"]

RECALL_IOU = 0.5
# Several starts compete on a small sample and the winner is finished on a large one, which bounds the time.
_STARTS = 8
_START_SAMPLE, _FINAL_SAMPLE = 3_000, 30_000
_LLOYD_STEPS, _ASCENT_STEPS = 30, 60


class Quality(NamedTuple):
    mean_iou: float  # of each box with its best anchor
    recall: float  # the share of boxes whose best anchor has an IoU above RECALL_IOU


def fit_anchors(
    sizes: np.ndarray, k: int, *, distance: Distance = "iou", refine: bool = True, seed: int = 0
) -> np.ndarray:
    """The (k, 2) widths and heights, by rising area, that suit the (M, 2) `sizes`."""
    sizes = np.asarray(sizes, np.float32).reshape(-1, 2)
    sizes = sizes[(np.isfinite(sizes) & (sizes > 0)).all(axis=1)]
    if k < 1 or not len(sizes):
        raise InputError(f"Cannot fit {k} anchors to {len(sizes)} boxes: both must be at least 1.")
    random = np.random.default_rng(seed)
    sample = sizes[random.choice(len(sizes), min(len(sizes), _FINAL_SAMPLE), replace=False)]
    distinct = np.unique(sample.view(np.complex64)).view(np.float32).reshape(-1, 2)
    if len(distinct) <= k:
        return _by_area(_padded(distinct, k))
    if distance == "euclidean":
        starts = [_euclidean_clusters(sample, k, seed)]
    else:
        starts = [_iou_clusters(sample[:_START_SAMPLE], _seeds(distinct, k, random)) for _ in range(_STARTS)]
    if refine:
        starts = [refine_anchors(sample[:_START_SAMPLE], start) for start in starts]
    best = max(starts, key=lambda anchors: anchor_quality(sample, anchors).mean_iou)
    if refine:
        return refine_anchors(sample, best)
    return _by_area(_iou_clusters(sample, best) if distance == "iou" else best)


def refine_anchors(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Anchors of at least the same mean IoU, by rising area. The means of clusters are not its maximum.

    IoU has a kink wherever a side equals a box's, so steps follow only the gradient's sign (Rprop).
    """
    sides = np.ascontiguousarray(sizes.T, np.float32)
    steps, last_signs = np.full(anchors.shape, 0.05), np.zeros(anchors.shape)
    best, best_iou = anchors, 0.0
    for _ in range(_ASCENT_STEPS):
        mean_iou, gradient = _mean_iou_and_gradient(sides, anchors.astype(np.float32))
        if mean_iou > best_iou:
            best, best_iou = anchors, mean_iou
        signs = np.sign(gradient)
        steps = np.minimum(steps * np.where(signs * last_signs < 0, 0.6, 1.2), 0.2)
        anchors, last_signs = anchors * np.exp(signs * steps), signs
    return _by_area(best)


def best_anchors(sizes: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the (M, 2) sizes, the anchor of highest IoU when both share a centre, and that IoU."""
    widths, heights = np.ascontiguousarray(sizes.T, np.float32)
    areas = widths * heights
    owners, best = np.zeros(len(sizes), np.int32), np.zeros(len(sizes), np.float32)
    # One anchor at a time: faster than a reduction over k, and the memory does not grow with k.
    for index, (width, height) in enumerate(np.asarray(anchors, np.float32)):
        shared = np.minimum(widths, width) * np.minimum(heights, height)
        ious = shared / (areas + width * height - shared)
        np.maximum(owners, (ious > best) * np.int32(index), out=owners)
        np.maximum(best, ious, out=best)
    return owners, best


def anchor_quality(sizes: np.ndarray, anchors: np.ndarray) -> Quality:
    ious = best_anchors(sizes, anchors)[1]
    return Quality(float(ious.mean(dtype=np.float64)), float((ious > RECALL_IOU).mean()))


def _mean_iou_and_gradient(sides: np.ndarray, anchors: np.ndarray) -> tuple[float, np.ndarray]:
    """`sides` is (2, M). The gradient is with respect to the logarithms of the anchors' sides."""
    owners, ious = best_anchors(sides.T, anchors)
    owned = anchors.T.take(owners, axis=1)
    shared = np.minimum(owned, sides).prod(axis=0)
    slopes = ious * ((owned < sides) * (1 + ious) - ious * owned.prod(axis=0) / shared)
    return float(ious.mean(dtype=np.float64)), _sums(slopes, owners, len(anchors))


def _seeds(distinct: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
    """k-means++ with the distance 1 - IoU."""
    chosen = [random.integers(len(distinct))]
    distances = np.ones(len(distinct))
    for _ in range(k - 1):
        distances = np.minimum(distances, 1 - best_anchors(distinct, distinct[chosen[-1:]])[1])
        weights = distances**2 + 1e-12  # sizes that differ by a rounding error have no distance
        chosen.append(random.choice(len(distinct), p=weights / weights.sum()))
    return distinct[chosen]


def _iou_clusters(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Lloyd's algorithm. An anchor that loses all its boxes stays where it is."""
    sides = np.ascontiguousarray(sizes.T)
    for _ in range(_LLOYD_STEPS):
        owners = best_anchors(sides.T, anchors)[0]
        members = np.bincount(owners, minlength=len(anchors))[:, None]
        anchors = np.where(members, _sums(sides, owners, len(anchors)) / np.maximum(members, 1), anchors)
    return anchors


def _euclidean_clusters(sizes: np.ndarray, k: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    return KMeans(k, n_init=3, random_state=seed).fit(sizes.astype(np.float64)).cluster_centers_


def _sums(values: np.ndarray, owners: np.ndarray, k: int) -> np.ndarray:
    """The (2, M) values added up for each anchor, as (k, 2)."""
    return np.column_stack([np.bincount(owners, row, k) for row in values])


def _padded(distinct: np.ndarray, k: int) -> np.ndarray:
    """Every size, then larger and smaller copies, which suit the boxes that augmentation rescales."""
    if len(distinct) < k:
        log.info("The boxes have %d distinct sizes for %d anchors: the rest are rescaled.", len(distinct), k)
    rounds, sources = np.divmod(np.arange(k), len(distinct))
    exponents = np.ceil(rounds / 2) * np.where(rounds % 2, -1, 1)
    return distinct[sources] * 1.5 ** (exponents / max(1, np.abs(exponents).max()))[:, None]


def _by_area(anchors: np.ndarray) -> np.ndarray:
    return anchors[np.argsort(anchors.prod(axis=1), kind="stable")].astype(np.float64)
