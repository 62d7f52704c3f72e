"""COCO's results file: a JSON list of detections with the data set's own ids."""

from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from yolofw.data import limits
from yolofw.data.annotations import Annotations
from yolofw.data.text import listed, read_text
from yolofw.errors import InputError
from yolofw.evaluation.coco import to_xywh
from yolofw.evaluation.image_ids import ImageIndex
from yolofw.evaluation.table import DetectionTable
from yolofw.runtime.files import atomic_path


class _Record(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    score: float


def write_coco_results(path: Path, annotations: Annotations, table: DetectionTable) -> None:
    """Numbers are written in full, so that scoring the file gives the same figures."""
    columns = (
        annotations.image_ids[table.images],
        np.array(annotations.category_ids, object)[table.labels],
        to_xywh(table.boxes),
        table.scores,
    )
    with atomic_path(path) as partial:
        partial.write_bytes(msgspec.json.encode(list(map(_Record, *(each.tolist() for each in columns)))))


def read_coco_results(path: Path, annotations: Annotations) -> DetectionTable:
    records = _records(path)

    def place(row: int) -> str:
        return f"{path}, detection [{row}]"

    boxes = np.fromiter(chain.from_iterable([each.bbox for each in records]), float).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    images = ImageIndex(annotations).require([each.image_id for each in records], place)
    by_id = {category: label for label, category in enumerate(annotations.category_ids)}
    labels = np.array([by_id.get(each.category_id, -1) for each in records], np.int64)
    # An unknown id usually means that all the ids are shifted, so leaving it out would give a wrong score.
    for row in np.flatnonzero(labels < 0)[:1]:
        known = listed([f"{category} {annotations.classes[label]}" for category, label in by_id.items()], 6)
        raise InputError(
            f"{place(row)}: category_id {records[row].category_id} is not one of the data's ({known}).\n"
            "Write the data set's own ids, not the model's class numbers, and leave out other classes."
        )
    table = DetectionTable(images, boxes, np.array([each.score for each in records], float), labels)
    table.check(annotations, place, "bbox is [left, top, width, height] in pixels")
    return table


def _records(path: Path) -> list[_Record]:
    try:
        return msgspec.json.decode(read_text(str(path), limits.JSON_BYTES), type=list[_Record], strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a COCO results file: {error}.\n"
            'It must be a list of {"image_id", "category_id", "bbox": [left, top, width, height], "score"}, '
            "with no NaN, comments or trailing commas."
        ) from None
