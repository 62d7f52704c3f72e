"""Images decoded once and kept in memory at the size that the network needs."""

import threading

import numpy as np

from yolofw.data.annotations import Annotations
from yolofw.data.images import read_image
from yolofw.data.resize import fitted_sizes, resize_image
from yolofw.structures import Resize, Size


class ImageCache:
    """Fills as images are asked for; those that come after the budget is spent are decoded each time.

    Unless `exact`, a large JPEG is decoded at a reduced size, which is quicker and gives slightly other pixels.
    """

    def __init__(
        self, annotations: Annotations, input_size: Size, resize: Resize, budget_bytes: float, exact: bool = False
    ) -> None:
        self.annotations, self.exact = annotations, exact
        self.sizes = fitted_sizes(annotations.sizes, input_size, resize)
        self.boxes = annotations.boxes * np.tile(self.sizes / annotations.sizes, 2)[annotations.box_images]
        self.bytes_left = budget_bytes
        self._images: dict[int, np.ndarray] = {}
        self._lock = threading.Lock()

    @property
    def bytes_for_all(self) -> int:
        return 3 * int(self.sizes.prod(axis=1).sum())

    def __getitem__(self, index: int) -> np.ndarray:
        """(H, W, 3) uint8 RGB, not to be written to."""
        if (image := self._images.get(index)) is not None:
            return image
        size = tuple(self.sizes[index].tolist())
        file, ignore_exif = self.annotations.files[index], bool(self.annotations.ignore_exif[index])
        image = resize_image(read_image(file, ignore_exif=ignore_exif, at_least=None if self.exact else size), size)
        with self._lock:
            if image.nbytes <= self.bytes_left and index not in self._images:
                self.bytes_left -= image.nbytes
                self._images[index] = image
        return image

    def __contains__(self, index: int) -> bool:
        return index in self._images
