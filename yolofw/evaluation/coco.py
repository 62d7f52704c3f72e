"""Scoring by COCO's rules, through hotcoco or pycocotools."""

import io
from contextlib import redirect_stdout
from typing import Any, Literal, NamedTuple

import numpy as np

from yolofw.data.annotations import Annotations
from yolofw.evaluation.table import DetectionTable

Scorer = Literal["hotcoco", "pycocotools"]
STATISTICS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")


class CocoScores(NamedTuple):
    statistics: dict[str, float | None]  # None for a size range without objects
    ap: dict[int, float]  # by label, for the classes that have objects to find
    ap50: dict[int, float]


def coco_scores(annotations: Annotations, table: DetectionTable, scorer: Scorer = "hotcoco") -> CocoScores:
    evaluate = {"hotcoco": _run_hotcoco, "pycocotools": _run_pycocotools}[scorer]
    evaluator = evaluate(*_renumbered(annotations, table))
    # By IoU threshold, recall and class, for objects of any size and 100 detections.
    precision = np.asarray(evaluator.eval["precision"])[:, :, :, 0, -1]
    present = np.flatnonzero(precision[0, 0] >= 0).tolist()
    values = [float(value) if value >= 0 else None for value in evaluator.stats]
    return CocoScores(
        statistics=dict(zip(STATISTICS, values, strict=True)),
        ap={label: float(precision[:, :, label].mean()) for label in present},
        ap50={label: float(precision[0, :, label].mean()) for label in present},
    )


def to_xywh(corners: np.ndarray) -> np.ndarray:
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _renumbered(
    annotations: Annotations, table: DetectionTable
) -> tuple[dict[str, Any], dict[str, np.ndarray], np.ndarray]:
    """Images and categories, object columns and detection rows, with every id counted from 1.

    The scorers misread an id of 0 and repeated ids. They break ties of score by image id, so the new ids
    keep the order of the data set's own.
    """
    image_ids = np.argsort(np.argsort(annotations.image_ids, kind="stable")) + 1
    catalogue = {
        "images": [{"id": number + 1, "width": 0, "height": 0} for number in range(len(annotations))],
        "categories": [{"id": label + 1, "name": str(label)} for label in range(len(annotations.classes))],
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


def _run_hotcoco(catalogue: dict[str, Any], objects: dict[str, np.ndarray], found: np.ndarray) -> Any:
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
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summary_lines()
    return evaluator


def _run_pycocotools(catalogue: dict[str, Any], objects: dict[str, np.ndarray], found: np.ndarray) -> Any:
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
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return evaluator
