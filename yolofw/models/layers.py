"""Darknet's layers as PyTorch modules."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolofw.models import specs
from yolofw.models.batch_norm import BatchNorm
from yolofw.models.shapes import Shape

LEAKY_SLOPE = 0.1
_SMALL_WEIGHTS = 0.41  # of Darknet's: the size of PyTorch's own
_SMALL_RESIDUAL = 0.2  # the first scale of a branch that ends without an activation, to be added to its input
_MONOTONIC = ("leaky", "linear", "relu", "logistic")


def activate(values: Tensor, activation: specs.Activation) -> Tensor:
    """May overwrite `values`."""
    match activation:
        case "leaky":
            return F.leaky_relu_(values, LEAKY_SLOPE)
        case "relu":
            return F.relu_(values)
        case "logistic":
            return values.sigmoid()
        # The gradients of these two need the input, so in training autograd would copy it first.
        case "swish":
            return F.silu(values, inplace=not values.requires_grad)
        case "mish":
            return F.mish(values, inplace=not values.requires_grad)
    return values


class LocalLinear(nn.Module):
    """Weight (positions, filters, inputs * size * size) and bias (filters, positions), as Darknet stores them."""

    def __init__(self, layer: specs.Local, previous: Shape, shape: Shape) -> None:
        super().__init__()
        self.layer, self.shape = layer, shape
        positions = shape.height * shape.width
        self.weight = nn.Parameter(torch.empty(positions, layer.filters, previous.channels * layer.size**2))
        self.bias = nn.Parameter(torch.empty(layer.filters, positions))

    def forward(self, maps: Tensor) -> Tensor:
        patches = F.unfold(maps, self.layer.size, padding=self.layer.padding, stride=self.layer.stride)
        return (torch.einsum("pfk,nkp->nfp", self.weight, patches) + self.bias).reshape(-1, *self.shape)


class _Conv2d(nn.Conv2d):
    def reset_parameters(self) -> None:
        """`Block` draws the weights; drawing them twice would slow every start."""


class _Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """`Block` draws the weights."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(1))[..., None, None]


class Block(nn.Module):
    """A convolutional, local or connected layer: a linear map, batch norm or a bias, and an activation."""

    def __init__(self, layer: specs.Conv | specs.Local | specs.Connected, previous: Shape, shape: Shape) -> None:
        super().__init__()
        normalised = not isinstance(layer, specs.Local) and layer.batch_norm
        self.linear: nn.Conv2d | nn.Linear | LocalLinear
        match layer:
            case specs.Conv():
                geometry = (layer.size, layer.stride, layer.padding)
                self.linear = _Conv2d(
                    previous.channels, layer.filters, *geometry, groups=layer.groups, bias=not normalised
                )
            case specs.Local():
                self.linear = LocalLinear(layer, previous, shape)
            case specs.Connected():
                self.linear = _Linear(previous.values, layer.outputs, bias=not normalised)
        self.norm = BatchNorm(shape.channels, momentum=0.01) if normalised else None
        self.activation = layer.activation
        if not self.linear.weight.is_meta:
            self.reset_parameters()
            if isinstance(layer, specs.Conv) and layer.small_start:
                self._shrink()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Darknet's initial values."""
        weight = self.linear.weight
        if isinstance(self.linear, nn.Conv2d):
            weight.normal_(0, math.sqrt(2 / weight[0].numel()))
        else:
            bound = math.sqrt(2 / weight.shape[-1])
            weight.uniform_(-bound, bound)
        if self.linear.bias is not None:
            self.linear.bias.zero_()

    @torch.no_grad()
    def _shrink(self) -> None:
        self.linear.weight.mul_(_SMALL_WEIGHTS)
        if self.norm is not None and self.activation == "linear":
            self.norm.weight.fill_(_SMALL_RESIDUAL)

    @torch.no_grad()
    def fold_norm(self) -> None:
        """Merge the running statistics into the weights, for inference."""
        if self.norm is None:
            return
        assert self.norm.running_var is not None and self.norm.running_mean is not None
        scale = self.norm.weight * (self.norm.running_var + self.norm.eps).rsqrt()
        weight = self.linear.weight
        self.linear.weight = nn.Parameter(weight * scale.reshape(-1, *[1] * (weight.dim() - 1)))
        self.linear.bias = nn.Parameter(self.norm.bias - self.norm.running_mean * scale)
        self.norm = None

    def forward(self, maps: Tensor, pool: "MaxPool | None" = None) -> Tensor:
        """A following max `pool` runs before a monotonic activation, which then has less to do."""
        if pool is not None and self.activation not in _MONOTONIC:
            return pool(self.forward(maps))
        maps = self.linear(maps)
        if pool is not None and pool.halves and isinstance(self.norm, BatchNorm):
            return activate(self.norm(maps, halve=True), self.activation)
        if self.norm is not None:
            maps = self.norm(maps)
        return activate(maps if pool is None else pool(maps), self.activation)


