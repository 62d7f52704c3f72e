import json
import shutil
from pathlib import Path

import pytest

import yolofw
from tests.formats.samples import NETS, assert_same_detections, picture


def test_through_every_format(cli):
    Path("net.names").write_text("cat\ndog\ntraffic light\n")
    keys = [f"weights={NETS / 'v3_spp.weights'}", "names=net.names", "input_size=[128,96]", "resize=stretch"]
    expected = yolofw.load(
        NETS / "v3_spp.weights", names="net.names", input_size=(128, 96), resize="stretch", max_detections=9
    )
    for name, count in [("safetensors", 1), ("darknet", 3), ("onnx", 1)]:
        assert cli("export", *keys, f"format={name}", f"output={name}")[0] == 0
        files = json.loads(Path(name, "result.json").read_text())["files"]
        assert len(files) == count and all(Path(file).is_file() for file in files)
        found = yolofw.load(files[0], max_detections=9)
        assert found.spec == expected.spec
        assert_same_detections(found(picture()), expected(picture()))
        keys = [f"weights={files[0]}"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["format=tflite"], "darknet"),
        (["format=darknet", "nms=true"], "format=onnx"),
        (["format=darknet", "output=."], "already exists"),
        (["precision=fp16"], "fp32"),
    ],
)
def test_refusals(cli, keys, message):
    for suffix in (".cfg", ".weights"):
        shutil.copy(NETS / f"v3_spp{suffix}", f"net{suffix}")
    status, printed = cli("export", "weights=net.weights", *keys)
    assert status == 2 and message in printed
    assert Path("net.cfg").read_text() == (NETS / "v3_spp.cfg").read_text()
