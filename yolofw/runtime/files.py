"""Writing files so that a kill or a full disk leaves the earlier version whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


@contextmanager
def atomic_path(path: Path, *, shared: bool = False) -> Iterator[Path]:
    """A temporary path to write, which takes the place of `path` once it is wholly on the disk.

    Set `shared` where several processes may write the same file. Otherwise the temporary name is fixed,
    so that what a killed process left is reused instead of piling up.
    """
    partial = path.with_name(f".{path.name}.{os.getpid() if shared else 'new'}.partial")
    try:
        yield partial
        _sync(partial, os.O_RDWR)
        partial.replace(path)
        if os.name == "posix":
            _sync(path.parent, os.O_RDONLY)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def cache_folder() -> Path:
    """Where yolofw keeps what it can make again: never inside a data set."""
    return Path(os.environ.get("YOLOFW_CACHE") or user_cache_path("yolofw"))


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
