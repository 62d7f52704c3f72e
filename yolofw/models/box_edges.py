"""A second look at each drafted box: the features along its four edges.

A cell in the middle of an object must guess where the object ends. Whether an edge lies a little too far in or out is
much easier to learn, so a few images are enough for tight boxes.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolofw.models import specs
from yolofw.models.coders import MAX_LOG_SCALE

# Places are measured from a box's centre, in halves of its sides.
_ACROSS_EDGE = (0.7, 1.0, 1.3)  # a line inside the edge, one on it, and one outside
_ALONG_EDGE = (-0.75, -0.25, 0.25, 0.75)


class BoxEdges(nn.Module):
    """From (N, 4A, H, W) raw boxes and a map of C channels to (N, 3CA, H, W).

    Each edge reads its own quarter of the channels, on three lines. An edge is where the object reaches farthest, so
    the largest value of each line is kept.
    """

    points: Tensor  # (edges, points, 2)
    priors: Tensor  # (A, 2) in cells

    def __init__(self, head: specs.Yolo, anchors: Sequence[tuple[float, float]], stride: tuple[float, float]) -> None:
        super().__init__()
        self.reach = head.scale_x_y
        right = torch.tensor([(across, along) for along in _ALONG_EDGE for across in _ACROSS_EDGE])
        self.register_buffer("points", torch.stack([right, -right, right.flip(1), -right.flip(1)]), persistent=False)
        priors = torch.tensor([anchors[anchor] for anchor in head.mask]) / torch.tensor(stride)
        self.register_buffer("priors", priors, persistent=False)

    def forward(self, drafts: Tensor, source: Tensor) -> Tensor:
        count, channels = source.shape[0], source.shape[1]
        centres, halves = self._boxes(drafts.detach().float())
        places = (centres + halves * self.points[:, :, None]).flatten(0, 1)
        quarters = source.float().reshape(count * 4, -1, source.shape[2], source.shape[3])
        samples = F.grid_sample(quarters, places, align_corners=False)
        lines = samples.reshape(count, channels, len(_ALONG_EDGE), -1).max(dim=2).values
        maps = lines.reshape(count, -1, drafts.shape[2], drafts.shape[3])
        return maps.to(source.dtype).contiguous(memory_format=torch.channels_last)

    def _boxes(self, drafts: Tensor) -> tuple[Tensor, Tensor]:
        """The (N, 1, 1, AHW, 2) centres and half sides, where the image spans -1 to 1."""
        count, rows, columns = drafts.shape[0], drafts.shape[2], drafts.shape[3]
        raw = drafts.reshape(count, -1, 4, rows, columns).permute(0, 1, 3, 4, 2)
        column, row = (torch.arange(side, device=raw.device).float() for side in (columns, rows))
        cells = torch.stack([column.expand(rows, -1), row[:, None].expand(-1, columns)], dim=-1)
        grid = cells[-1, -1] + 1
        centres = cells + 0.5 + (raw[..., :2].sigmoid() - 0.5) * self.reach
        sizes = raw[..., 2:].clamp(max=MAX_LOG_SCALE).exp() * self.priors[:, None, None]
        return (2 * centres / grid - 1).reshape(count, 1, 1, -1, 2), (sizes / grid).reshape(count, 1, 1, -1, 2)