class BranchedOutput(Block):
    """An output layer whose rows for boxes read only its first inputs, and whose rows for scores read only the others.

    The weights between them start at zero and get no gradient, so any runtime can treat it as a plain convolution.
    """

    connected: Tensor

    def __init__(self, layer: specs.Conv, previous: Shape, shape: Shape, layout: "HeadLayout") -> None:
        super().__init__(layer, previous, shape)
        box_rows = torch.zeros(layer.filters, dtype=torch.bool, device="cpu")
        box_rows[layout.rows(layer.filters)[0][:, :4]] = True
        connected = box_rows[:, None] == (torch.arange(previous.channels, device="cpu") < layer.box_inputs)
        self.register_buffer("connected", connected[..., None, None], persistent=False)
        if not self.linear.weight.is_meta:
            self.linear.weight.detach().mul_(self.connected)

    def forward(self, maps: Tensor, pool: "MaxPool | None" = None) -> Tensor:
        if not self.training:
            return self.linear(maps)
        return F.conv2d(maps, self.linear.weight * self.connected, self.linear.bias)


class MaxPool(nn.Module):
    def __init__(self, layer: specs.MaxPool) -> None:
        super().__init__()
        self.layer = layer
        self.halves = layer == specs.MaxPool(2, 2, 1)

    def forward(self, maps: Tensor) -> Tensor:
        size, stride, padding = self.layer.size, self.layer.stride, self.layer.padding
        before, after = padding // 2, padding - padding // 2
        if self.halves:
            return F.max_pool2d(maps, size, stride, ceil_mode=True)
        if before == after and before <= size // 2:
            return F.max_pool2d(maps, size, stride, before)
        return F.max_pool2d(F.pad(maps, (before, after, before, after), value=-math.inf), size, stride)


class Upsample(nn.Upsample):
    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cuda:
            return super().forward(input)
        # CUDA's autocast would repeat the values in float32, and so widen the route that follows too.
        with torch.autocast("cuda", enabled=False):
            return super().forward(input)


class Crop(nn.Module):
    def __init__(self, layer: specs.Crop) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, images: Tensor) -> Tensor:
        columns, rows = self.layer.cut
        if columns or rows:
            height, width = images.shape[2] - rows, images.shape[3] - columns
            images = images.narrow(2, rows // 2, height).narrow(3, columns // 2, width)
        return 2 * images - 1 if self.layer.rescale else images


class Attention(nn.Module):
    def __init__(self, heads: int, channels: int) -> None:
        super().__init__()
        self.heads, self.channels = heads, channels

    def forward(self, maps: Tensor) -> Tensor:
        count, rows, columns = maps.shape[0], maps.shape[2], maps.shape[3]
        cells = maps.permute(0, 2, 3, 1).reshape(count, rows * columns, 3, self.heads, self.channels // self.heads)
        queries, keys, values = cells.permute(2, 0, 3, 1, 4).unbind(0)
        attended = F.scaled_dot_product_attention(queries, keys, values)
        return attended.transpose(1, 2).reshape(count, rows, columns, self.channels).permute(0, 3, 1, 2)


class Reorg(nn.Module):
    """Not a space-to-depth: Darknet misreads the buffer's shape, and published weights depend on it."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, maps: Tensor) -> Tensor:
        stride = self.stride
        count, channels, height, width = maps.shape
        misread = maps.reshape(count, channels // stride**2, height, stride, width, stride)
        moved = misread.permute(0, 3, 5, 1, 2, 4)
        return moved.reshape(count, channels * stride**2, height // stride, width // stride)


def by_anchor(maps: Tensor, values: int) -> Tensor:
    """(N, A * values, H, W) as (N, H, W, A, values)."""
    return maps.permute(0, 2, 3, 1).unflatten(3, (-1, values))


class HeadLayout(nn.Module):
    """Lays a head's input out as (N, S, S, 5B+C) or (N, H, W, A, 5+C), without any activation.

    A v1 cell holds B times (x, y, w, h, confidence) and then the classes.
    """

    def __init__(self, head: specs.Head, classes: int) -> None:
        super().__init__()
        self.head, self.classes = head, classes

    def rows(self, count: int) -> tuple[Tensor, Tensor]:
        """Of an output layer's `count` rows, those for (..., 5) x, y, w, h and objectness, and (..., C) classes."""
        rows = self(torch.arange(count, device="cpu").reshape(1, -1, 1, 1))
        per_box, classes = rows.split([rows.shape[-1] - self.classes, self.classes], dim=-1)
        return per_box.reshape(-1, 5), classes.reshape(-1, self.classes)

    def forward(self, maps: Tensor, drafts: Tensor | None = None) -> Tensor:
        if drafts is not None:
            return self.forward(maps) + F.pad(by_anchor(drafts, 4).float(), (0, 1 + self.classes))
        if not isinstance(self.head, specs.Detection):
            return by_anchor(maps, 5 + self.classes)
        side, boxes = self.head.side, self.head.boxes
        if side is None:
            return maps.permute(0, 2, 3, 1)
        blocks = maps.flatten(1).split([side * side * each for each in (self.classes, boxes, 4 * boxes)], dim=1)
        classes = blocks[0].reshape(-1, side, side, self.classes)
        confidences = blocks[1].reshape(-1, side, side, boxes, 1)
        coordinates = blocks[2].reshape(-1, side, side, boxes, 4)
        return torch.cat([torch.cat([coordinates, confidences], dim=-1).flatten(3), classes], dim=-1)
