"""A moving average of a network's weights and batch-norm statistics."""

import copy

import torch
from torch import Tensor

from yolofw.models.network import Network

_WINDOWS_PER_RUN = 20  # the average spans about the last twentieth of the steps so far, however many those are
_SLOWEST_RATE = 1e-4


class MovingAverage:
    def __init__(self, network: Network) -> None:
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self._averaged, self._live = _floats(self.network), _floats(network)

    @torch.no_grad()
    def update(self, steps_before: int) -> None:
        rate = max(_WINDOWS_PER_RUN / (_WINDOWS_PER_RUN + steps_before), _SLOWEST_RATE)
        torch._foreach_lerp_(self._averaged, self._live, rate)


def _floats(network: Network) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
