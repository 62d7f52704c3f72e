"""One YOLO label file."""

import re
from collections.abc import Mapping

from yolofw.data import limits
from yolofw.data.classes import ClassIndex
from yolofw.data.problems import place
from yolofw.data.text import parse_number, read_head, read_lines
from yolofw.errors import InputError

_FIRST_ROW = re.compile(rb"""(#.*+\s++)*[^\r\n]{1,100}?([ \t,;"']+[-+]?\d*[.,]?\d+(e[-+]?\d+)?){4}""", re.IGNORECASE)
_PUNCTUATION = re.compile("[,;\"']")
_FAR_OUTSIDE = 2  # image widths; a box may reach past the edge, but a greater value is in pixels or per cent


def looks_like_labels(path: str) -> bool:
    return bool(_FIRST_ROW.match(read_head(path, 400)))


class RowReader:
    def __init__(self, names: Mapping[int, str] | None, keypoint_values: int = 0) -> None:
        """Without `names`, any class number is accepted and is its own label."""
        self._labels = None if names is None else {number: label for label, number in enumerate(names)}
        self._by_name = ClassIndex(list((names or {}).values()))
        self._keypoint_values = keypoint_values

    def read(self, path: str) -> list[tuple[float, ...]]:
        """Rows as `Sheet` holds them, with corners in fractions of the image."""
        rows: list[tuple[float, ...]] = []
        for line, text in read_lines(path, limits.LABEL_BYTES):
            try:
                if not text.startswith("#") and (fields := _fields(text)):
                    label, values = self._label_and_values(fields)
                    rows.append((line, label, False, *self._corners(values)))
            except ValueError as error:
                raise InputError(
                    f"{place(path, line)}: {error}.\nA row is 'class centre_x centre_y width height', "
                    "or a class and a polygon's x y pairs, in fractions of the image from 0 to 1."
                ) from error
            if len(rows) > limits.BOXES_PER_IMAGE:
                break  # the check refuses it
        return rows

    def _label_and_values(self, fields: list[str]) -> tuple[int, list[float]]:
        """A class name may have several words, and end in a number."""
        name = " ".join(fields[:-4]) if len(fields) > 5 and not fields[0].isdigit() else ""
        if name and (label := self._by_name.find(name)) is not None:
            return label, [parse_number(field) for field in fields[-4:]]
        words = max(1, next((at for at, field in enumerate(fields) if field[0] in "+-.,0123456789"), 1))
        return self._label(" ".join(fields[:words])), [parse_number(field) for field in fields[words:]]

    def _label(self, text: str) -> int:
        try:
            number = parse_number(text)
        except ValueError:
            if (label := self._by_name.find(text)) is None:
                raise ValueError(f"{text[:40]!r} is neither a class number nor a known class name") from None
            return label
        known = range(limits.CLASSES) if self._labels is None else self._labels
        if not number.is_integer() or int(number) not in known:
            raise ValueError(f"there is no class {text[:40]}: the classes run from {min(known)} to {max(known)}")
        return int(number) if self._labels is None else self._labels[int(number)]

    def _corners(self, values: list[float]) -> tuple[float, float, float, float]:
        if len(values) == 4 + self._keypoint_values:
            values = values[:4]
        if len(values) < 4 or len(values) % 2:
            raise ValueError(f"the class is followed by {len(values)} numbers")
        if abs(farthest := max(values, key=abs)) > _FAR_OUTSIDE:
            raise ValueError(f"{farthest:g} is not a fraction; divide pixels by the image's width or height")
        if len(values) > 4:
            return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _fields(text: str) -> list[str]:
    """Commas are decimal marks where blanks or semicolons already divide the row."""
    if not _PUNCTUATION.search(text):
        return text.split()
    text = text.replace('"', " ").replace("'", " ").strip(" \t,;")
    blanks_divide = len(text.split()) >= 5 and ", " not in text
    separator = ";" if ";" in text else None if blanks_divide else ", " if text.count(", ") >= 4 else ","
    fields = [field.strip() for field in text.split(separator)] if text else []
    if "" in fields:
        raise ValueError("a value is missing")
    return fields
