from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.formats.samples import NETS, TOYS, assert_same_weights, composed, toy
from yolofw.errors import InputError
from yolofw.formats.darknet_cfg import read_cfg
from yolofw.formats.darknet_export import export_darknet, format_cfg
from yolofw.formats.load import load_network
from yolofw.models import backbones, heads, necks, specs


@pytest.mark.parametrize("name", TOYS)
def test_weights_are_the_bytes_that_darknet_saved(name, tmp_path):
    network = toy(name)
    export_darknet(network, tmp_path / "a.weights")
    assert (tmp_path / "a.weights").read_bytes()[12:] == (NETS / f"{name}.weights").read_bytes()[12:]
    assert_same_weights(load_network(tmp_path / "a.weights"), network)


@given(
    name=st.sampled_from(["v2_reorg", "v3_spp"]),
    resize=st.sampled_from(["letterbox", "stretch"]),
    threshold=st.none() | st.floats(0, 1),
    scale=st.floats(0.01, 50),
)
def test_cfg_keeps_what_the_model_knows(tmp_path, name, resize, threshold, scale):
    spec = read_cfg(NETS / f"{name}.cfg")
    anchors = tuple((round(width * scale, 3), round(height * scale, 3)) for width, height in spec.anchors)
    ids = tuple(range(5, 5 + len(spec.classes)))
    spec = replace(spec, anchors=anchors, resize=resize, score_threshold=threshold, category_ids=ids, backbone_layers=3)
    (tmp_path / "a.cfg").write_text(format_cfg(spec))
    assert read_cfg(tmp_path / "a.cfg") == spec


def test_v2_anchors_are_written_in_cells():
    assert "anchors=0.6,0.7,1.5,2.2,3.6,2.4\n" in format_cfg(toy("v2_reorg").spec)


def test_refusals():
    flat = composed(backbones.darknet_reference, partial(necks.single, filters=8), heads.v1_conv, (64, 64), ())
    with pytest.raises(InputError, match="convolutional YOLOv1 head"):
        format_cfg(flat.spec)
    spec = toy("v3_spp").spec
    timm = specs.Timm("resnet18", (4,), (512,), (32,), (0, 0, 0), (1, 1, 1))
    with pytest.raises(InputError, match="timm backbone resnet18"):
        format_cfg(replace(spec, layers=(timm, *spec.layers)))
    with pytest.raises(InputError, match="class name"):
        format_cfg(replace(spec, classes=("a", "b\nc", "d")))
