"""The second look that `neck=pan` takes at its boxes."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from yolofw import boxes
from yolofw.errors import InputError
from yolofw.losses.settings import QUALITY
from yolofw.losses.yolo import YoloLoss
from yolofw.models import heads, necks, specs
from yolofw.models.box_edges import BoxEdges
from yolofw.models.builder import compose
from yolofw.models.coders import make_coder
from yolofw.models.layers import by_anchor
from yolofw.models.network import Network
from yolofw.models.shapes import infer_shapes
from yolofw.structures import Targets

WIDTH, HEIGHT = 160, 96
ANCHORS = [(8, 10), (14, 9), (16, 24), (30, 20)]


def backbone(net):
    return [net.conv(4, 3, stride=2) for _ in range(4)]


def model(refine=2, head=partial(heads.v3, scale_x_y=6.0)):  # noqa: B008
    neck = partial(necks.pan, widths=[4, 4], refine=refine)
    return compose(backbone, neck, head, input_size=(WIDTH, HEIGHT), classes=["a", "b"], anchors=ANCHORS)


def positions():
    """The x and the y of each cell's centre, on a grid of stride 8."""
    y, x = torch.meshgrid(torch.arange(4.0, HEIGHT, 8), torch.arange(4.0, WIDTH, 8), indexing="ij")
    return x, y


@given(st.integers(0, 2**31))
def test_the_samples_lie_on_the_boxes_that_the_coder_decodes(seed):
    network, (x, y) = Network(model()), positions()
    drafts = torch.randn(1, 8, HEIGHT // 16, WIDTH // 16, generator=torch.Generator().manual_seed(seed)) / 2
    coder = make_coder(network.spec)
    outputs = coder.blank_outputs(1)
    outputs[0][..., :4] = by_anchor(drafts, 4)
    decoded = coder.decode(outputs).boxes[0, : drafts.numel() // 4]
    centres, sizes = boxes.centres(decoded), boxes.sizes(decoded)
    within = ((centres - 0.65 * sizes > 4) & (centres + 0.65 * sizes < torch.tensor([WIDTH, HEIGHT]) - 4)).all(dim=1)
    assert within.sum() > 10

    sampler = next(module for module in network.layers if isinstance(module, BoxEdges))
    samples = sampler(drafts, torch.stack([x, x, y, y])[None])
    lines = samples.reshape(4, 3, 2, -1).permute(3, 2, 0, 1).flatten(0, 1)  # by slot, edge and line
    outwards = torch.stack([sizes[:, 0], -sizes[:, 0], sizes[:, 1], -sizes[:, 1]], dim=1)[..., None]
    expected = decoded[:, [2, 0, 3, 1], None] + outwards * torch.tensor([-0.15, 0, 0.15])
    torch.testing.assert_close(lines[within], expected[within], atol=1e-3, rtol=0)


def test_a_head_adds_its_own_values_to_the_draft():
    network = Network(model(refine=1))
    output_layer = network.layers[next(iter(network.spec.heads)) - 1].linear
    torch.nn.init.zeros_(output_layer.weight)
    torch.nn.init.ones_(output_layer.bias)
    coarse, fine, coarse_draft, fine_draft = network(torch.rand(2, 3, HEIGHT, WIDTH))
    torch.testing.assert_close(coarse[..., :4], coarse_draft + 1)
    assert (coarse[..., 4:] == 1).all() and torch.equal(fine[..., :4], fine_draft)
    assert len(network.eval()(torch.rand(1, 3, HEIGHT, WIDTH))) == 2


def test_drafts_add_half_of_their_own_box_terms_to_the_loss():
    spec = model()
    outputs = Network(spec)(torch.rand(2, 3, HEIGHT, WIDTH))[:2]
    box = torch.tensor([[[20.0, 30, 60, 55]]] * 2)
    targets = Targets(box, torch.zeros(2, 1, dtype=torch.long), torch.ones(2, 1, dtype=torch.bool))
    loss = YoloLoss(spec, QUALITY)
    alone, both = loss(outputs, targets), loss(outputs + [each[..., :4] for each in outputs], targets)
    torch.testing.assert_close(torch.stack(both), torch.stack(alone) * torch.tensor([1.5, 1.5, 1, 1, 1]))


def test_a_head_of_one_map_takes_no_second_look():
    assert not any(isinstance(layer, specs.BoxEdges) for layer in model(head=heads.v2).layers)


@pytest.mark.parametrize(("level", "message"), [(0, "no head's draft"), (1, "four values for each")])
def test_a_layer_that_is_no_draft_is_refused(level, message):
    spec = model(refine=1)
    layers, head = list(spec.layers), list(spec.heads)[level]
    layers[head] = replace(layers[head], draft=0)
    with pytest.raises(InputError, match=message):
        infer_shapes(replace(spec, layers=tuple(layers)))
