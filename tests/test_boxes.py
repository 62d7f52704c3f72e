import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from yolofw import boxes
from yolofw.losses.terms import iou_penalties

box = st.tuples(*[st.floats(-100, 500)] * 2, *[st.floats(1, 300)] * 2).map(
    lambda v: torch.tensor([[v[0], v[1], v[0] + v[2], v[1] + v[3]]], dtype=torch.float64)
)


@given(box, box)
def test_iou_is_torchvisions(first, second):
    assert boxes.iou(first, second).item() == pytest.approx(ops.box_iou(first, second).item(), abs=1e-9)


@given(box)
def test_centres_and_sizes_give_the_box_back(corners):
    torch.testing.assert_close(boxes.from_centres(boxes.centres(corners), boxes.sizes(corners)), corners)


@given(box, box)
def test_shape_iou_is_the_iou_of_centred_boxes(first, second):
    sizes = [boxes.sizes(first), boxes.sizes(second)]
    centred = [boxes.from_centres(torch.zeros(1, 2), size) for size in sizes]
    torch.testing.assert_close(boxes.shape_iou(*sizes), boxes.iou(*centred))


@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("giou", ops.generalized_box_iou_loss),
        ("diou", ops.distance_box_iou_loss),
        ("ciou", ops.complete_box_iou_loss),
    ],
)
@given(box, box)
def test_iou_losses_are_torchvisions(kind, reference, first, second):
    assert sum(iou_penalties(first, second, kind)).item() == pytest.approx(reference(first, second).item(), abs=1e-5)


def test_empty_boxes_overlap_nothing():
    assert boxes.iou(torch.zeros(4), torch.zeros(4)) == 0
