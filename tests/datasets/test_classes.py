from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yolofw.data.classes import VOC_CLASSES, match_classes, read_class_list
from yolofw.errors import InputError


def match(model, data, model_ids=None, used=None):
    labels = np.arange(len(data)) if used is None else np.array(used)
    table = SimpleNamespace(classes=tuple(data), category_ids=tuple(range(1, len(data) + 1)), labels=labels)
    return match_classes(model, model_ids, table).tolist()


@given(st.permutations(VOC_CLASSES))
def test_names_decide_whatever_the_order_and_the_ids(model):
    assert [VOC_CLASSES[label] for label in match(model, VOC_CLASSES, range(1, 21))] == model


def test_spellings():
    darknet = ["tvmonitor", "diningtable", "pottedplant", "sofa", "aeroplane", "motorbike", "Red_Cell"]
    coco = ["red cell", "motorcycle", "airplane", "couch", "potted plant", "dining table", "tv"]
    assert match(darknet, coco) == [6, 5, 4, 3, 2, 1, 0]
    assert match(["Delta", "delta", "A", "a"], ["a", "delta", "Delta"]) == [2, 1, -1, 0]


def test_either_side_may_have_classes_that_do_not_matter():
    assert match(["cat", "bird", "dog"], ["dog", "cat", "unused"], used=[0, 1]) == [1, -1, 0]


def test_unknown_names_go_by_position_or_id():
    assert match(["0", "1"], ["dog", "cat"]) == [0, 1]
    assert match(["dog", "cat", "bird"], ["0", "1"]) == [0, 1, -1]
    assert match(["0", "1", "2"], ["2", "0", "1"]) == [1, 2, 0]
    assert match(["dog", "cat"], ["1", "2"], model_ids=[2, 1]) == [1, 0]


@pytest.mark.parametrize("model", [["cat", "bird"], ["car", "bus"], ["0", "1", "2"], ["0"]])
def test_other_classes_are_refused_even_with_equal_ids(model):
    with pytest.raises(InputError, match=r"does not know (cat, )?dog"):
        match(model, ["cat", "dog"], model_ids=range(1, len(model) + 1))


@pytest.mark.parametrize(
    "text", ["cat\nbig dog", " cat \r\n\r\nbig  dog\r\n", "0 cat\n1 big dog", "0: cat\n1: big dog"]
)
def test_class_lists(text, tmp_path):
    (tmp_path / "classes.txt").write_text(text)
    assert read_class_list(str(tmp_path / "classes.txt")) == ("cat", "big dog")
