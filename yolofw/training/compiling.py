"""Compiling the step, where a run is long enough to repay it."""

import torch

from yolofw.structures import Targets
from yolofw.training.learner import Learner


def compile_step(learner: Learner, one_shape: bool, **options: object) -> None:
    """The network and the loss compile apart, so that the network's graph does not depend on the box count.

    With `one_shape`, every batch has the same size, and on CUDA the network replays as a CUDA graph.
    """
    # A replayed graph overwrites the gradients that accumulation, and other ranks, still need.
    alone = learner.settings.accumulate == 1 and learner.ranks.world == 1
    graphs = one_shape and alone and learner.ranks.device.type == "cuda"
    mode = {"mode": "reduce-overhead"} if graphs else {}
    network = torch.compile(learner.run_network, **mode, **options)  # type: ignore[call-overload]
    loss = torch.compile(learner.loss, **options)  # type: ignore[call-overload]

    def run_network(images: torch.Tensor) -> list[torch.Tensor]:
        if graphs:
            torch.compiler.cudagraph_mark_step_begin()
        if not one_shape:
            torch._dynamo.maybe_mark_dynamic(images, (2, 3))
        return network(images)

    def run_loss(outputs: list[torch.Tensor], targets: Targets, prior: bool) -> object:
        for part in targets:
            torch._dynamo.maybe_mark_dynamic(part, 1)
        for output in () if one_shape else outputs:
            torch._dynamo.maybe_mark_dynamic(output, (1, 2))
        return loss(outputs, targets, prior)

    learner.run_network, learner.run_loss = run_network, run_loss  # type: ignore[assignment]
