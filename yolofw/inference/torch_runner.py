"""Running a network in PyTorch."""

import numpy as np
import torch
from torch import Tensor, nn

from yolofw.models.coders import make_coder
from yolofw.models.layers import Block
from yolofw.models.network import Network
from yolofw.runtime.device import autocast, choose_device, choose_precision


class TorchRunner:
    """A folded, channels-last copy of a network. Output layers and decoding always compute in float32."""

    def __init__(self, network: Network, device: torch.device | str, precision: torch.dtype | str) -> None:
        self.spec = network.spec
        self.device = device if isinstance(device, torch.device) else choose_device(device)
        self.precision = choose_precision(precision, self.device) if isinstance(precision, str) else precision
        self.batch_size = 4 if self.device.type == "cpu" else 32
        self.coder = make_coder(self.spec).to(self.device)
        self.network = network.folded().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for index, module in enumerate(self.network.layers):
            if isinstance(module, Block) and index + 1 in self.spec.heads:
                self.network.layers[index] = _InFloat32(module)
            elif isinstance(module, Block):
                module.to(self.precision)  # once, where autocast would convert at every call

    @torch.inference_mode()
    def __call__(self, images: np.ndarray, floor: float) -> list[tuple[np.ndarray, np.ndarray]]:
        pixels = torch.from_numpy(images).to(self.device).permute(0, 3, 1, 2).float().div_(255)
        with autocast(self.device, self.precision):
            outputs = self.network(pixels)
        boxes, objectness, probabilities = self.coder.decode(outputs)
        scores = probabilities * objectness[..., None]
        # Few boxes of a trained model pass, so little has to leave the device.
        passes = scores.amax(dim=2) > floor
        ends = passes.sum(dim=1).cumsum(dim=0).tolist()[:-1]
        by_image = (np.split(values[passes].cpu().numpy(), ends) for values in (boxes, scores))
        return list(zip(*by_image, strict=True))


class _InFloat32(nn.Module):
    """bfloat16 has 256 steps per doubling: too coarse for box sizes, and it makes many scores tie."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, maps: Tensor) -> Tensor:
        with autocast(maps.device, torch.float32):
            return self.block(maps.float())
