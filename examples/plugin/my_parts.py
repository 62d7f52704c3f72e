"""A backbone and a loss of your own. Use them with:

yolofw train experiment=demo --config-dir examples/plugin backbone=small neck=lite loss=focal
"""

from torch import Tensor

from yolofw.losses.terms import binary_entropy
from yolofw.losses.yolo import YoloLoss
from yolofw.models.builder import Builder, Features
from yolofw.models.coders import Predictions


def small(net: Builder, width: int = 8) -> list[Features]:
    """Five strided convolutions. A backbone returns its maps by rising stride."""
    return [net.conv(width * 2**stage, 3, stride=2) for stage in range(5)]


class FocalLoss(YoloLoss):
    """Background that is already scored low counts for less."""

    def no_object_term(self, predictions: Predictions, negative: Tensor) -> Tensor:
        logits = predictions.objectness
        return (logits.sigmoid().square() * binary_entropy(logits, 0.0) * negative).sum()
