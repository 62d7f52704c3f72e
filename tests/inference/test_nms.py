import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import nms

from yolofw.errors import InputError
from yolofw.inference.nms import Thresholds, select_detections


def exhaustive(boxes, scores, thresholds):
    """(box, class) pairs from torchvision's NMS of every candidate, class by class, and only then the cap."""
    pairs = []
    for label, column in enumerate(scores.T):
        rows = np.flatnonzero(column > thresholds.score)
        kept = nms(
            torch.from_numpy(boxes[rows]).double(),
            torch.from_numpy(column[rows]).double(),
            thresholds.nms_iou,
        )
        pairs += [(row, label) for row in rows[kept.numpy()]]
    return sorted(pairs, key=lambda pair: (-scores[pair], pair))[: thresholds.max_detections]


@given(
    seed=st.integers(0, 1000),
    slots=st.sampled_from([0, 1, 40, 2000]),
    classes=st.sampled_from([1, 3, 20]),
    spread=st.sampled_from([5, 60, 400]),
    levels=st.sampled_from([1, 16, 10**6]),
    thresholds=st.builds(
        Thresholds, st.sampled_from([0, 0.3]), st.sampled_from([0, 0.45, 1]), st.sampled_from([1, 100, 5000])
    ),
)
def test_equals_exhaustive_nms(seed, slots, classes, spread, levels, thresholds):
    random = np.random.default_rng(seed)
    corners = random.uniform(-spread, spread, (slots, 2))
    boxes = np.hstack(
        [corners, corners + random.uniform(20, 60, (slots, 2)) * (random.random((slots, 2)) < 0.99)]
    ).astype(np.float32)
    scores = (np.ceil(random.random((slots, classes)) * levels) / levels).astype(np.float32)
    rows, labels = np.array(exhaustive(boxes, scores, thresholds), np.int64).reshape(-1, 2).T
    expected = boxes[rows], scores[rows, labels], labels
    for found, wanted in zip(select_detections(boxes, scores, thresholds), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_empty_and_non_finite_boxes():
    boxes = np.float32([[5, 0, 5, 9], [5, 0, 5, 9], [np.nan, 0, 9, 9], [0, 0, 9, 9]])
    _, scores, _ = select_detections(boxes, np.float32([[0.75], [0.5], [1], [np.nan]]), Thresholds())
    assert scores.tolist() == [0.75, 0.5]


@pytest.mark.parametrize("wrong", [{"score": 25}, {"nms_iou": -1}, {"score": np.nan}, {"max_detections": 0}])
def test_impossible_thresholds(wrong):
    with pytest.raises(InputError, match="must be"):
        Thresholds(**wrong)
