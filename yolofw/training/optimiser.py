"""The optimisers and their parameter groups."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from yolofw.models.layers import Block, BranchedOutput
from yolofw.models.network import Network
from yolofw.training.muon import Muon
from yolofw.training.settings import TrainPlan

_SECOND_MOMENT = 0.99
_INPUTS_AT_FULL_RATE = 256
_BRANCHED_OUTPUT_SHARE = 0.3  # no batch norm follows an output layer, so the noise of its steps reaches the boxes


def make_optimisers(network: Network, settings: TrainPlan, precision: torch.dtype) -> list[Optimizer]:
    """A fused AdamW or SGD; under `muon` it leaves the hidden convolutions to a second optimiser."""
    trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    if settings.optimizer == "sgd":
        sgd = torch.optim.SGD(_groups(network, trained, settings), momentum=settings.momentum, fused=True)
        return [_with_state(sgd, "momentum_buffer")]
    outputs = tuple(f"layers.{index}." for index in network.spec.predictors)
    hidden = {
        name: weight
        for name, weight in trained.items()
        if settings.optimizer == "muon" and _mixes_channels(weight) and not name.startswith(outputs)
    }
    rest = _groups(network, {name: trained[name] for name in trained if name not in hidden}, settings)
    adamw = torch.optim.AdamW(rest, betas=(settings.momentum, _SECOND_MOMENT), fused=True)
    optimisers = [_with_state(adamw, "exp_avg", "exp_avg_sq", "step")]
    if hidden:
        products = torch.bfloat16 if precision == torch.bfloat16 else torch.float32
        optimisers.append(Muon(_groups(network, hidden, settings), settings.momentum, products))
    return optimisers


def _mixes_channels(weight: Tensor) -> bool:
    return weight.dim() == 4 and min(weight.shape[:2]) > 1


def _groups(network: Network, parameters: Mapping[str, Tensor], settings: TrainPlan) -> list[dict[str, Any]]:
    """The parameter groups. Decay applies to weights only, and each group learns at its `rate_share` of the rate."""
    in_backbone = set(network.backbone.parameters())
    own_layers = [layer.linear for layer in network.layers if isinstance(layer, Block)]
    dense = {layer.weight for layer in own_layers if isinstance(layer, nn.Linear)}
    branched = {layer.linear.weight for layer in network.layers if isinstance(layer, BranchedOutput)}
    branched |= {network.get_parameter(f"layers.{index}.linear.weight") for index in network.spec.drafts}
    members = defaultdict(list)
    for name, parameter in parameters.items():
        share = settings.backbone_lr if parameter in in_backbone else 1
        if parameter in dense and settings.optimizer != "sgd":
            # Adam moves every weight by about the rate, so a layer's outputs move in proportion to its inputs.
            share *= min(_INPUTS_AT_FULL_RATE / parameter.shape[1], 1)
        if parameter in branched:
            share *= _BRANCHED_OUTPUT_SHARE
        decays = parameter.dim() > 1 and not name.endswith("bias")
        members[share, settings.weight_decay if decays else 0.0].append(parameter)
    return [{"params": group, "rate_share": share, "weight_decay": decay} for (share, decay), group in members.items()]


def _with_state(optimiser: Optimizer, *names: str) -> Optimizer:
    """Creates the optimiser's state now: the first step may be skipped, and resuming then only copies into it."""
    for group in optimiser.param_groups:
        for parameter in group["params"]:
            optimiser.state[parameter] = {
                name: parameter.new_zeros(()) if name == "step" else torch.zeros_like(parameter) for name in names
            }
    return optimiser
