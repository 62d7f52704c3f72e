"""Silence for work that a command repeats, or reports in its own way."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from yolofw.runtime.terminal import log


@contextmanager
def unlogged() -> Iterator[None]:
    """Drops messages, and keeps progress bars."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    log.addFilter(drop)
    try:
        yield
    finally:
        log.removeFilter(drop)
