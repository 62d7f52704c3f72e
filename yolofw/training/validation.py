"""Scoring a network on the validation images, exactly as `yolofw eval` would."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from yolofw.data.cache import ImageCache
from yolofw.evaluation.coco import Scorer
from yolofw.evaluation.score import Metrics, Protocol, score
from yolofw.evaluation.table import DetectionTable
from yolofw.inference.dataset import detect_dataset
from yolofw.inference.detector import Detector, Thresholds
from yolofw.inference.views import View, with_views
from yolofw.models.network import Network
from yolofw.runtime.ranks import Ranks


class Validated(NamedTuple):
    metrics: Metrics
    table: DetectionTable


@dataclass(frozen=True)
class Validator:
    images: ImageCache
    thresholds: Thresholds
    views: Sequence[View]
    protocol: Protocol
    scorer: Scorer
    ranks: Ranks
    precision: str | torch.dtype

    def __call__(self, network: Network) -> Validated:
        """The same result on every rank."""
        detector = Detector.from_network(network, self.thresholds, self.ranks.device, self.precision)
        annotations = self.images.annotations
        found = detect_dataset(with_views(detector, self.views), annotations, self.ranks, read=self.images.__getitem__)
        table = DetectionTable.from_images(found)
        return Validated(self.ranks.from_main(lambda: score(annotations, table, self.protocol, self.scorer)), table)
