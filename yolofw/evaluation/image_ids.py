"""From the image ids of a results file to the images of a split."""

from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

import numpy as np

from yolofw.data.annotations import Annotations
from yolofw.data.images import IMAGE_SUFFIXES
from yolofw.data.text import listed
from yolofw.errors import InputError


class ImageIndex:
    """Finds an image by its exact id, or else by a looser spelling that fits only one: 42 for 000042."""

    def __init__(self, annotations: Annotations) -> None:
        self._ids = list(map(str, annotations.image_ids.tolist()))
        self._exact = {image_id: image for image, image_id in enumerate(self._ids)}
        self._loose: dict[str, int] = {}
        for image, image_id in enumerate(map(_loosely, self._ids)):
            self._loose[image_id] = -1 if image_id in self._loose else image

    def require(self, ids: Sequence[int | str], place: Callable[[int], str]) -> np.ndarray:
        """The image of each id. `place` names the file and the record at a position of `ids`."""
        known = {typed: self._find(str(typed).strip()) for typed in set(ids)}
        images = np.fromiter(map(known.__getitem__, ids), np.int64, len(ids))
        if len(unknown := np.flatnonzero(images < 0)):
            raise InputError(
                f"{place(unknown[0])}: image {str(ids[unknown[0]])[:100]} is not among the "
                f"{len(self._ids):,} that are scored ({listed(self._ids, 3)}).\n"
                "Name the split that the detections were made on with data.val or data.annotations."
            )
        return images

    def _find(self, image_id: str) -> int:
        return self._exact[image_id] if image_id in self._exact else self._loose.get(_loosely(image_id), -1)


def _loosely(image_id: str) -> str:
    name = PurePosixPath(image_id.replace("\\", "/").casefold())
    stem = name.stem if name.suffix in IMAGE_SUFFIXES else name.name
    return stem.lstrip("0") if stem.isdigit() else stem
