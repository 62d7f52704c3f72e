"""Muon (Jordan and others, 2024): momentum whose singular values are all set near 1 before each step.

PyTorch's own takes only two-dimensional weights, and cannot skip a step without asking the host.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_POLYNOMIAL = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_BLOCK_ROWS = 64  # filters made orthogonal together; the cost grows in proportion
_UPDATE_RMS = 0.3  # about AdamW's, so that one learning rate serves both


class Muon(torch.optim.Optimizer):
    found_inf: Tensor  # 1 where the step must change nothing, as in PyTorch's fused optimisers

    def __init__(self, groups: list[dict[str, Any]], momentum: float, precision: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "momentum": momentum})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        taken = 1 - self.found_inf
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._update(weights, group, taken)

    def _update(self, weights: list[Tensor], group: dict[str, Any], taken: Tensor) -> None:
        """Weights of one shape go through the matrix products together."""
        filters, inputs = len(weights[0]), weights[0][0].numel()
        directions = weights[0].new_empty(len(weights), filters, inputs, dtype=self.precision)
        for weight, direction in zip(weights, directions, strict=True):
            assert weight.grad is not None
            gradient, average = weight.grad.nan_to_num_(0, 0, 0), self.state[weight]["momentum_buffer"]
            average.lerp_(gradient, (1 - group["momentum"]) * taken)
            direction.copy_(_rows(gradient.lerp_(average, group["momentum"])))
        rows = _BLOCK_ROWS if filters % _BLOCK_ROWS == 0 else filters
        directions = orthogonalise(directions.view(-1, rows, inputs)).reshape(directions.shape)
        rate = group["lr"] * taken
        for weight, direction in zip(weights, directions, strict=True):
            _rows(weight).mul_(1 - rate * group["weight_decay"])
            _rows(weight).addcmul_(direction, rate, value=-_UPDATE_RMS * math.sqrt(max(rows, inputs)))


def orthogonalise(matrices: Tensor) -> Tensor:
    """(B, R, C) matrices with the same singular vectors and singular values of roughly 1, by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _POLYNOMIAL
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        matrices = factor @ matrices
    return matrices


def _rows(weight: Tensor) -> Tensor:
    """A view of a channels-last convolution's weight with one row per filter."""
    return weight.permute(0, 2, 3, 1).view(len(weight), -1)
