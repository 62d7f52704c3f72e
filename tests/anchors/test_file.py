import numpy as np
import pytest

from yolofw.anchors.file import read_anchors, write_anchors
from yolofw.errors import InputError

ANCHORS = np.array([[10.5, 14], [80, 60]])


@pytest.mark.parametrize(
    ("resize", "input_size", "scale"),
    [
        ("letterbox", (416, 416), 1),
        ("letterbox", (832, 832), 2),
        ("letterbox", (416, 320), 1),
        ("stretch", (832, 208), [2, 0.5]),
    ],
)
def test_anchors_follow_the_input_size(tmp_path, resize, input_size, scale):
    write_anchors(tmp_path / "a.yaml", ANCHORS, (416, 416), resize)
    assert read_anchors(tmp_path / "a.yaml", input_size).tolist() == (ANCHORS * scale).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "anchors: [[80, 60], [10.5, 14]]",
        "\ufeffinput_size: 416\r\n\r\nanchors:\r\n- ['10.5', 14]  # small\r\n- [8e1, 60]\r\n",
        '{"anchors": [[10.5, 14], [80, 60]], "input_size": [416, 416]}',
    ],
)
def test_typed_files(tmp_path, text):
    (tmp_path / "a.yaml").write_bytes(text.encode())
    assert read_anchors(tmp_path / "a.yaml", (416, 416)).tolist() == ANCHORS.tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Expected `object`"),
        ("anchors: [[1, 2]", "line 1"),
        ("anchors: [[10,5, 14]]", "length 2"),
        ("anchors: [[0, 2]]", "> 0"),
        ("anchors: [[1, 2]]\ninput-size: 320", "input-size"),
        ("anchors: [[0.1, 0.2], [0.5, 0.9]]", "not in pixels"),
        pytest.param("[" * 5000, "recursion", id="deep"),
        pytest.param("#" * 70_000, "limit", id="large"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_anchors(tmp_path / "a.yaml", (416, 416))
