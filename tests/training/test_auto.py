"""`model=auto`, and what it is made of: vision transformers, replays and windows."""

from collections import Counter
from contextlib import closing, contextmanager

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import yolofw
from benchmarks.assembled import assembled, prefetcher
from tests.helpers import annotations_of, augmentation, same_weights
from yolofw.data.augment.windows import cut_window
from yolofw.data.batches.loader import Request
from yolofw.errors import InputError, StopTraining
from yolofw.formats.checkpoint import load_checkpoint
from yolofw.losses.settings import QUALITY
from yolofw.models import specs, transformer
from yolofw.models.network import Network
from yolofw.models.outputs import output_layers
from yolofw.runtime.ranks import Ranks
from yolofw.training import auto
from yolofw.training.model_choice import choose_model
from yolofw.training.plan import RunSettings
from yolofw.training.replay import ReplayBuffer
from yolofw.training.settings import TrainSettings

TINY = "test_vit"  # one of timm's own, of 0.4 million weights


def designed(side, image=(640, 480), classes=2, time=None, **keys):
    """The spec and settings that `model=auto` chooses for square objects of that side."""
    corners = np.linspace(0, 100, 20)[:, None]
    sides = side * np.linspace(0.8, 1.25, 20)[:, None]
    boxes = np.hstack([corners, corners, corners + sides, corners + sides])
    table = annotations_of(boxes, [0] * 20, list(map(str, range(classes))), image)
    settings = RunSettings(train=TrainSettings(time=time), augment=keys.pop("augment", yolofw.AugmentSettings()))
    model, settings = auto.design(choose_model("auto", **keys), settings, table, Ranks())
    return model.spec(table), settings


def test_usual_objects_get_a_transformer_with_an_input_of_the_images_shape():
    spec, settings = designed(60)
    assert isinstance(spec.trunk, specs.Transformer) and settings.augment.window is None
    assert (spec.version, len(spec.anchors), spec.input_size) == (3, 3, (448, 320))
    assert spec.loss["assign"] == "quality" and spec.loss["coord_weight"] == QUALITY.coord_weight


def test_small_objects_get_a_large_input_and_windows():
    spec, settings = designed(60, image=(4000, 3000))
    assert isinstance(spec.trunk, specs.Timm)
    assert (spec.input_size, settings.augment.window) == ((1568, 1184), 96)


def test_the_input_follows_the_time_as_far_as_the_objects_need_it():
    def width(side, time):
        return designed(side, time=time)[0].input_size[0]

    assert width(40, "1s") < width(40, "100d") == 736  # the largest input, in the images' shape
    assert width(300, "1s") == width(300, "100d")


def test_a_rare_class_of_smaller_objects_gets_a_larger_input():
    def width(labels):
        boxes = [[0, 0, 300, 300]] * 19 + [[0, 0, 40, 40]]
        table = annotations_of(boxes, labels, ["common", "rare"], (640, 480))
        return auto.design(choose_model("auto"), RunSettings(), table, Ranks())[0].facts.input_size[0]

    assert (width([0] * 20), width([0] * 19 + [1])) == (256, 448)


def test_the_finest_level_takes_a_second_look_only_where_objects_are_left_to_it():
    assert [len(designed(side)[0].drafts) for side in (60, 300)] == [3, 2]
    assert not designed(60, neck={"refine": 0})[0].drafts


def test_a_single_class_needs_no_attention_to_tell_it_from_others():
    layers = (designed(60, classes=classes)[0].layers for classes in (1, 2))
    assert [sum(isinstance(layer, specs.Attention) for layer in each) for each in layers] == [2, 3]


def test_every_choice_can_be_overridden():
    spec, settings = designed(
        60, input_size=160, resize="letterbox", backbone=yolofw.Part("timm", name="resnet18"),
        neck={"widths": [16, 8]}, anchors={"k": 4}, loss="improved", augment=yolofw.AugmentSettings(mosaic=1),
    )  # fmt: skip
    assert (spec.input_size, spec.resize, spec.trunk.name) == ((160, 160), "letterbox", "resnet18")
    assert (len(spec.heads), len(spec.anchors), settings.augment.mosaic) == (2, 4, 1)
    assert "assign" not in spec.loss


