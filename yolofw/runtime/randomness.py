"""The independent streams of random numbers that a run's seed gives."""

from enum import IntEnum, unique

import numpy as np


@unique
class Stream(IntEnum):
    """A resumed run must draw what the unbroken one would, so these numbers never change."""

    ORDER = 0
    AUGMENTATION = 1
    TRANSFORMS = 3
    INPUT_SIZE = 4
    DROPOUT = 5
    REPLAY = 6
    WINDOWS = 7
    REPLAY_ORDER = 8


def generator(seed: int, stream: Stream, *place: int) -> np.random.Generator:
    """The random numbers of one `place` in a stream, such as a step."""
    return np.random.default_rng([seed, stream, *place])
