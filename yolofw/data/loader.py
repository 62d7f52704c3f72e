"""Training batches as a function of the seed and the step, so that threads and ranks do not change a run.

Workers are threads: decoding and copying release the interpreter's lock, and the rest is done per batch.
So there is one cache per process, no shared memory to run out of, and nothing to pickle.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch

from yolofw.data import colour, geometry
from yolofw.data.augment import RawBatch
from yolofw.data.augment_settings import AugmentSettings
from yolofw.data.cache import ImageCache
from yolofw.data.resize import CANVAS_GREY, fitted_sizes
from yolofw.data.sampler import epoch_batches, steps_per_epoch
from yolofw.data.transforms import Transforms
from yolofw.structures import Resize, Size

_TARGET_PADDING = 8
_MIXUP_CONCENTRATION = 16  # of a beta distribution: both images stay plainly visible


class Sample(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray


class Request(NamedTuple):
    step: int
    input_size: Size
    mixing: bool = True  # whether mosaic and mixup are on


class Loader:
    """`cache` holds the training images, with only the boxes to learn.

    With `tight_step`, a batch's canvas shrinks to its images, rounded up to a multiple of that many pixels;
    with `one_canvas` too, only as far as suits every image, so that all batches have one shape.
    """

    def __init__(
        self,
        cache: ImageCache,
        resize: Resize,
        settings: AugmentSettings,
        batch_size: int,
        *,
        seed: int = 0,
        workers: int = 1,
        tight_step: int | None = None,
        one_canvas: bool = False,
        pin: bool = False,
    ) -> None:
        self.cache, self.resize, self.settings, self.batch_size = cache, resize, settings, batch_size
        self.seed, self.tight_step, self.pin = seed, tight_step, pin
        self._extreme_shapes = _widest_and_tallest(cache.annotations.sizes) if one_canvas else None
        self.steps_per_epoch = steps_per_epoch(len(cache.annotations), batch_size)
        self._transforms = (
            Transforms(settings.transforms, settings.min_visible) if settings.transforms else None
        )
        self._epoch = lru_cache(2)(
            partial(epoch_batches, cache.sizes, batch_size, seed, by_shape=bool(tight_step))
        )
        self._readers = ThreadPoolExecutor(max(workers, 1), "yolofw-read")
        self._assemblers = ThreadPoolExecutor(2, "yolofw-batch")

    def close(self) -> None:
        self._assemblers.shutdown(cancel_futures=True)
        self._readers.shutdown(cancel_futures=True)

    def images_of(self, step: int) -> np.ndarray:
        epoch, position = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[position]

    def submit(self, request: Request, parts: list[np.ndarray]) -> Future[list[RawBatch]]:
        """Starts loading one batch for each of `parts`, which are rows of the step's whole batch."""
        return self._assemblers.submit(lambda: [self.load(request, rows) for rows in parts])

    def load(self, request: Request, rows: np.ndarray | None = None) -> RawBatch:
        """Choices are drawn for the whole batch, so a row comes out the same however the batch is divided."""
        settings, images = self.settings, self.images_of(request.step)
        rows = np.arange(len(images)) if rows is None else rows
        random = np.random.default_rng([self.seed, 1, request.step])
        draws = geometry.draw(random, len(images), settings, (settings.mosaic or 0) * request.mixing)
        changes = colour.draw(random, len(images), settings)
        mixed = random.random(len(images)) < settings.mixup * request.mixing
        blend = mixed * random.beta(_MIXUP_CONCENTRATION, _MIXUP_CONCENTRATION, len(images))

        partners = np.where(mixed[rows], (rows ^ 1) % len(images), rows)
        rendered, pairs = _distinct(np.column_stack([rows, partners]))
        draws = geometry.Draws(*(part[rendered] for part in draws))
        needed, sources = _distinct(draws.sources)
        samples = self._samples(request.step, needed, images[needed])

        atlas, tops = self._atlas(samples)
        sizes = np.array([sample.image.shape[1::-1] for sample in samples])[sources]
        canvas = self._canvas(images, request.input_size)
        tiles = geometry.place(
            draws, sizes, fitted_sizes(sizes, request.input_size, self.resize), canvas, settings
        )
        lines = geometry.sampling_lines(
            tiles, sizes, tops[sources], (atlas.shape[1], atlas.shape[0]), canvas, settings.geometry == "crop"
        )
        objects = [self._objects(samples, sources, tiles, sorted(set(pair))) for pair in pairs.tolist()]
        shuffled = [
            np.random.default_rng([self.seed, 2, request.step, row]).permutation(own)
            for row, own in zip(rows.tolist(), objects, strict=True)
        ]
        arrays = (
            *lines,
            tiles.regions[:, 0, 2:].astype(np.float32) if (draws.splits < 1).any() else None,
            colour.linear_matrices(changes[rendered])
            if settings.colour_space == "linear"
            else changes[rendered],
            *((pairs, blend[rows].astype(np.float32)) if mixed[rows].any() else (None, None)),
            *_pad(shuffled),
        )
        raw = RawBatch._make(
            [atlas, *(None if array is None else torch.from_numpy(array) for array in arrays)]
        )
        return raw.pin() if self.pin else raw

    def _samples(self, step: int, rows: np.ndarray, images: np.ndarray) -> list[Sample]:
        ready = not self._transforms and all(image in self.cache for image in images.tolist())
        return list(
            (map if ready else self._readers.map)(partial(self._sample, step), rows.tolist(), images.tolist())
        )

    def _sample(self, step: int, row: int, image: int) -> Sample:
        table = self.cache.annotations
        own, scale = table.rows(image), self.cache.sizes[image] / table.sizes[image]
        sample = Sample(
            self.cache[image], (table.boxes[own].reshape(-1, 2) * scale).reshape(-1, 4), table.labels[own]
        )
        if self._transforms:
            return Sample(*self._transforms(*sample, np.random.default_rng([self.seed, 3, step, row])))
        return sample

    def _atlas(self, samples: list[Sample]) -> tuple[torch.Tensor, np.ndarray]:
        # Each source gets a slot of one size, so a run's atlases have few shapes and reuse their memory.
        height, width = (max(sample.image.shape[axis] for sample in samples) for axis in (0, 1))
        atlas = torch.empty(height * len(samples) + 2, width + 2, 3, dtype=torch.uint8, pin_memory=self.pin)
        pixels, tops = atlas.numpy(), np.arange(len(samples)) * height
        for top, (image, _, _) in zip(tops, samples, strict=True):
            pixels[top : top + image.shape[0], : image.shape[1]] = image
            pixels[top : top + image.shape[0], image.shape[1] :] = CANVAS_GREY
            pixels[top + image.shape[0] : top + height] = CANVAS_GREY
        pixels[-2:] = CANVAS_GREY
        return atlas, tops

    def _canvas(self, images: np.ndarray, input_size: Size) -> Size:
        if not self.tight_step:
            return input_size
        sizes = self.cache.annotations.sizes[images if self._extreme_shapes is None else self._extreme_shapes]
        largest = fitted_sizes(sizes, input_size, self.resize).max(axis=0)
        width, height = (-(-largest // self.tight_step) * self.tight_step).tolist()
        return width, height

    def _objects(
        self, samples: list[Sample], sources: np.ndarray, tiles: geometry.Tiles, rows: list[int]
    ) -> np.ndarray:
        """(M, 5) corners and label of all that the rendered `rows` show."""
        found = []
        for row in rows:
            tiled = (tiles.regions[row, -1, 2:] > tiles.regions[row, -1, :2]).all()
            for tile in range(geometry.TILES if tiled else 1):
                sample = samples[sources[row, tile]]
                boxes, keep = geometry.move_boxes(sample.boxes, tiles, row, tile, self.settings.min_visible)
                found.append(np.column_stack([boxes, sample.labels])[keep])
        return np.concatenate(found)


def _widest_and_tallest(sizes: np.ndarray) -> np.ndarray:
    aspects = sizes[:, 0] / sizes[:, 1]
    return np.array([aspects.argmax(), aspects.argmin()])


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and where each of `values` is among them."""
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, places.reshape(values.shape)


def _pad(objects: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    counts = np.array([len(own) for own in objects])
    length = max(-(-counts.max() // _TARGET_PADDING), 1) * _TARGET_PADDING
    valid = np.arange(length) < counts[:, None]
    padded = np.zeros((len(objects), length, 5), np.float32)
    padded[valid] = np.concatenate(objects)
    return padded[..., :4].copy(), padded[..., 4].astype(np.int64), valid
