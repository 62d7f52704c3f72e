"""This rank's parts of each step's batch, loaded ahead and delivered on the device."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait

import numpy as np
import torch

from yolofw.data.augment import Batch, RawBatch, render
from yolofw.data.loader import Loader, Request
from yolofw.runtime.ranks import Ranks

_STEPS_AHEAD = {"cpu": 1}
_STEPS_AHEAD_ELSEWHERE = 3


class Feed:
    def __init__(self, loader: Loader, ranks: Ranks, parts: int, request: Callable[[int], Request]) -> None:
        self.loader, self.device, self.request = loader, ranks.device, request
        own = np.array_split(np.arange(loader.batch_size), ranks.world)[ranks.rank]
        self.parts = np.array_split(own, parts)
        self._pending: deque[Future[list[RawBatch]]] = deque()
        self._side = _SideStream(self.device) if self.device.type == "cuda" else None

    def batches(self, step: int) -> list[Batch]:
        """Call it for consecutive steps, and launch each step's work before the next call."""
        while len(self._pending) <= _STEPS_AHEAD.get(self.device.type, _STEPS_AHEAD_ELSEWHERE):
            self._pending.append(self.loader.submit(self.request(step + len(self._pending)), self.parts))
        loaded = self._pending.popleft().result()

        def rendered() -> list[Batch]:
            return [render(self._on_device(raw)) for raw in loaded]

        return self._side.run(rendered) if self._side else rendered()

    def discard(self) -> None:
        """Waits for the batches that were loaded ahead, and drops them, so that the loader may be changed."""
        wait(self._pending)
        self._pending.clear()

    def _on_device(self, raw: RawBatch) -> RawBatch:
        if self.loader.card is None or raw.new_images is None:
            return raw.to(self.device)
        return self.loader.card.complete(raw.to(self.device), raw.new_images.numpy())


class _SideStream:
    """Makes each step's batches while the card is still busy with the step before, whose small kernels leave room."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._step_before_last = torch.cuda.current_stream(device).record_event()
        # A batch's memory goes back to this stream when it is dropped, so each is held until the stream has
        # waited for the step that reads it. `record_stream` would hold all that the host is ahead by.
        self._in_use: deque[list[Batch]] = deque(maxlen=2)

    def run(self, make: Callable[[], list[Batch]]) -> list[Batch]:
        main = torch.cuda.current_stream(self._device)
        self._stream.wait_event(self._step_before_last)
        self._step_before_last = main.record_event()
        with torch.cuda.stream(self._stream):
            self._in_use.append(make())
        main.wait_stream(self._stream)
        return self._in_use[-1]
