"""Flipping and splicing the features of a frozen backbone."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from yolofw.training.views import View, mirrored, spliced

STRIDES = (1, 4)
COLUMNS, ROWS = 7, 5


@st.composite
def views(draw, label):
    """A view with one box of whole cells, inside which both maps hold its label."""
    left, top = draw(st.integers(0, COLUMNS - 1)), draw(st.integers(0, ROWS - 1))
    right, bottom = draw(st.integers(left + 1, COLUMNS)), draw(st.integers(top + 1, ROWS))
    coarse = torch.zeros(ROWS, COLUMNS, 1)
    coarse[top:bottom, left:right] = label
    fine = coarse.repeat_interleave(4, 0).repeat_interleave(4, 1)
    return View([fine, coarse], 4.0 * torch.tensor([[left, top, right, bottom]]), torch.tensor([label]))


def assert_boxes_lie_on_their_features(view):
    for found, stride in zip(view.maps, STRIDES, strict=True):
        expected = torch.zeros(ROWS * 4 // stride, COLUMNS * 4 // stride, 1)
        for (left, top, right, bottom), label in zip((view.boxes / stride).long(), view.labels, strict=True):
            expected[top:bottom, left:right] = label
        assert torch.equal(found, expected)


@given(views(1), views(2), st.integers(0, 2**31))
def test_boxes_follow_their_features(first, second, seed):
    assert_boxes_lie_on_their_features(mirrored(first, STRIDES))
    assert_boxes_lie_on_their_features(spliced(first, second, STRIDES, 0, np.random.default_rng(seed)))
    assert_boxes_lie_on_their_features(first)  # the buffer's own copy is untouched


@given(views(1), views(2), st.sampled_from([0.5, 1]), st.integers(0, 2**31))
def test_a_box_is_dropped_if_too_little_of_it_stays(first, second, min_visible, seed):
    view = spliced(first, second, STRIDES, min_visible, np.random.default_rng(seed))
    for label, source in enumerate((first, second), 1):
        left, whole = ((each.maps[1] == label).sum() for each in (view, source))
        assert (label in view.labels) == (left >= min_visible * whole)
