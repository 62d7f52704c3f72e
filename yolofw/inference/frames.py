"""Detections for a stream of frames, with only a few batches of it in memory."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolofw.data.images import read_image
from yolofw.errors import InputError
from yolofw.inference.detector import Detector, Fitted
from yolofw.inference.sources import Frame, Source
from yolofw.inference.streams import ahead, batched
from yolofw.structures import Detections

_LEAST_LOOKAHEAD = 4


class Prediction(NamedTuple):
    frame: Frame
    pixels: np.ndarray  # (H, W, 3) RGB
    detections: Detections


def detect_frames(
    detector: Detector, frames: Iterable[Frame], report: Callable[[Source, str], None]
) -> Iterator[Prediction]:
    """In the frames' order. An unreadable image goes to `report`, and the rest go on."""

    def prepare(frame: Frame) -> tuple[Frame, np.ndarray, Fitted] | None:
        try:
            pixels = read_image(Path(str(frame.source.origin))) if frame.pixels is None else frame.pixels
        except InputError as error:
            report(frame.source, str(error))
            return None
        return frame, pixels, detector.fit(pixels)

    prepared = ahead(prepare, frames, max(detector.batch_size, _LEAST_LOOKAHEAD))
    for batch in batched(filter(None, prepared), detector.batch_size):
        members, pictures, fitted = zip(*batch, strict=True)
        yield from map(Prediction, members, pictures, detector.detect(fitted))
