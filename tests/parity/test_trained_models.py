"""Trained Darknet models against OpenCV's figures for them. benchmarks/darknet_models.py scores all seven."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.formats.samples import with_opencv_epsilon
from yolofw.data.images import read_image
from yolofw.formats.load import load_network

NAMES = [
    "yolo-fastest-1.1", "yolo-fastest-1.1-xl", "yolo-fastest-voc", "yolo-fastest-xl-voc",
    "trial6", "tiny-yolov2-trial3", "tiny-yolov2-trial3-noBatch",
]  # fmt: skip


@pytest.mark.parametrize("name", NAMES)
def test_raw_outputs(reference_data, name):
    folder = reference_data / "darknet-models"
    network = with_opencv_epsilon(load_network(folder / f"{name}.weights"))
    image = read_image(folder / f"reference/input_{network.spec.input_size[0]}.png")
    outputs = network.folded()(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)
    expected = np.load(folder / f"reference/{name}.heads.npz")
    for head, output in zip(network.spec.heads, outputs, strict=True):
        np.testing.assert_allclose(output.flatten(3).permute(0, 3, 1, 2), expected[f"layer_{head - 1}"], atol=1e-3)


def test_score_with_default_resize_and_precision(reference_data, cli):
    folder, name = reference_data / "darknet-models", "yolo-fastest-1.1"
    with tarfile.open(reference_data / "coco-sample/coco2017-sample.tar") as archive:
        archive.extractall(filter="data")
    model = [f"weights={folder / name}.weights", f"names={folder / 'coco.names'}"]
    assert cli("eval", *model, "data.root=coco", "data.val=val2017", "score_threshold=0.005", "output=out")[0] == 0
    found = json.loads(Path("out/result.json").read_text())["metrics"]
    expected = json.loads((folder / "reference/results.json").read_text())[name]
    for key in ("AP", "AP50", "AP75"):
        assert found[key] == pytest.approx(expected[key], abs=0.003)
