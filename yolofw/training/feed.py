"""This rank's parts of each step's batch, loaded ahead and delivered on the device."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np
import torch

from yolofw.data.augment import Batch, RawBatch, render
from yolofw.data.loader import Loader, Request
from yolofw.runtime.ranks import Ranks

_STEPS_AHEAD = {"cpu": 1}
_STEPS_AHEAD_ELSEWHERE = 3


class Feed:
    def __init__(self, loader: Loader, ranks: Ranks, accumulate: int, request: Callable[[int], Request]) -> None:
        self.loader, self.device, self.request = loader, ranks.device, request
        own = np.array_split(np.arange(loader.batch_size), ranks.world)[ranks.rank]
        # Every rank must run the same number of passes, and none of them on an empty part.
        self.parts = np.array_split(own, min(accumulate, loader.batch_size // ranks.world))
        self._pending: deque[Future[list[RawBatch]]] = deque()
        self._stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None

    def batches(self, step: int) -> list[Batch]:
        """Call it for consecutive steps."""
        while len(self._pending) <= _STEPS_AHEAD.get(self.device.type, _STEPS_AHEAD_ELSEWHERE):
            self._pending.append(self.loader.submit(self.request(step + len(self._pending)), self.parts))
        return [render(self._upload(raw)) for raw in self._pending.popleft().result()]

    def _upload(self, raw: RawBatch) -> RawBatch:
        if self._stream is None:
            return raw.to(self.device)
        # The host runs ahead of the card, so a copy on its own stream overlaps the step before.
        computing = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self._stream):
            raw = raw.to(self.device)
        computing.wait_stream(self._stream)
        for part in raw:
            if part is not None:
                part.record_stream(computing)
        return raw
