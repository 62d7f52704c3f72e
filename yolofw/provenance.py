"""Which images a model has learnt from and been validated on, so that it is never scored on the former."""

import hashlib
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

_DIGEST_BYTES = 6  # at the size of COCO, the odds of confusing any image with a trained one are 1 in 500,000


class Provenance(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Sets of images are sorted digests, laid end to end: of a file's checksum, or of its name without the suffix."""

    trained: bytes = b""  # by this model and all that it started from
    validated: bytes = b""
    validated_names: bytes = b""
    splits: tuple[str, ...] = ()  # that the validation images were taken from
    held_out: bool = False  # whether those were the training splits
    # A format-1 model knows only the seed and the share of its hold-out, which went by rank.
    ranked_holdout: tuple[int, float] | None = None

    def __post_init__(self) -> None:
        if any(len(part) % _DIGEST_BYTES for part in (self.trained, self.validated, self.validated_names)):
            raise ValueError("a list of image digests is cut short")


def digests(values: Iterable[object]) -> np.ndarray:
    hashes = (hashlib.sha256(str(value).encode(errors="replace")).digest() for value in values)
    return np.fromiter((each[:_DIGEST_BYTES] for each in hashes), f"S{_DIGEST_BYTES}")


def unpacked(image_set: bytes) -> np.ndarray:
    return np.frombuffer(image_set, f"S{_DIGEST_BYTES}")


def packed(*parts: np.ndarray) -> bytes:
    """The set of all the digests in `parts`."""
    return np.unique(np.concatenate(parts)).tobytes()
