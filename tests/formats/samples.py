"""Networks with random weights and statistics, and pictures to show them."""

from pathlib import Path

import cv2
import numpy as np
import torch

from yolofw.formats.load import load_network
from yolofw.models.builder import compose
from yolofw.models.network import Network

NETS = Path(__file__).parents[1] / "data/darknet-vectors/nets"
TOYS = sorted(path.stem for path in NETS.glob("*.cfg"))
ANCHORS = [(6.5, 9.0), (14.0, 11.25), (18.0, 30.0), (33.0, 24.0), (40.0, 52.0), (70.0, 61.0)]


def toy(name):
    return load_network(NETS / f"{name}.weights")


def composed(backbone, neck, head, input_size=(96, 64), anchors=ANCHORS):
    torch.manual_seed(0)
    network = Network(compose(backbone, neck, head, input_size=input_size, classes=("a", "b"), anchors=anchors))
    for name, tensor in network.state_dict().items():
        if name.endswith(("running_var", "norm.weight")):
            tensor.uniform_(0.7, 1.2)
        elif name.endswith(("running_mean", "bias")):
            tensor.normal_(0, 0.1)
    return network.eval()


def with_opencv_epsilon(network):
    """OpenCV's batch norm adds 1e-6 to the variance, where Darknet trains with 1e-5."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.eps = 1e-6
    return network


def picture(width=120, height=90, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def assert_same_weights(first, second):
    assert first.spec == second.spec
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def assert_same_detections(first, second, pixels=0.01):
    assert len(first) > 0 and first.names == second.names
    np.testing.assert_allclose(first.scores, second.scores, atol=1e-4)
    np.testing.assert_allclose(first.boxes, second.boxes, atol=pixels)
