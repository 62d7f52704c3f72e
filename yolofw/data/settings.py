"""The `data.*` keys."""

from typing import Annotated, Literal

import msgspec

Split = str | int | list[str | int] | None


class DataSettings(msgspec.Struct, frozen=True):
    format: Literal["auto", "voc", "coco", "yolo"] = "auto"
    root: str | None = None
    annotations: str | None = None
    classes: str | list[str | int] | None = None
    train: Split = None
    val: Split = None
    holdout: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.2
    standard: Literal["voc07+12", "coco2017"] | None = None
    download: bool = False
    generate: Literal["shapes"] | None = None
