import json

import numpy as np
import pytest
from hypothesis import given

from tests.evaluation.builders import found, scenes, truth
from yolofw.errors import InputError
from yolofw.evaluation.coco_results import read_coco_results, write_coco_results
from yolofw.evaluation.voc_results import read_voc_results, write_voc_results

LABELS = truth([], classes=("light", "traffic_light"), image_ids=("000042", "my photo"))
RECORD = {"image_id": "000042", "category_id": 10, "bbox": [1, 2, 30, 40], "score": 0.5}


def rows(table):
    return sorted(np.column_stack([table.images, table.labels, table.boxes, table.scores]).tolist())


@given(scenes())
def test_round_trips(tmp_path_factory, scene):
    annotations, table = scene
    folder = tmp_path_factory.mktemp("results")
    write_coco_results(folder / "results.json", annotations, table)
    write_voc_results(folder, "my_split", annotations, table)
    assert rows(read_coco_results(folder / "results.json", annotations)) == rows(table)
    assert rows(read_voc_results(folder, annotations)) == rows(table)


def test_files_hold_the_original_ids_and_voc_counts_from_one(tmp_path):
    table = found([(0, 1, 1, 2, 31, 42, 0.5)])
    write_coco_results(tmp_path / "results.json", LABELS, table)
    write_voc_results(tmp_path, "test", LABELS, table)
    assert json.loads((tmp_path / "results.json").read_text()) == [RECORD]
    assert (tmp_path / "comp4_det_test_traffic_light.txt").read_text() == "000042 0.5 2 3 32 43\n"


def test_class_names_cannot_leave_the_folder(tmp_path):
    annotations = truth([], classes=("../up", "a:b%2F", "猫"))
    table = found([(0, label, 0, 0, 9, 9, 0.5) for label in range(3)])
    write_voc_results(tmp_path / "out", "val", annotations, table)
    assert [path.parent.name for path in tmp_path.rglob("*.txt")] == ["out"] * 3
    assert rows(read_voc_results(tmp_path / "out", annotations)) == rows(table)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\r\nmy photo 0.5 2 3 32.5 43 \r\n\r\n",
        "my photo\t5e-1\t2\t3\t32.5\t43",
        "my photo 0,5 2 3 32,5 43",
        "my photo,0.5,2,3,32.5,43",
        "my photo, 0.5, 2, 3, 32.5, 43",
        "my photo;0,5;2;3;32,5;43",
        "images\\My Photo.JPG .5 2 3 32.5 43",
    ],
)
def test_voc_lines_as_people_write_them(tmp_path, text):
    (tmp_path / "comp3_det_val_Traffic Light.TXT").write_bytes(text.encode())
    assert rows(read_voc_results(tmp_path, LABELS)) == [[1, 1, 1, 2, 31.5, 42, 0.5]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("42 0.5 1 2 3", "cannot read"),
        ("42 high 1 2 3 4", "cannot read"),
        ("42 nan 1 2 3 4", "NaN"),
        ("43 0.5 1 2 3 4", "image 43 is not among"),
        ("42 0.5 100 100 20 20", "ends before it starts"),
    ],
)
def test_bad_voc_lines_are_named(tmp_path, line, cause):
    (tmp_path / "comp4_det_val_light.txt").write_text(f"42 0.5 1 2 30 40\n\n{line}\n")
    with pytest.raises(InputError, match=f"light.txt, line 3: .*{cause}"):
        read_voc_results(tmp_path, LABELS)


def test_a_folder_with_no_run_or_two_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no file comp4_det"):
        read_voc_results(tmp_path, LABELS)
    for split in ("val", "test"):
        (tmp_path / f"comp4_det_{split}_light.txt").touch()
    with pytest.raises(InputError, match="both hold the class light"):
        read_voc_results(tmp_path, LABELS)


@pytest.mark.parametrize(
    "change", [{"image_id": 42}, {"category_id": "10"}, {"category_id": 10.0}, {"score": "0.5"}, {"area": 1}]
)
def test_coco_records_as_programs_write_them(tmp_path, change):
    (tmp_path / "results.json").write_text(json.dumps([RECORD | change]), encoding="utf-8-sig")
    assert rows(read_coco_results(tmp_path / "results.json", LABELS)) == [[0, 1, 1, 2, 31, 42, 0.5]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([RECORD, RECORD | {"category_id": 1}], r"detection \[1\]: category_id 1 is not one of"),
        ([RECORD | {"image_id": 7}], "image 7 is not among"),
        ([RECORD | {"bbox": [1, 2, 3]}], r"\$\[0\].bbox"),
        ([RECORD | {"bbox": [0.1, 0.2, 0.3, 0.4]}], "fractions of the image"),
        ({"annotations": [RECORD]}, "must be a list"),
    ],
)
def test_bad_coco_records_are_named(tmp_path, content, cause):
    (tmp_path / "results.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=cause):
        read_coco_results(tmp_path / "results.json", LABELS)
