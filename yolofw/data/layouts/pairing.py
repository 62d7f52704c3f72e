"""Finding the image that a VOC or COCO annotation describes."""

import os
from functools import cache
from itertools import takewhile
from pathlib import Path

from yolofw.data.images import IMAGE_SUFFIXES
from yolofw.data.splits import role, split_in
from yolofw.data.text import listed
from yolofw.data.tree import Tree, folder_of, name_of, native, stem_of, suffix_of
from yolofw.errors import InputError

# VOC trees hold masks under the photographs' names.
_MASK_FOLDERS = ("segmentationclass", "segmentationobject", "masks")
IMAGE_FOLDERS = ("images", "jpegimages")


class ImageFinder:
    """Of all the images with the right name, takes the one nearest to the annotation file."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._by_stem: dict[str, dict[str, list[str]]] = {}
        self._roles: set[str | None] = set()
        self._last_folder: dict[tuple[str, ...], str] = {}
        self.nearness = cache(self._nearness)
        for folder in tree.folders:
            parts = tree.parts(folder)
            if not any(part.lower() in _MASK_FOLDERS for part in parts):
                for path in (images := tree.files_in(folder, IMAGE_SUFFIXES)):
                    self._by_stem.setdefault(stem_of(path).lower(), {}).setdefault(folder, []).append(path)
                self._roles.update([role(split_in(parts))] if images else [])

    def by_stem(self, stem: str, source: str, split: str | None, written_folder: str = "") -> str:
        return _only(self._nearest(stem, source, split, written_folder), stem, source)

    def by_name(self, written: str, source: str, split: str | None) -> str:
        """`written` may have stale folders, and another suffix than the file or none."""
        path = native(written)
        folder, _, name = path.rpartition(os.sep)
        stem = stem_of(name) if suffix_of(name) in IMAGE_SUFFIXES else name
        found = self._nearest(stem, source, split, folder)
        if len(found) > 1:
            found = [path for path in found if name_of(path).lower() == name.lower()] or found
        if not found and folder and suffix_of(name) in IMAGE_SUFFIXES and Path(path).is_absolute():
            return self._tree.existing(path)
        return _only(found, stem, source)

    def _nearest(self, stem: str, source: str, split: str | None, written_folder: str) -> list[str]:
        by_folder = self._by_stem.get(stem.lower(), {})
        context = (folder_of(source), split or "", written_folder)
        # Frames of many videos share their names; ranking every folder for each would take quadratic time.
        if len(by_folder) > 8 and (last := self._last_folder.get(context)) in by_folder:
            return by_folder[last]
        ranks = {folder: rank for folder in by_folder if (rank := self.nearness(folder, *context))}
        best = max(ranks.values(), default=None)
        folders = [folder for folder, rank in ranks.items() if rank == best]
        if len(by_folder) > 8 and folders:
            self._last_folder[context] = folders[0]
        return [path for folder in folders for path in by_folder[folder]]

    def _nearness(self, folder: str, source_folder: str, split: str, written_folder: str) -> tuple[int, ...]:
        """Higher is nearer. Empty for another split's folder: its 1.jpg is not this split's 1.jpg."""
        parts = [part.lower() for part in self._tree.parts(folder)]
        source_parts = [part.lower() for part in self._tree.parts(source_folder)]
        named = split_in(self._tree.parts(folder))
        written = _shared(parts[::-1], list(reversed(Path(written_folder.lower()).parts)))
        written -= written == 1 and parts[-1] in IMAGE_FOLDERS
        own, other = role(split), role(named)
        if own and other and own != other and own in self._roles and not written:
            return ()
        return (
            written,
            folder == source_folder,
            _shared(parts, source_parts),
            split.lower() in (named, *parts),
            own == other,
            _shared(parts[::-1], source_parts[::-1]),
            any(part in IMAGE_FOLDERS for part in parts),
            -len(parts) if written else 0,
        )


def _shared(first: list[str], second: list[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


def _only(found: list[str], stem: str, source: str) -> str:
    if len(found) > 1:
        found = [path for path in found if stem_of(path) == stem] or found
    if len(found) > 1:
        raise InputError(f"{source}: {stem} could be {listed(found, 4)}. Keep only one under data.root.")
    return found[0] if found else ""