def test_it_names_what_it_will_download(logged, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    designed(60)
    assert "downloads the pretrained weights of vit_small_patch14_dinov2" in logged.text


@pytest.mark.parametrize("name", [TINY, "test_vit3", "vit_small_patch14_reg4_dinov2"])
def test_a_transformers_maps_are_timms_own(name):
    torch.manual_seed(0)
    backbone = transformer.TransformerBackbone(transformer.describe(name, (96, 64), [0, 1])).eval()
    pixels, patches = backbone(torch.rand(2, 3, 64, 96))
    expected = backbone.model.forward_intermediates(pixels, [0, 1], norm=True, intermediates_only=True)
    torch.testing.assert_close(patches, torch.cat(expected, dim=1), atol=1e-4, rtol=1e-4)
    assert backbone(torch.rand(1, 3, 32, 128))[1].shape[2:] == (2, 8)


def test_another_kind_of_model_is_sent_to_the_timm_backbone():
    with pytest.raises(InputError, match="backbone=timm"):
        transformer.describe("resnet18", (64, 64))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The arguments of a small `model=auto`, whose backbone's weights come from a file."""
    file = tmp_path_factory.mktemp("vit") / "model.safetensors"
    save_file(timm.create_model(TINY).state_dict(), file)
    parts = {"backbone": yolofw.Part("vit", name=TINY, width=8, weights=file), "neck": {"widths": [8, 8, 8]}}
    return parts | {"model": "auto", "input_size": 64, "batch_size": 4, "device": "cpu", "verbose": False}


@pytest.fixture(scope="module")
def trained(tiny, shapes, tmp_path_factory):
    output = tmp_path_factory.mktemp("auto") / "run"
    return yolofw.train(shapes, **tiny, steps=12, train={"replay_steps": 5}, output=output)


def test_the_transformer_is_frozen_and_replayed(trained, tiny):
    assert (trained.plan.train.freeze_backbone, trained.plan.train.replays) == (True, 4)
    start, end = load_file(tiny["backbone"].settings["weights"]), load_file(trained.folder / "last.safetensors")
    assert torch.equal(start["blocks.0.attn.qkv.weight"], end["layers.0.model.blocks.0.attn.qkv.weight"])


def test_boxes_and_scores_are_predicted_from_their_own_branches(trained):
    network = load_checkpoint(trained.folder / "last.safetensors")
    for index, head in output_layers(network.spec).items():
        weight, split = network.layers[index].linear.weight, network.spec.layers[index].box_inputs
        assert split == (8 if head.draft is None else 16)
        assert weight[:4, :split].all() and weight[4:, split:].all()
        assert not weight[:4, split:].any() and not weight[4:, :split].any()


def test_a_replayed_run_resumes_bit_for_bit(trained, tiny, shapes, tmp_path):
    def stop(row):
        if row["epoch"] == 2:
            raise StopTraining

    yolofw.train(shapes, **tiny, steps=12, train={"replay_steps": 5}, logger=stop, output=tmp_path / "run")
    yolofw.resume(tmp_path / "run", steps=12, train={"patience": 100}, verbose=False)
    assert same_weights(trained.folder / "last.safetensors", tmp_path / "run/last.safetensors")


def test_it_exports_for_any_input_size_and_fine_tunes_with_its_own_loss(trained, shapes, tmp_path):
    (file,) = yolofw.export(trained.best, format="onnx", output=tmp_path / "onnx")
    image = next(shapes.glob("JPEGImages/*"))
    found = [
        yolofw.load(each, input_size=96, score_threshold=0, precision="fp32")(image) for each in (trained.best, file)
    ]
    np.testing.assert_allclose(found[0].scores[:5], found[1].scores[:5], rtol=1e-3)
    again = yolofw.train(shapes, weights=trained.best, steps=1, output=tmp_path / "again", verbose=False)
    assert (again.plan.loss["assign"], again.plan.train.freeze_backbone) == ("quality", True)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_it_exports_in_fewer_bits(trained, shapes, tmp_path, precision):
    (file,) = yolofw.export(trained.best, format="onnx", precision=precision, data=shapes, output=tmp_path / "onnx")
    image = next(shapes.glob("JPEGImages/*"))
    found = [yolofw.load(each, score_threshold=0, precision="auto")(image) for each in (trained.best, file)]
    np.testing.assert_allclose(found[0].scores[:5], found[1].scores[:5], rtol=0.2)


def test_it_trains_and_predicts_in_bfloat16(tiny, shapes, tmp_path):
    run = yolofw.train(shapes, **tiny, steps=2, precision="bf16", output=tmp_path / "run")
    image = next(shapes.glob("JPEGImages/*"))
    found = [yolofw.load(run.best, score_threshold=0, precision=each)(image) for each in ("bf16", "fp32")]
    np.testing.assert_allclose(found[0].scores[:5], found[1].scores[:5], rtol=0.2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": {"replays": 3}}, "must divide"),
        ({"train": {"replays": 2, "freeze_backbone": False}}, "train.replays needs"),
        ({"train": {"replays": 1, "replay_steps": 9}}, "no effect"),
        ({"augment": {"window": 48}}, "stride, 32"),
        ({"weights": "best.safetensors"}, "designs a new network"),
    ],
)
def test_refusals(tiny, shapes, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        yolofw.train(shapes, **tiny | keys, steps=1, output=tmp_path / "run")


@given(st.integers(0, 2**31), st.integers(20, 300), st.integers(20, 300))
def test_a_window_keeps_each_box_on_its_pixels(seed, width, height):
    random = np.random.default_rng(seed)
    left, top = random.integers((width - 9, height - 9))
    image = np.zeros((height, width, 3), np.uint8)
    image[top : top + 9, left : left + 9] = 255
    settings = augmentation(window=64, scale=(0.8, 1.25))
    window, (box,) = cut_window(image, np.array([[left, top, left + 9, top + 9]]), settings, random)
    expected = np.zeros((80, 80), bool)
    x1, y1, x2, y2 = box.clip(0, 80)
    expected[y1:y2, x1:x2] = True
    assert np.array_equal(window[..., 0] == 255, expected)


def test_windows_are_trained_on_and_whole_images_scored(shapes):
    setup = assembled(f"data.root={shapes}", "input_size=320", "augment.window=96", "train.batch_size=8", "device=cpu")
    ((images, targets),) = prefetcher(setup).batches(0)
    setup.loader.close()
    assert images.shape == (8, 3, 96, 96) and setup.state.spec.input_size == (320, 320)
    assert targets.valid.any(dim=1).sum() >= 4 and targets.boxes.max() <= 96


@pytest.mark.parametrize(("kept", "order"), [(None, "BBBBNNNN"), (2, "BBNBNBNN")])
def test_features_are_computed_first_as_far_as_they_fit_and_only_once_for_each_step(
    tiny, shapes, tmp_path, kept, order
):
    runs, letters = [], {transformer.TransformerBackbone: "B", Network: "N"}
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, inputs, _: runs.append(letters.get(type(module), ""))
    )
    with hook:
        run = yolofw.train(shapes, **tiny, steps=4, train={"replays": 2, "replay_steps": kept}, output=tmp_path / "run")
    assert run.plan.train.replay_steps == (kept or 4)
    assert "".join(runs).startswith(order)


