"""Opening a data set, and choosing the images to train and to score on."""

import filecmp
from functools import cached_property
from pathlib import Path

import numpy as np

from yolofw.data import limits
from yolofw.data.annotations import Annotations
from yolofw.data.check import Checked, check
from yolofw.data.classes import declared_classes
from yolofw.data.labels import Layout
from yolofw.data.layouts.recognise import recognise
from yolofw.data.problems import Problem, Problems
from yolofw.data.settings import DataSettings, user_path
from yolofw.data.splits import SplitNames, default_splits, held_out, resolve, role
from yolofw.data.text import listed
from yolofw.data.tree import name_of, native
from yolofw.errors import InputError
from yolofw.runtime.terminal import log

__all__ = ["DataSettings", "Dataset", "open_dataset"]


def open_dataset(settings: DataSettings, *, seed: int = 0, need_images: bool = True) -> "Dataset":
    """Without `need_images`, annotations alone will do: enough to fit anchors or to score a results file."""
    folder, annotations = settings.folder(), user_path(settings.annotations)
    classes = declared_classes(settings.classes)
    root, layout = recognise(folder, annotations, settings.format, classes, need_images=need_images)
    if not 0 < len(layout.classes) <= limits.CLASSES:
        raise InputError(
            f"The annotations in {root} name {len(layout.classes):,} classes; a data set has 1 to "
            f"{limits.CLASSES:,}. Check that the export holds boxes."
        )
    return Dataset(root, layout, settings, seed=seed, need_images=need_images)


