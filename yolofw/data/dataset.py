"""Opening a data set from whatever the caller gave."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from yolofw.arguments import keys_of, settings_of
from yolofw.data.classes import declared_classes
from yolofw.data.layouts.roots import open_roots
from yolofw.data.settings import DataSettings
from yolofw.data.sources.samples import SampleLayout, Samples
from yolofw.data.splitting.divided import Dataset
from yolofw.data.splitting.names import UNNAMED
from yolofw.provenance import Provenance
from yolofw.structures import FilePath

__all__ = ["DataChoice", "DataSettings", "Dataset", "data_settings", "open_dataset"]  # as the manual imports them

DataChoice = FilePath | Sequence[FilePath] | Dataset | DataSettings | Mapping[str, Any] | Samples
"""A folder or a file that describes one, a list of those, an opened data set, `data.*` keys, or samples."""
_NO_MODEL = Provenance()


def open_dataset(
    data: DataChoice,
    *,
    need_images: bool = True,
    model: Provenance = _NO_MODEL,
    resuming: bool = False,
    **settings: Any,
) -> Dataset:
    """Opens a data set, which `train`, `evaluate` and the other calls take in place of a folder.

        data = yolofw.open_dataset("my-data", val="test")
        data = yolofw.open_dataset(["day", "night"], keep=["bolt", "nut"], rename={"screw": "bolt"})
        data = yolofw.open_dataset(my_samples, val=more_samples, classes=["cat", "dog"])

    Args:
        data: A folder in any layout that yolofw reads, several to join by class name, or `DataSettings`.
            Or your own samples: a sequence or torch
            `Dataset` of (image, boxes, labels), where boxes are rows of x1, y1, x2, y2 in pixels, and labels are class
            names or numbers. Each sample is read once, so leave augmentation to yolofw.
        need_images: False makes do with annotations, which are enough to fit anchors or to score a results file.
        model, resuming: The calls set these, so that no model is validated on images that it has learnt.
        **settings: The `data.*` keys, such as `train`, `val`, `keep`, `rename` and `holdout`. With samples, `val` is
            more samples; without it, some are held out.
    """
    layout = data.samples if isinstance(data, Dataset) else None
    if is_samples(data):
        val = settings.pop("val") if is_samples(settings.get("val")) else None
        classes = declared_classes(settings.get("classes") or getattr(data, "classes", None))
        layout = SampleLayout({UNNAMED: data} if val is None else {"train": data, "val": val}, classes)
    chosen = data_settings(data, **settings)
    if layout:
        return Dataset([(str(layout.folder), layout)], [], chosen, need_images, model, resuming)
    found = open_roots(chosen, need_images=need_images, resuming=resuming)
    parts = [(each.tree.root, each.layout) for each in found]
    return Dataset(parts, found, chosen.absolute(), need_images, model, resuming)


def data_settings(data: DataChoice | None, **settings: Any) -> DataSettings:
    """The checked `data.*` keys that `data` stands for, without opening it."""
    if isinstance(data, str | PathLike) or (isinstance(data, list | tuple) and not is_samples(data)):
        data = {"root": data}
    own = data.settings if isinstance(data, Dataset) else None if is_samples(data) else data
    return settings_of(DataSettings, keys_of(own, "data") | settings, "data")  # type: ignore[arg-type]


def is_samples(data: object) -> bool:
    """Whether `data` holds samples, rather than the names of folders or splits."""
    if isinstance(data, list | tuple):
        return not data or not isinstance(data[0], str | int | PathLike)
    return not isinstance(data, str | int | PathLike | Dataset | DataSettings | Mapping | None)