@contextmanager
def replay_buffer(tiny, shapes, kept, steps, *keys):
    setup = assembled(
        f"data.root={shapes}", "model=auto", "backbone=vit", f"backbone.name={TINY}", "input_size=64", "device=cpu",
        f"backbone.weights={tiny['backbone'].settings['weights']}", "train.batch_size=4", "train.replays=2",
        "augment.mosaic=0", "augment.scale=[1,1]", "augment.shift=0", "augment.flip=0", *keys,
    )  # fmt: skip
    with closing(setup.loader):
        buffer = ReplayBuffer(setup.loader, setup.learner, lambda step: Request(step, (64, 64)), kept, steps)
        buffer.fill(0)
        yield buffer


@pytest.mark.parametrize("steps", [3, 9])
def test_the_buffer_names_the_images_of_each_batch(tiny, shapes, steps):
    with replay_buffer(tiny, shapes, 3, steps) as buffer:
        table = buffer.loader.cache.annotations
        for step in range(4):
            ((_, (_, labels, valid)),) = buffer.batches(step)
            named = [sorted(table.labels[table.rows(image)]) for image in buffer.images_of(step)]
            assert named == [sorted(own[real].tolist()) for own, real in zip(labels, valid, strict=True)]


def test_the_buffer_names_both_images_of_a_splice(tiny, shapes):
    with replay_buffer(tiny, shapes, 3, 3, "augment.mosaic=0.01") as buffer:
        assert 12 < sum(len(buffer.images_of(step)) for step in range(3)) < 24


@pytest.mark.parametrize(("kept", "uses"), [(12, {2}), (6, {1, 2, 3, 4})])
def test_every_view_is_replayed_about_equally_often(tiny, shapes, kept, uses):
    with replay_buffer(tiny, shapes, kept, 12) as buffer:
        counts = Counter(float(pixels.sum()) for step in range(12) for pixels in buffer.batches(step)[0].images[0])
    assert len(counts) >= 22 and set(counts.values()) <= uses


def test_a_check_of_overfitting_sees_its_images_unmoved(tiny, shapes, tmp_path):
    data = yolofw.open_dataset(shapes, train="train", val="train")
    augment = yolofw.train(data, **tiny, steps=1, output=tmp_path / "run").plan.augment
    assert (augment.scale, augment.shift, augment.mosaic) == ((1, 1), 0, 0)


def test_the_backbone_that_it_chooses_can_come_from_a_file(tiny, shapes, tmp_path):
    """The file is of another transformer, so the run must get as far as timm's refusal."""
    backbone = {"weights": tiny["backbone"].settings["weights"]}
    with pytest.raises(InputError, match="pretrained weights of vit_small_patch14_dinov2"):
        yolofw.train(shapes, **tiny | {"backbone": backbone}, steps=1, output=tmp_path / "run")
