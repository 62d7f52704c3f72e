import json
import tarfile

import numpy as np
import pytest

from tests.datasets.exports import (
    CLASSES,
    PHOTOS,
    SPLITS,
    assert_holds,
    coco_document,
    opened,
    save_coco,
    write,
)
from yolofw.errors import InputError


def read(root, document):
    save_coco(PHOTOS, root / "images", root / "result.json", document)
    return opened(root)


def quoted(value):
    if isinstance(value, dict):
        return {key: quoted(each) for key, each in value.items()}
    return [quoted(each) for each in value] if isinstance(value, list) else str(value)


def test_quoted_numbers_and_padded_names(tmp_path):
    document = coco_document(PHOTOS)
    document["annotations"] = quoted([record | {"iscrowd": 0, "area": 5} for record in document["annotations"]])
    document["categories"] = [{"id": str(c["id"]), "name": f" {c['name']}\t"} for c in document["categories"]]
    table = read(tmp_path, document).split("all")
    assert_holds(table, PHOTOS)
    assert (table.image_ids.tolist(), set(table.areas), table.crowd.any()) == (list(range(12)), {5}, False)


def test_string_ids_and_any_order_of_records(tmp_path):
    document = coco_document(PHOTOS, ids=(0, 5, 9))
    for image in document["images"]:
        image |= {"id": f"00{image['id']}", "width": None}
    for record in document["annotations"]:
        record["image_id"] = f"00{record['image_id']}"
    document["annotations"].sort(key=lambda record: record["bbox"][1])
    document["categories"].reverse()
    table = read(tmp_path, document).split("all")
    assert_holds(table, PHOTOS)
    assert (table.image_ids[10], table.category_ids) == ("0010", (0, 5, 9))


def test_splits_that_number_their_categories_differently(tmp_path):
    for (name, photos), ids in zip(SPLITS.items(), [(1, 2, 3), (9, 8, 7)], strict=True):
        save_coco(photos, tmp_path / name, tmp_path / f"{name}.json", coco_document(photos, ids=ids))
    data = opened(tmp_path)
    assert_holds(data.val(), SPLITS["val"])
    assert (data.train().category_ids, data.val().category_ids) == ((1, 2, 3), (9, 8, 7))
    assert len(set(data.split(["train", "val"]).image_ids)) == 12


@pytest.mark.parametrize(("used", "expected"), [(False, CLASSES), (True, ("dog (0)", "cat", "dog (2)", CLASSES[2]))])
def test_roboflows_parent_is_a_class_only_if_it_is_used(used, expected, tmp_path):
    document = coco_document(PHOTOS)
    parent = {"id": 0, "name": "dog", "supercategory": "none"}
    document["categories"] = [parent] + [c | {"supercategory": "dog"} for c in document["categories"]]
    document["annotations"][0]["category_id"] *= not used
    assert read(tmp_path, document).classes == expected


def test_boxes_are_repaired_for_training_but_scored_as_written(tmp_path):
    document = coco_document(PHOTOS[:2])
    boxes = [[40, 0, 20, 10], [5, 5, 0, 9]]
    document["annotations"] = [{"image_id": 0, "category_id": 1, "bbox": box} for box in boxes]
    document["annotations"].append({"image_id": 77, "category_id": 1, "bbox": boxes[0]})
    data = read(tmp_path, document)
    assert data.split("all").boxes.tolist() == [[40, 0, 48, 10]]
    assert data.evaluation_split().boxes.tolist() == [[40, 0, 60, 10], [5, 5, 5, 14]]
    assert {problem.kind: problem.message[:14] for problem in data.problems} == {
        "box clipped": "annotations[0]",
        "empty box": "annotations[1]",
        "missing image": "annotations[2]",
    }


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("annotations", {"category_id": 4}, r"annotations\[1\] has the category_id 4"),
        ("annotations", {"bbox": [1, 2, 3]}, r"annotations\[1\].bbox"),
        ("annotations", {"bbox": [1, 2, 3, "nan"]}, r"annotations\[1\].*not a finite number"),
        ("annotations", {"bbox": [1, 2, 3, float("nan")]}, "line 1.*valid JSON"),
        ("images", {"id": 0}, "both have the id 0"),
        ("images", {"id": "x" * 2000}, "longer than"),
        ("categories", {"id": 1}, "share the id 1"),
    ],
)
def test_faults_name_file_and_record(section, change, message, tmp_path):
    document = coco_document(PHOTOS)
    document[section][1] |= change
    with pytest.raises(InputError, match=rf"result\.json.*{message}"):
        read(tmp_path, document).split("all")


def test_a_file_that_is_cut_short_or_not_utf8_is_named(tmp_path):
    text = json.dumps(coco_document(PHOTOS))
    for content in (
        text[:-40].encode(),
        text.encode("utf-16"),
        text.replace("dog", "\xe9").encode("latin-1"),
    ):
        (tmp_path / "val.json").write_bytes(content)
        with pytest.raises(InputError, match=r"val\.json"):
            opened(tmp_path, need_images=False).val()


def test_fractions_in_place_of_pixels(tmp_path):
    document = coco_document(PHOTOS)
    for record in document["annotations"]:
        record["bbox"] = [0.1, 0.2, 0.5, 0.5]
    with pytest.raises(InputError, match="not fractions"):
        read(tmp_path, document).split("all")


def test_file_names_with_folders_tell_namesakes_apart(tmp_path):
    document = coco_document(PHOTOS)
    for image, photo in zip(document["images"], PHOTOS, strict=True):
        photo._replace(stem="frame").save(tmp_path / f"images/video{image['id']}")
        image["file_name"] = f"video{image['id']}/frame.jpg"
    write(tmp_path / "result.json", json.dumps(document))
    assert opened(tmp_path).split("all").sizes.tolist() == [list(photo.size) for photo in PHOTOS]
    (tmp_path / "images/video0/frame.jpg").rename(tmp_path / "images/video0/other.jpg")
    assert opened(tmp_path).split("all").readable.tolist() == [False] + [True] * 11


def test_the_official_records_are_kept(reference_data, tmp_path):
    with tarfile.open(reference_data / "coco-sample/coco2017-sample.tar") as archive:
        archive.extractall(tmp_path, filter="data")
    data = opened(tmp_path)
    table, document = data.val(), json.loads(next(tmp_path.rglob("instances_val2017.json")).read_text())
    order = {image["id"]: position for position, image in enumerate(document["images"])}
    records = sorted(document["annotations"], key=lambda record: order[record["image_id"]])
    assert (len(data.train()), len(table), len(data.classes), len(data.problems)) == (80, 158, 80, 0)
    assert table.image_ids[table.box_images].tolist() == [record["image_id"] for record in records]
    assert np.array(table.category_ids)[table.labels].tolist() == [record["category_id"] for record in records]
    assert table.areas.tolist() == [record["area"] for record in records]
    assert table.crowd.tolist() == [record["iscrowd"] for record in records]
    np.testing.assert_allclose(table.boxes[:, 2:] - table.boxes[:, :2], [r["bbox"][2:] for r in records])
