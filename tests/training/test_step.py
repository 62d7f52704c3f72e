"""What a GPU needs of the step, as far as that can be shown without one."""

import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import configured, pad_targets
from yolofw.data.augment import Batch, render
from yolofw.data.augment_settings import AugmentSettings
from yolofw.data.dataset import DataSettings, open_dataset
from yolofw.data.loader import Request
from yolofw.losses.settings import IMPROVED, PUBLISHED
from yolofw.losses.yolo import YoloLoss
from yolofw.models.network import Network
from yolofw.runtime.ranks import Ranks
from yolofw.training import schedule
from yolofw.training.assembly import make_loader
from yolofw.training.compiling import compile_step
from yolofw.training.learner import Learner
from yolofw.training.settings import StepSchedule, TrainSettings, seconds

SETTINGS = TrainSettings(batch_size=2, lr=1e-3, backbone_lr=1)
TINY = {1: "model=yolov1-tiny head=v1-conv", 2: "model=yolov2-tiny neck.filters=8", 3: "model=yolov3-tiny"}


def make_learner(version, preset=PUBLISHED, settings=SETTINGS, device="cpu", precision=torch.float32):
    torch.manual_seed(0)
    spec = configured(*TINY[version].split(), "input_size=128", classes=3)
    return Learner(Network(spec), YoloLoss(spec, preset[version]), settings, Ranks(torch.device(device)), precision)


def batch(side=128, objects=8):
    corners = torch.rand(objects, 2) * side / 2
    targets = pad_targets([(torch.cat([corners, corners + 20], dim=1), torch.zeros(objects, dtype=torch.long))] * 2)
    return Batch(torch.rand(2, 3, side, side).contiguous(memory_format=torch.channels_last), targets)


@pytest.mark.parametrize("preset", [PUBLISHED, IMPROVED], ids=["published", "improved"])
@pytest.mark.parametrize("version", TINY)
def test_augmentation_network_and_loss_need_no_values(shapes, version, preset):
    """The meta device has shapes and no data, so any synchronisation or data-dependent shape fails on it."""
    spec = configured(*TINY[version].split(), "input_size=128", classes=3)
    augment = AugmentSettings(mosaic=1, mixup=1, colour_space="hsv" if preset is PUBLISHED else "linear")
    loader = make_loader(spec, open_dataset(DataSettings(root=str(shapes))).train(), SETTINGS, augment, 0, Ranks())
    with torch.device("meta"):
        network = Network(spec)
    images, targets = render(loader.load(Request(0, (128, 128))).to(torch.device("meta")))
    YoloLoss(spec, preset[version]).to("meta")(network(images), targets, prior=version == 2).total.backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_a_whole_update_reads_nothing_back():
    called = set()

    class Listening(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            called.add(function.overloadpacket.__name__)
            return function(*arguments, **(keywords or {}))

    learner, one = make_learner(3), batch()
    with Listening():
        learner.update([one], 0, 1.0, 0)
    assert "_fused_adamw_" in called
    assert not called & {"_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero"}


@pytest.mark.parametrize(("version", "preset"), [(1, PUBLISHED), (2, PUBLISHED), (3, IMPROVED)])
def test_the_step_compiles_whole_and_once_for_all_box_counts_and_sizes(version, preset):
    torch._dynamo.reset()
    graphs = []
    learner, reference = make_learner(version, preset), make_learner(version, preset)
    compile_step(learner, False, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    for one in (batch(256, 8), batch(320, 16), batch(192, 40)):
        torch.testing.assert_close(learner.accumulate([one]), reference.accumulate([one]))
    assert len(graphs) == 2  # the network and the loss


@pytest.mark.parametrize("optimizer", ["muon", "adamw", "sgd"])
def test_a_step_that_is_not_finite_changes_nothing(optimizer):
    learner = make_learner(2, settings=TrainSettings(batch_size=2, lr=1e-3, backbone_lr=1, optimizer=optimizer))
    before, poisoned = copy.deepcopy(learner.tensors()), batch()
    poisoned.images[0, 0, 0, 0] = torch.nan
    assert learner.update([poisoned], 0, 1.0, 0)[-1] == 1
    assert all(torch.equal(now, before[name]) for name, now in learner.tensors().items() if now.is_floating_point())
    assert learner.update([batch()], 1, 1.0, 0)[-1] == 0
    assert all(tensor.isfinite().all() for tensor in learner.tensors().values())


def test_darknets_update_is_sgd_on_the_mean_loss_with_decay_on_weights_only():
    settings = TrainSettings(batch_size=2, optimizer="sgd", lr=1e-2, backbone_lr=1, weight_decay=0.5, clip=None)
    learner, one = make_learner(3, settings=settings), batch()
    by_hand = copy.deepcopy(learner.network)
    (learner.loss(by_hand(one.images), one.targets).total / 2).backward()
    learner.update([one], 0, 1.0, 0)
    for before, after in zip(by_hand.parameters(), learner.network.parameters(), strict=True):
        torch.testing.assert_close(after, before - 1e-2 * (before.grad + 0.5 * before * (before.dim() > 1)))


@pytest.mark.parametrize(("update", "factor"), [(500, 1 / 16), (1000, 1), (39_999, 1), (40_000, 0.1), (60_000, 0.01)])
def test_darknets_schedule(update, factor):
    settings = TrainSettings(schedule=StepSchedule(80_200, 1000, (40_000, 60_000), (0.1, 0.1)))
    assert schedule.rate_factor(settings, update / 80_200, update) == pytest.approx(factor)


def test_multi_scale_sizes_are_darknets():
    sizes = [schedule.random_size(SETTINGS, (416, 416), 32, 0, step, 0) for step in range(2000)]
    assert set(sizes) == {(side, side) for side in range(320, 609, 32)}
    assert all(sizes[step] == sizes[step - step % 10] for step in range(2000))


@pytest.mark.parametrize(
    ("text", "expected"), [("10m", 600), ("1h30m", 5400), ("2 min", 120), ("1.5H", 5400), (45, 45)]
)
def test_durations(text, expected):
    assert seconds(text, "train.time") == expected


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("compiled", [False, True])
def test_on_a_gpu_the_loss_falls_without_synchronising(precision, compiled):
    learner, (images, targets) = make_learner(3, device="cuda", precision=precision), batch()
    if compiled:
        compile_step(learner, one_shape=True)
    one = Batch(images.cuda(), targets.to("cuda"))
    outcomes = [learner.update([one], step, 1.0, 0) for step in range(5)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        outcomes += [learner.update([one], step, 1.0, 0) for step in range(5, 40)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert outcomes[-1][:5].sum() < outcomes[0][:5].sum() / 2
