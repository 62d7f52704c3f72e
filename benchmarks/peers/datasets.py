"""Copies of a data set in the YOLO layout, which is the one that every program reads."""

import shutil
from pathlib import Path

import numpy as np
import yaml

from yolofw.data.annotations import Annotations


def of_commonest_size(table: Annotations, count: int) -> Annotations:
    """The peers feed batches in order of shape, so on mixed sizes their first steps are not typical."""
    sizes, counts = np.unique(table.sizes, axis=0, return_counts=True)
    return table.select_images(np.flatnonzero((table.sizes == sizes[counts.argmax()]).all(axis=1))[:count])


def write_copy(folder: Path, train: Annotations, val: Annotations) -> None:
    for split, table in (("train", train), ("val", val)):
        _write_split(folder, split, table.ordinary())
    content = {"path": str(folder), "train": "images/train", "val": "images/val"}
    content |= {"nc": len(train.classes), "names": list(train.classes)}
    (folder / "data.yaml").write_text(yaml.safe_dump(content), encoding="utf-8")


def _write_split(folder: Path, split: str, table: Annotations) -> None:
    images, labels = folder / "images" / split, folder / "labels" / split
    images.mkdir(parents=True)
    labels.mkdir(parents=True)
    for index, file in enumerate(table.files):
        # Not a link: the peers rewrite a JPEG that they think is damaged.
        shutil.copyfile(file, images / f"{index:06}{Path(file).suffix}")
        rows = table.rows(index)
        corners = table.boxes[rows].reshape(-1, 2, 2) / table.sizes[index]
        columns = [table.labels[rows], corners.mean(axis=1), corners[:, 1] - corners[:, 0]]
        np.savetxt(labels / f"{index:06}.txt", np.column_stack(columns), "%d %.6f %.6f %.6f %.6f")
    listed = "".join(f"{path}\n" for path in sorted(images.iterdir()))
    (folder / f"{split}.txt").write_text(listed, encoding="utf-8")
