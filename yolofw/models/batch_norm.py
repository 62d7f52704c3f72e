"""Batch norm whose backward pass stays fast for narrow maps in bfloat16 on a CPU.

PyTorch's kernel vectorises over 32 channels and does the remainder one value at a time. For the 16 channels
of a tiny YOLO's first layer, that alone is a fifth of a training step.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

_LANES = 32


class BatchNorm(nn.BatchNorm2d):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and _is_narrow(input):
            statistics = (self.running_mean, self.running_var, self.momentum, self.eps)
            return _NarrowBatchNorm.apply(input, self.weight, self.bias, *statistics)
        return super().forward(input)


def _is_narrow(maps: Tensor) -> bool:
    return (
        maps.device.type == "cpu"
        and maps.dtype == torch.bfloat16
        and not torch.compiler.is_compiling()
        and maps.shape[1] % _LANES != 0
        and maps.numel() % math.lcm(maps.shape[1], _LANES) == 0
        and maps.is_contiguous(memory_format=torch.channels_last)
    )


class _NarrowBatchNorm(torch.autograd.Function):
    """Its backward pass reads several neighbouring pixels as one pixel of whole vectors."""

    @staticmethod
    def forward(
        ctx: Any,
        maps: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        variance: Tensor,
        momentum: float,
        eps: float,
    ) -> Tensor:
        output, *batch_statistics = torch.native_batch_norm(maps, weight, bias, mean, variance, True, momentum, eps)
        ctx.save_for_backward(maps, weight, *batch_statistics)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight, mean, inverse_std = ctx.saved_tensors
        count, channels, height, width = maps.shape
        wide = math.lcm(channels, _LANES)
        pixels = wide // channels
        rows, gradient_rows = (part.permute(0, 2, 3, 1).reshape(-1, wide) for part in (maps, gradient))
        wide_weight, wide_mean, wide_inverse_std = (part.repeat(pixels) for part in (weight, mean, inverse_std))
        _, *sums = torch.ops.aten.native_batch_norm_backward(
            gradient_rows, rows, wide_weight, None, None, wide_mean, wide_inverse_std, True, 0.0, [False, True, True]
        )
        weight_gradient, bias_gradient = (part.view(pixels, channels).sum(dim=0) for part in sums)

        scale = weight * inverse_std
        slope = -scale * inverse_std * weight_gradient / (count * height * width)
        offset = -scale * bias_gradient / (count * height * width) - slope * mean
        scale, slope, offset = (part.repeat(pixels).to(maps.dtype) for part in (scale, slope, offset))
        result = torch.addcmul(offset, rows, slope).addcmul_(gradient_rows, scale)
        return (
            result.view(count, height, width, channels).permute(0, 3, 1, 2),
            weight_gradient,
            bias_gradient,
            *[None] * 4,
        )
