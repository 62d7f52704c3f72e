"""Scoring by COCO's rules, through hotcoco or pycocotools."""

import io
from contextlib import redirect_stdout
from typing import Any, Literal, NamedTuple

import numpy as np

from yolofw.data.annotations import Annotations
from yolofw.evaluation.table import DetectionTable
from yolofw.evaluation.voc import object_counts

Scorer = Literal["hotcoco", "pycocotools"]
OFFICIAL_CAP = 100  # detections of one class in one image
_COCO_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
_CLASSES_AT_ONCE = 500  # the scorers take 0.4 MB for each
_IOU_50, _IOU_75 = 0, 5
_SIZES = ("", "s", "m", "l")


class CocoScores(NamedTuple):
    statistics: dict[str, float | None]  # None for a size range without objects
    ap: dict[int, float]  # by label, for the classes that have objects to find
    ap50: dict[int, float]


def usual_cap(annotations: Annotations) -> int:
    """The detections to keep in an image: COCO's 100, unless some image has more objects than that.

    Then it is twice their number, since a detector ranks some wrong boxes among the right ones.
    """
    most = int(np.diff(annotations.offsets).max(initial=0))
    return OFFICIAL_CAP if most <= OFFICIAL_CAP or is_coco_itself(annotations) else 2 * most


def is_coco_itself(annotations: Annotations) -> bool:
    return tuple(annotations.category_ids) == _COCO_IDS


def coco_scores(
    annotations: Annotations, table: DetectionTable, scorer: Scorer = "hotcoco", cap: int = OFFICIAL_CAP
) -> CocoScores:
    """COCO's twelve figures and each class's AP, with `cap` in place of its 100 detections."""
    evaluate = {"hotcoco": _run_hotcoco, "pycocotools": _run_pycocotools}[scorer]
    labels = np.flatnonzero(object_counts(annotations))  # no other class has an AP
    # By IoU threshold, class and size; the recall also by the number of detections. -1 marks no objects.
    precision, recall = np.empty((10, len(labels), len(_SIZES))), np.empty((10, len(labels), len(_SIZES), 3))
    for start in range(0, len(labels), _CLASSES_AT_ONCE):
        some = slice(start, start + _CLASSES_AT_ONCE)
        results = evaluate(*_renumbered(annotations, table, labels[some]), [1, 10, cap])
        precision[:, some], recall[:, some] = np.asarray(results["precision"])[..., -1].mean(axis=1), results["recall"]
    parts = {"AP": precision[..., 0], "AP50": precision[_IOU_50, :, 0], "AP75": precision[_IOU_75, :, 0]}
    parts |= {f"AP{size}": precision[..., number] for number, size in enumerate(_SIZES) if size}
    parts |= {f"AR{count}": recall[:, :, 0, number] for number, count in enumerate((1, 10, 100))}
    parts |= {f"AR{size}": recall[:, :, number, -1] for number, size in enumerate(_SIZES) if size}
    present = np.flatnonzero(precision[0, :, 0] >= 0)
    return CocoScores(
        statistics={name: float(part[part >= 0].mean()) if (part >= 0).any() else None for name, part in parts.items()},
        ap={int(labels[row]): float(precision[:, row, 0].mean()) for row in present},
        ap50={int(labels[row]): float(precision[_IOU_50, row, 0]) for row in present},
    )


def to_xywh(corners: np.ndarray) -> np.ndarray:
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _renumbered(
    annotations: Annotations, table: DetectionTable, labels: np.ndarray
) -> tuple[dict[str, Any], dict[str, np.ndarray], np.ndarray]:
    """Images and categories, object columns and detection rows of some `labels`, with every id counted from 1.

    The scorers misread an id of 0 and repeated ids. They break ties of score by image id, so the new ids
    keep the order of the data set's own.
    """
    annotations = annotations.select_boxes(np.isin(annotations.labels, labels))
    table = table.select(np.isin(table.labels, labels))
    image_ids = np.argsort(np.argsort(annotations.image_ids, kind="stable")) + 1
    catalogue = {
        "images": [{"id": number + 1, "width": 0, "height": 0} for number in range(len(annotations))],
        "categories": [{"id": label + 1, "name": str(label)} for label in labels.tolist()],
    }
    objects = {
        "image_id": image_ids[annotations.box_images],
        "category_id": annotations.labels + 1,
        "bbox": to_xywh(annotations.boxes),
        "area": annotations.areas,
        "iscrowd": annotations.crowd | annotations.difficult,  # COCO's only way to say "does not count"
    }
    found = np.column_stack([image_ids[table.images], to_xywh(table.boxes), table.scores, table.labels + 1])
    return catalogue, objects, found


def _run_hotcoco(catalogue: dict[str, Any], objects: dict[str, np.ndarray], found: np.ndarray, caps: list[int]) -> Any:
    from hotcoco import COCO, COCOeval

    truth = COCO.from_arrays(
        **catalogue,
        image_ids=objects["image_id"],
        category_ids=objects["category_id"],
        boxes=objects["bbox"],
        area=objects["area"],
        iscrowd=objects["iscrowd"],
    )
    evaluator = COCOeval(truth, truth.load_res(found), "bbox")
    parameters = evaluator.params
    parameters.max_dets = caps
    evaluator.params = parameters
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval


def _run_pycocotools(
    catalogue: dict[str, Any], objects: dict[str, np.ndarray], found: np.ndarray, caps: list[int]
) -> Any:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    rows = zip(*(column.tolist() for column in objects.values()), strict=True)
    records = [dict(zip(objects, row, strict=True), id=number) for number, row in enumerate(rows, 1)]
    with redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {**catalogue, "annotations": records}
        truth.createIndex()
        # loadRes fails on an empty list.
        evaluator = COCOeval(truth, truth.loadRes(found) if len(found) else COCO(), "bbox")
        evaluator.params.maxDets = caps
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator.eval
