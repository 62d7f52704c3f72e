"""This rank's parts of each step's batch, loaded ahead and delivered on the device."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait

import numpy as np
import torch

from yolofw.data.batches.loader import Loader, Request
from yolofw.data.batches.render import Batch, RawBatch, render
from yolofw.runtime.ranks import Ranks

_STEPS_AHEAD = {"cpu": 1}
_STEPS_AHEAD_ELSEWHERE = 3


class Prefetcher:
    def __init__(self, loader: Loader, ranks: Ranks, parts: int, request: Callable[[int], Request]) -> None:
        self.loader, self.device, self.request = loader, ranks.device, request
        own = np.array_split(np.arange(loader.batch_size), ranks.world)[ranks.rank]
        self.parts = np.array_split(own, parts)
        self._pending: deque[Future[list[RawBatch]]] = deque()
        self._stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None

    def batches(self, step: int) -> list[Batch]:
        """This rank's parts of the step's batch. Call it for consecutive steps."""
        while len(self._pending) <= _STEPS_AHEAD.get(self.device.type, _STEPS_AHEAD_ELSEWHERE):
            self._pending.append(self.loader.submit(self.request(step + len(self._pending)), self.parts))
        return [render(self._on_device(raw)) for raw in self._pending.popleft().result()]

    def images_of(self, step: int) -> np.ndarray:
        return self.loader.images_of(step)

    def discard(self) -> None:
        """Waits for the batches that were loaded ahead, and drops them, so that the loader may be changed."""
        wait(self._pending)
        self._pending.clear()

    def _on_device(self, raw: RawBatch) -> RawBatch:
        if self.loader.card is None or raw.new_images is None:
            return self._upload(raw)
        return self.loader.card.complete(self._upload(raw), raw.new_images.numpy())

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
