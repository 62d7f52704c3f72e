"""The optimiser and its parameter groups."""

import torch
from torch import Tensor

from yolofw.models.network import Network
from yolofw.training.settings import TrainSettings


def make_optimiser(network: Network, settings: TrainSettings) -> torch.optim.Optimizer:
    """Fused. Decay applies to weights only, and each group's `base_lr` is what the schedule multiplies."""
    assert settings.lr and settings.backbone_lr is not None
    in_backbone = set(network.backbone.parameters())
    members: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            rate = settings.lr * (settings.backbone_lr if parameter in in_backbone else 1)
            decays = parameter.dim() > 1 and not name.endswith("bias")
            members.setdefault((rate, settings.weight_decay * decays), []).append(parameter)
    groups = [
        {"params": params, "base_lr": rate, "weight_decay": decay}
        for (rate, decay), params in members.items()
    ]
    optimiser: torch.optim.Optimizer
    if settings.optimizer == "sgd":
        optimiser = torch.optim.SGD(groups, settings.lr, settings.momentum, fused=True)
    else:
        optimiser = torch.optim.AdamW(groups, settings.lr, (settings.momentum, 0.99), fused=True)
    # Made now rather than at the first step, which may be skipped, and so that resuming only has to copy into it.
    for parameter in (parameter for params in members.values() for parameter in params):
        moments = ("momentum_buffer",) if settings.optimizer == "sgd" else ("exp_avg", "exp_avg_sq")
        optimiser.state[parameter] = {name: torch.zeros_like(parameter) for name in moments}
        if settings.optimizer == "adamw":
            optimiser.state[parameter]["step"] = parameter.new_zeros(())
    return optimiser
