"""Box geometry on tensors. Boxes are (..., 4) corners, sizes (..., 2); leading dimensions broadcast."""

import torch
from torch import Tensor

_TINY = 1e-9  # keeps the ratios of empty boxes at 0 instead of NaN


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def from_centres(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1)


def area(size: Tensor) -> Tensor:
    # Not `prod`, whose gradient asks the host whether any factor is zero.
    return size[..., 0] * size[..., 1]


def intersection(first: Tensor, second: Tensor) -> Tensor:
    width = torch.minimum(first[..., 2], second[..., 2]) - torch.maximum(first[..., 0], second[..., 0])
    height = torch.minimum(first[..., 3], second[..., 3]) - torch.maximum(first[..., 1], second[..., 1])
    return width.clamp(min=0) * height.clamp(min=0)


def union(first: Tensor, second: Tensor, shared: Tensor) -> Tensor:
    return (area(sizes(first)) + area(sizes(second)) - shared).clamp(min=_TINY)


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = intersection(first, second)
    return shared / union(first, second, shared)


def shape_iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of two sizes centred on one point."""
    shared = area(torch.minimum(first, second))
    return shared / (area(first) + area(second) - shared).clamp(min=_TINY)


def enclosing_size(first: Tensor, second: Tensor) -> Tensor:
    far = torch.maximum(first[..., 2:], second[..., 2:])
    return (far - torch.minimum(first[..., :2], second[..., :2])).clamp(min=_TINY**0.5)
