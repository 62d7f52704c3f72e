import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yolofw.anchors.fit import fit_anchors, mean_iou_by_k
from yolofw.anchors.histogram import SizeHistogram
from yolofw.anchors.overlap import anchor_quality
from yolofw.errors import InputError
from yolofw.runtime.terminal import log

SPREAD = np.exp(np.random.default_rng(0).normal(4, 0.7, (2000, 2)))


def test_quality_of_known_shapes():
    quality = anchor_quality(np.array([[10, 10], [10, 40], [100, 80]]), np.array([[10, 10], [100, 100]]))
    assert quality == pytest.approx(((1 + 0.25 + 0.8) / 3, 2 / 3))


@pytest.mark.parametrize("distance", ["iou", "euclidean"])
@pytest.mark.parametrize("refine", [True, False])
def test_separate_clusters_are_found(distance, refine):
    centres = np.array([[12, 20], [90, 40], [150, 300]])
    sizes = np.repeat(centres, 200, axis=0) * np.random.default_rng(1).uniform(0.9, 1.1, (600, 2))
    assert fit_anchors(sizes, 3, distance=distance, refine=refine) == pytest.approx(centres, rel=0.03)


def test_each_stage_raises_mean_iou_and_a_seed_repeats():
    stages = [{"distance": "euclidean", "refine": False}, {"refine": False}, {}]
    fits = [fit_anchors(SPREAD, 5, **stage) for stage in stages]
    assert (np.diff([anchor_quality(SPREAD, anchors).mean_iou for anchors in fits]) > 0).all()
    assert (fit_anchors(SPREAD, 5) == fits[-1]).all()


def test_the_gradient_is_that_of_mean_iou():
    boxes, anchors = SizeHistogram.of(SPREAD), np.array([[20.0, 30], [70, 50], [120, 160]])
    nudges = np.exp(1e-3 * np.eye(6).reshape(6, 3, 2))
    slopes = [(boxes.mean_iou(anchors * nudge) - boxes.mean_iou(anchors / nudge)) / 2e-3 for nudge in nudges]
    assert boxes.mean_iou_and_gradient(anchors)[1].ravel() == pytest.approx(slopes, abs=3e-4)


@settings(max_examples=20)
@given(st.lists(st.tuples(*[st.floats(0.01, 5000)] * 2), min_size=1, max_size=12), st.integers(1, 9))
def test_any_boxes_give_usable_anchors(sizes, k):
    anchors = fit_anchors(np.array(sizes), k)
    assert anchors.shape == (k, 2) and np.isfinite(anchors).all() and (anchors > 0).all()
    assert (np.diff(anchors.prod(axis=1)) >= -1e-3).all()


def test_one_box_size_gives_distinct_anchors_and_one_line(caplog, monkeypatch):
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(log, "propagate", False)
    caplog.set_level(logging.INFO, log.name)
    sizes = np.tile([30.0, 50.0], (100, 1))
    anchors = fit_anchors(sizes, 6)
    assert len(np.unique(anchors, axis=0)) == 6
    assert anchor_quality(sizes, anchors).mean_iou == pytest.approx(1)
    assert len(caplog.messages) == 1 and "1 of 6" in caplog.text


def test_more_anchors_never_fit_worse():
    curve = mean_iou_by_k(SPREAD, 8)
    assert (np.diff(curve) > 0).all()
    assert curve[4] == pytest.approx(anchor_quality(SPREAD, fit_anchors(SPREAD, 5)).mean_iou, abs=0.01)
    assert mean_iou_by_k(np.array([[3, 4]]), 3) == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(("sizes", "k", "cause"), [([], 3, "no boxes"), ([[0, 5]], 3, "no boxes"), ([[1, 1]], 0, "k")])
def test_nothing_to_fit_is_refused(sizes, k, cause):
    with pytest.raises(InputError, match=cause):
        fit_anchors(np.array(sizes), k)
