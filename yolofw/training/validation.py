"""Scoring a network on the validation images, exactly as `yolofw eval` would."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from yolofw.data.cache import ImageCache
from yolofw.evaluation.coco import Scorer
from yolofw.evaluation.score import Metrics, Protocol, score
from yolofw.evaluation.table import DetectionTable
from yolofw.inference.dataset import detect_dataset
from yolofw.inference.detector import Detector, Thresholds
from yolofw.inference.views import View, with_views
from yolofw.models.network import Network
from yolofw.runtime import clock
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
        annotations = self.images.annotations
        found = detect_dataset(self._detector(network), annotations, self.ranks, read=self.images.__getitem__)
        table = DetectionTable.from_images(found)
        return Validated(self.ranks.from_main(lambda: score(annotations, table, self.protocol, self.scorer)), table)

    def estimate_seconds(self, network: Network) -> float:
        """How long a validation will take, from the time of its second batch."""
        detector, annotations = self._detector(network), self.images.annotations
        readable = np.flatnonzero(annotations.readable)
        warming, timed = readable[: detector.batch_size], readable[: 2 * detector.batch_size][-detector.batch_size :]

        def seconds(sample: np.ndarray) -> float:
            started = clock.elapsed()
            detect_dataset(detector, annotations.select_images(sample), read=lambda index: self.images[sample[index]])
            return clock.elapsed() - started

        seconds(warming)
        return seconds(timed) * max(len(readable) / max(len(timed), 1) / self.ranks.world, 1)

    def _detector(self, network: Network) -> Detector:
        return with_views(
            Detector.from_network(network, self.thresholds, self.ranks.device, self.precision), self.views
        )
