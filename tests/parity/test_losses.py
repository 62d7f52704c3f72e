"""Gradients against those recorded from Darknet, with every setting taken from the files."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from tests.helpers import head_only_spec, pad_targets
from yolofw.losses.settings import PUBLISHED
from yolofw.losses.yolo import YoloLoss
from yolofw.models import specs
from yolofw.models.layers import HeadLayout

VECTORS = sorted((Path(__file__).parents[1] / "data/darknet-vectors/loss").glob("*.npz"))
CFG_KEYS = {
    "coord_scale": "coord_weight",
    "object_scale": "object_weight",
    "noobject_scale": "no_object_weight",
    "class_scale": "class_weight",
    "thresh": "ignore_iou",
    "ignore_thresh": "ignore_iou",
}


def spec_of(recorded):
    classes, grids = recorded["classes"], recorded["grids"]
    if recorded["version"] == 1:
        head = specs.Detection(recorded["side"], recorded["num"], bool(recorded["sqrt"]), bool(recorded["softmax"]))
        return head_only_spec([head], grids, (64 * recorded["side"],) * 2, classes)
    size = (recorded["input_w"], recorded["input_h"])
    anchors = np.array(recorded["anchors"], dtype=float)
    if recorded["version"] == 2:
        anchors *= np.divide(size, grids[0][::-1])
        heads = [specs.Region(bool(recorded["softmax"]))]
    else:
        assert recorded["truth_thresh"] >= 1
        heads = [specs.Yolo(tuple(mask)) for mask in recorded["masks"]]
    return head_only_spec(heads, grids, size, classes, anchors.tolist())


def settings_of(recorded):
    changes = {ours: recorded[theirs] for theirs, ours in CFG_KEYS.items() if theirs in recorded}
    if "rescore" in recorded:
        changes["confidence"] = "iou" if recorded["rescore"] else "one"
    if "bias_match" in recorded:
        changes["match"] = "anchor" if recorded["bias_match"] else "prediction"
    return replace(PUBLISHED[recorded["version"]], **changes)


def test_there_are_vectors_for_every_version():
    assert {path.name[:2] for path in VECTORS} == {"v1", "v2", "v3"}


@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.stem)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_gradient_is_darknets(path, device):
    vectors = np.load(path)
    recorded = json.loads(str(vectors["settings"]))
    spec = spec_of(recorded)
    raws = [
        torch.tensor(vectors[f"raw_{level}"], requires_grad=True, device=device) for level in range(len(spec.heads))
    ]
    # Float64 corners keep the recorded centres that lie exactly on cell borders.
    rows = torch.tensor(vectors["targets"], dtype=torch.float64).reshape(-1, 6)
    centres, sizes = (rows[:, part] * torch.tensor(spec.input_size) for part in (slice(2, 4), slice(4, 6)))
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)
    per_image = [rows[:, 0] == image for image in range(len(raws[0]))]
    targets = pad_targets([(corners[own], rows[own, 1].long()) for own in per_image]).to(device)

    loss = YoloLoss(spec, settings_of(recorded)).to(device)
    outputs = [HeadLayout(head, len(spec.classes))(raw) for head, raw in zip(spec.heads.values(), raws, strict=True)]
    loss(outputs, targets, prior=loss.uses_prior(recorded.get("seen", 0))).total.backward()

    for level, raw in enumerate(raws):
        np.testing.assert_allclose(raw.grad.cpu(), vectors[f"grad_{level}"], rtol=0, atol=1e-5)
