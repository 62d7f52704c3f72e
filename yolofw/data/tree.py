"""The files under a data set's root, listed once. Paths are strings: a million Path objects take seconds."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from functools import cached_property

from yolofw.data import limits
from yolofw.data.stored import digest
from yolofw.errors import InputError
from yolofw.runtime.terminal import log

_NEVER_DATA = ("__MACOSX", "__pycache__", "node_modules", "site-packages", "lost+found")


def folder_of(path: str) -> str:
    return path.rpartition(os.sep)[0]


def name_of(path: str) -> str:
    return path.rpartition(os.sep)[2]


def stem_of(path: str) -> str:
    return name_of(path).rsplit(".", 1)[0]


def suffix_of(path: str) -> str:
    return path[path.rfind(".") :].lower()


def native(written: str) -> str:
    """A path from an annotation file, which may have been written on another system."""
    return written.strip().replace("\\", os.sep).replace("/", os.sep)


class Tree:
    def __init__(self, root: str, *, walk: bool = True) -> None:
        self.root = root
        self.folders: dict[str, list[str]] = dict(_walk(root)) if walk else {}

    @cached_property
    def listing(self) -> str:
        """Changes when a file is added, removed or renamed."""
        return digest(self.folders)

    def files(self, suffixes: Collection[str]) -> list[str]:
        """By folder, the shallowest first."""
        return [path for folder in self.folders for path in self.files_in(folder, suffixes)]

    def files_in(self, folder: str, suffixes: Collection[str]) -> list[str]:
        endings, prefix = tuple(suffixes), folder + os.sep
        return [prefix + name for name in self.folders[folder] if name.lower().endswith(endings)]

    def parts(self, path: str) -> list[str]:
        """The names that lead from the root to `path`. Outside the root, only its own."""
        if path == self.root:
            return []
        return path[len(self.root) + 1 :].split(os.sep) if self.holds(path) else [name_of(path)]

    def holds(self, path: str) -> bool:
        return path.startswith(self.root + os.sep)


def _walk(root: str) -> Iterator[tuple[str, list[str]]]:
    """Follows links to folders, except those that lead back up."""
    waiting: deque[tuple[str, tuple[str, ...]]] = deque([(root, ())])
    entries_seen = 0
    while waiting:
        folder, above = waiting.popleft()
        real = os.path.realpath(folder) + os.sep
        if any(parent.startswith(real) for parent in above):
            continue
        files, folders = _list(folder)
        entries_seen += len(files) + len(folders)
        if entries_seen > limits.FILES:
            raise InputError(
                f"{root} holds over {limits.FILES:,} files. Set data.root to the data set itself."
            )
        waiting.extend(
            (folder + os.sep + name, (*above, real)) for name in folders if name not in _NEVER_DATA
        )
        yield folder, files


def _list(folder: str) -> tuple[list[str], list[str]]:
    try:
        with os.scandir(folder) as found:
            entries = [entry for entry in found if entry.name[0] != "."]
        files = sorted(entry.name for entry in entries if entry.is_file())
        return files, sorted(entry.name for entry in entries if entry.is_dir())
    except OSError as error:
        log.warning("%s is left out: %s.", folder, error.strerror)
        return [], []
