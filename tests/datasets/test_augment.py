import colorsys
import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers import annotations_of, augmentation
from yolofw.data.augment import colour
from yolofw.data.batches.image_cache import ImageCache
from yolofw.data.batches.loader import Loader, Request
from yolofw.data.batches.render import render
from yolofw.data.batches.sampler import epoch_batches
from yolofw.errors import InputError

RED, BLUE = (20, 10, 60, 40), (90, 50, 150, 110)
STRONG = augmentation(scale=(0.6, 1.5), shift=0.2, jitter=0.2, flip=0.5, mosaic=0.7)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    pixels = np.zeros((120, 160, 3), np.uint8)
    for channel, (left, top, right, bottom) in ((0, RED), (2, BLUE)):
        pixels[top:bottom, left:right, channel] = 255
    file = tmp_path_factory.mktemp("images") / "boxes.png"
    Image.fromarray(pixels).save(file)
    return annotations_of([RED, BLUE], [0, 2], "rgb", (160, 120), [file] * 8)


def make_loader(table, settings, resize="letterbox", budget=1e9, **options):
    return Loader(ImageCache(table, (128, 128), resize, budget), resize, settings, 8, **options)


@pytest.mark.parametrize(
    ("settings", "resize"),
    [
        (STRONG, "letterbox"),
        (STRONG, "stretch"),
        (augmentation(geometry="crop", jitter=0.2, flip=0.5), "stretch"),
        (
            augmentation(transforms=({"name": "RandomRotate90", "p": 1}, {"name": "VerticalFlip"})),
            "letterbox",
        ),
    ],
)
def test_boxes_follow_their_pixels(table, settings, resize):
    loader = make_loader(table, settings, resize, tight_step=32)
    for step in range(6):
        images, targets = render(loader.load(Request(step, (128, 128))))
        for image, boxes, labels, valid in zip(images, *targets, strict=True):
            unexplained = (image[0] - image[2]).abs() > 0.9
            for box, label in zip(boxes[valid], labels[valid], strict=True):
                left, top, right, bottom = box.round().int().tolist()
                assert (image[label, top + 2 : max(bottom - 2, 0), left + 2 : max(right - 2, 0)] > 0.9).all()
                unexplained[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
            assert unexplained.sum() < 130  # at most a sliver, under a pixel wide, has no box


def test_without_augmentation_a_tight_batch_is_the_cached_image(table):
    loader = make_loader(table, augmentation(), tight_step=32)
    images, targets = render(loader.load(Request(0, (128, 128))))
    np.testing.assert_allclose(images[3].permute(1, 2, 0), loader.cache[0] / 255, atol=1e-3)
    assert sorted(targets.boxes[3, :2].tolist()) == (np.array([RED, BLUE]) * 0.8).tolist()


def test_whole_boxes_are_kept_whatever_share_must_be_visible(table):
    loader = make_loader(table, augmentation(min_visible=1, scale=(0.6, 0.9), flip=0.5))
    assert render(loader.load(Request(0, (128, 128)))).targets.valid.sum() == 16


def test_rows_do_not_depend_on_parts_workers_or_the_cache(table):
    settings = augmentation(scale=(0.6, 1.5), mosaic=0.7, mixup=0.5, hue=0.1, transforms=({"name": "Blur"},))
    whole = render(make_loader(table, settings).load(Request(3, (128, 128))))
    uncached = make_loader(table, settings, budget=0, workers=3)
    for rows in np.array_split(np.arange(8), 3):
        part = render(uncached.load(Request(3, (128, 128)), rows))
        torch.testing.assert_close(part.images, whole.images[rows], atol=1e-3, rtol=0)
        assert torch.equal(part.targets.boxes[part.targets.valid], whole.targets.boxes[rows][whole.targets.valid[rows]])
    assert 0 not in uncached.cache


def test_draws_differ_by_sample_step_and_seed(table):
    def boxes(step, seed):
        return make_loader(table, STRONG, seed=seed).load(Request(step, (128, 128))).boxes[:, 0]

    assert torch.equal(boxes(0, 0), boxes(0, 0))
    assert len(torch.cat([boxes(0, 0), boxes(1, 0), boxes(0, 1)]).unique(dim=0)) == 24


def test_listed_transforms_draw_independently(table):
    flips = augmentation(transforms=({"name": "HorizontalFlip"}, {"name": "VerticalFlip"}))
    loader = make_loader(table, flips, "stretch")
    batches = [loader.load(Request(step, (128, 128))) for step in range(4)]
    red = torch.cat([batch.boxes[batch.valid & (batch.labels == 0)] for batch in batches])
    assert len(red.round().unique(dim=0)) == 4


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"name": "Blurr"}, "Did you mean Blur"),
        ({"name": "Blur", "limit": 3}, "limit"),
        ({"name": "Blur", "p": 7}, "Blur"),
    ],
)
def test_a_bad_transform_is_named(table, entry, cause):
    with pytest.raises(InputError, match=cause):
        make_loader(table, augmentation(transforms=(entry,)))


@given(st.tuples(*[st.integers(0, 255)] * 3), st.floats(-0.1, 0.1), st.floats(0.6, 1.5), st.floats(0.6, 1.5))
def test_hsv_distortion_is_the_textbooks(pixel, shift, saturation, exposure):
    hue, own_saturation, value = colorsys.rgb_to_hsv(*np.divide(pixel, 255))
    expected = np.clip(colorsys.hsv_to_rgb((hue + shift) % 1, own_saturation * saturation, value * exposure), 0, 1)
    found = colour.apply_hsv(
        torch.tensor(pixel).float().view(1, 3, 1, 1), torch.tensor([[shift, saturation, exposure]])
    )
    np.testing.assert_allclose(found.flatten(), expected, atol=1e-4)


def test_a_third_of_a_linear_turn_makes_red_green():
    matrices = torch.from_numpy(colour.linear_matrices(np.array([[1 / 3, 1, 1]])))
    found = colour.apply_linear(torch.tensor([255.0, 0, 0]).view(1, 3, 1, 1), matrices)
    np.testing.assert_allclose(found.flatten(), [0, 1, 0], atol=1e-6)


@given(st.integers(1, 50), st.integers(1, 9), st.integers(0, 5), st.booleans())
def test_an_epoch_holds_every_image(images, batch_size, epoch, by_shape):
    sizes = np.random.default_rng(0).integers(100, 300, (images, 2))
    batches = epoch_batches(sizes, batch_size, 0, epoch, by_shape)
    assert set(batches.flat) == set(range(images))
    assert batches.size < images + batch_size


def test_an_image_that_fails_to_decode_is_left_out_but_many_stop_the_run(table):
    def without(count):
        files = np.array([*table.files[count:], *["gone.png"] * count])
        return make_loader(dataclasses.replace(table, files=files), augmentation())

    assert sorted(without(1).load(Request(0, (128, 128))).valid.sum(dim=1).tolist()) == [0] + [2] * 7
    with pytest.raises(InputError, match="can no longer be read"):
        without(4).load(Request(0, (128, 128)))
