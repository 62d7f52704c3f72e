"""Flip and multi-scale testing: one runner looks at several views of each image."""

from collections.abc import Sequence

import numpy as np

from yolofw.data.resize import resize_image
from yolofw.errors import InputError
from yolofw.inference.detector import Runner
from yolofw.models.shapes import scaled_size, size_step

_SCALE_RANGE = (0.25, 4)


class SeveralViews:
    """A runner whose candidates are those of every view together, for NMS to choose from."""

    def __init__(self, runner: Runner, flip: bool, scales: Sequence[float], resizable: bool = True) -> None:
        self.runner, self.spec, self.batch_size = runner, runner.spec, runner.batch_size
        if not scales or not all(_SCALE_RANGE[0] <= scale <= _SCALE_RANGE[1] for scale in scales):
            raise InputError("test_scales must list factors from {} to {}.".format(*_SCALE_RANGE))
        step = size_step(self.spec) if resizable and self.spec.version > 1 else None
        if not step and set(scales) != {1}:
            raise InputError("This model takes only the size it was trained at. Drop test_scales.")
        sizes = dict.fromkeys(scaled_size(self.spec.input_size, step or 1, scale) for scale in scales)
        self.views = [(size, flipped) for size in sizes for flipped in (False, True)[: 1 + flip]]

    def __call__(self, images: np.ndarray, floor: float) -> list[tuple[np.ndarray, np.ndarray]]:
        found: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in images]
        for size, flipped in self.views:
            view = np.stack([resize_image(image, size)[:, :: -1 if flipped else 1] for image in images])
            back = np.tile(np.divide(self.spec.input_size, size, dtype=np.float32), 2)
            for parts, (boxes, scores) in zip(found, self.runner(view, floor), strict=True):
                if flipped:
                    boxes = np.column_stack([size[0] - boxes[:, 2], boxes[:, 1], size[0] - boxes[:, 0], boxes[:, 3]])
                parts.append((boxes * back, scores))
        return [
            (np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts]))
            for parts in found
        ]