class Dataset:
    """Splits are read and checked when they are first asked for; `problems` grows with them."""

    def __init__(self, root: Path, layout: Layout, settings: DataSettings, *, seed: int, need_images: bool) -> None:
        self.root, self.format, self.classes = root, layout.format, layout.classes
        self.split_names = tuple(layout.splits)
        self.problems = Problems()
        self.scores_training_images = False  # known once `train` has been read
        self._layout, self._settings, self._seed, self._need_images = layout, settings, seed, need_images
        self._checked: dict[tuple[str, ...], Checked] = {}
        for names in (settings.train, settings.val):
            if names is not None:
                self._resolve(names)
        self.problems.report(layout.problems)

    @property
    def description(self) -> str:
        classes = f"{len(self.classes)} class{'es' * (len(self.classes) != 1)}"
        return f"{self.root}: {self.format.upper()} format, {classes}, splits {listed(self.split_names)}"

    @property
    def protocol(self) -> str:
        """voc07 or voc12 for PASCAL VOC itself, by the year of the images that are scored; else coco."""
        if self.format != "voc":
            return "coco"
        return self._layout.protocol(self._items(self._whole or self._val_names or self._train_names))

    def split(self, names: SplitNames) -> Annotations:
        """Every image of the named splits, damaged ones included."""
        return self._check(self._resolve(names)).repaired

    def train(self) -> Annotations:
        """The readable images that are not scored on.

        Without `need_images` nothing can be trained, so nothing is withheld.
        """
        checked = self._with_images(self._train_names)
        keep = checked.repaired.readable
        if self._need_images:
            keep = keep & ~self._withheld(checked)
        table = checked.repaired if keep.all() else checked.repaired.select_images(np.flatnonzero(keep))
        if (table.difficult | table.crowd).all():
            raise InputError(
                f"The {len(table)} training images ({listed(self._train_names)}) in {self.root} "
                "have no boxes. Check data.root and data.train; yolofw inspect shows what was read."
            )
        return table

    def val(self) -> Annotations:
        """The images that a run is scored on. Damaged ones stay, and their objects count as missed."""
        if self._val_names:
            return self._with_images(self._val_names).for_scoring
        return self._with_images(self._train_names).for_scoring.select_images(np.flatnonzero(self._held_out))

    def evaluation_split(self) -> Annotations:
        """As `val`, except that a data set that is not divided at all is scored whole."""
        if not self._whole:
            return self.val()
        table = self._with_images(self._whole).for_scoring
        log.info("The data set is not divided into splits: all %d images are scored.", len(table))
        return table

    @cached_property
    def _whole(self) -> list[str]:
        undivided = len(self.split_names) == 1 and self._settings.val is None
        lone_file = self._settings.annotations and not self._settings.root
        named_for_training = role(self.split_names[0]) in ("train", "trainval")
        return list(self.split_names) if undivided and (lone_file or not named_for_training) else []

    @cached_property
    def _train_names(self) -> list[str]:
        if self._settings.train is not None:
            return self._resolve(self._settings.train)
        if names := default_splits("data.train", ("train", "trainval", None), self.split_names):
            return names
        raise InputError(
            f"{self.root} has no training split, only {listed(self.split_names)}. "
            "Name the one to use with data.train=NAME, or the one to score with data.val=NAME."
        )

    @cached_property
    def _val_names(self) -> list[str]:
        """Empty where images are held out: also where the data's own val holds every training image."""
        if self._settings.val is not None:
            return self._resolve(self._settings.val)
        names = default_splits("data.val", ("val",), self.split_names)
        own_train = [name for name in self.split_names if role(name) == "train"]
        train = self._items(own_train if self._settings.train is None else self._train_names)
        return [] if train and set(train) <= set(self._items(names)) else names

    @cached_property
    def _held_out(self) -> np.ndarray:
        names = [name_of(native(name)) for name in self._check(self._train_names).names]
        held = held_out(names, self._settings.holdout, self._seed)
        log.info(
            "No separate validation split: %d of %d images in %s are held out (data.holdout=%g, seed=%d).",
            *(held.sum(), len(held), listed(self._train_names), self._settings.holdout, self._seed),
        )
        return held

    def _withheld(self, train: Checked) -> np.ndarray:
        """The training images that are scored on, under their own name or as a copy."""
        val = self._check(self._val_names or self._train_names)
        scored = np.ones(len(val.keys), dtype=bool) if self._val_names else self._held_out
        keys = {val.keys[image] for image in np.flatnonzero(scored)}
        same = np.array([key in keys for key in train.keys], dtype=bool)
        copies = _copies(train, val, scored, ~same)
        if self._val_names and (same | copies).all():
            self.scores_training_images = True
            log.warning("Every training image is also scored on: the score says nothing about new images.")
            return np.zeros_like(same)
        if self._val_names and same.any():
            names = listed(self._train_names), listed(self._val_names)
            log.warning("%d images of %s are also in %s. They are scored on, so not trained on.", same.sum(), *names)
        message = "it is a copy of a validation image, so it is not trained on"
        self.problems.report(
            Problem("also in validation", train.keys[i], None, message) for i in np.flatnonzero(copies)
        )
        return same | copies

    def _resolve(self, names: SplitNames) -> list[str]:
        return resolve(names, self._layout.splits)

    def _items(self, names: list[str]) -> list[str]:
        return list(dict.fromkeys(item for name in names for item in self._layout.splits[name]))

    def _with_images(self, names: list[str]) -> Checked:
        checked = self._check(names)
        if not checked.repaired.readable.any():
            causes = [problem for problem in checked.problems if problem.kind in ("missing image", "damaged image")]
            raise InputError(
                f"The split {listed(names)} has no readable image{f' ({causes[0]})' if causes else ''}.\n"
                f"Images are looked for by name in every folder under {self.root}. "
                "Set data.root to the folder that holds both the images and their annotations."
            )
        return checked

    def _check(self, names: list[str]) -> Checked:
        if (key := tuple(names)) not in self._checked:
            self._checked[key] = check(self._layout, self._items(names), need_images=self._need_images)
            self.problems.report(self._checked[key].problems)
        return self._checked[key]


def _copies(train: Checked, val: Checked, scored: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Which of the `candidates` in `train` have the same bytes as a `scored` image of `val`."""
    originals = {int(val.checksums[image]): val.keys[image] for image in np.flatnonzero(scored & (val.checksums > 0))}
    copies = candidates & np.isin(train.checksums, list(originals))
    for image in np.flatnonzero(copies):
        copies[image] = filecmp.cmp(train.keys[image], originals[int(train.checksums[image])], shallow=False)
    return copies
