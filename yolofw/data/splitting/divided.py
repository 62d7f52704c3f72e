"""Choosing a data set's images to train on and to score on."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from yolofw.data import limits
from yolofw.data.accounting import Use
from yolofw.data.annotations import Annotations
from yolofw.data.layouts.base import Layout
from yolofw.data.layouts.combined import CombinedLayout
from yolofw.data.layouts.recognise import Recognised
from yolofw.data.problems import Problem
from yolofw.data.settings import DataSettings
from yolofw.data.sources.samples import SampleLayout
from yolofw.data.splitting.holdout import held_out, with_their_copies
from yolofw.data.splitting.names import default_splits, role
from yolofw.data.splitting.reader import SplitReader
from yolofw.data.splitting.selection import Selection
from yolofw.data.text import listed
from yolofw.errors import InputError
from yolofw.provenance import Provenance, packed, unpacked
from yolofw.runtime.terminal import log


class Dataset(SplitReader):
    """A data set's images, divided into those to train on and those to score, for a model that may know some."""

    def __init__(
        self,
        parts: Sequence[tuple[str, Layout]],
        found: Sequence[Recognised],
        settings: DataSettings,
        need_images: bool,
        model: Provenance,
        resuming: bool,
    ) -> None:
        root, first = Path(os.path.commonpath([root for root, _ in parts])), parts[0][1]
        plain = len(parts) == 1 and settings.keep is None and not settings.renames()
        layout = first if plain else CombinedLayout(parts, settings)
        if not 0 < len(layout.classes) <= limits.CLASSES:
            raise InputError(
                f"The annotations in {root} name {len(layout.classes):,} classes; a data set has 1 to "
                f"{limits.CLASSES:,}. Check that the export holds boxes."
            )
        super().__init__(root, layout, found, settings, need_images)
        self.settings = settings
        self.samples = first if isinstance(first, SampleLayout) else None
        self._model, self._resuming = model, resuming

    def __repr__(self) -> str:
        return f"<Dataset {self.description}>"

    @property
    def protocol(self) -> str:
        """voc07 or voc12 for PASCAL VOC itself, by the year of the images that are scored; else coco."""
        if self.format != "voc":
            return "coco"
        return self._layout.protocol(self._items(self._whole or self._val_names or self._train_names))

    @property
    def evaluation_protocol(self) -> str:
        """The same for `evaluation_split`."""
        own = self._models_validation
        return self._layout.protocol(self._items(list(own.splits))) if own else self.protocol

    @property
    def scores_training_images(self) -> bool:
        """Whether `data.val` names every training image, as in a check of overfitting."""
        return bool(self._settings.val) and self._val_holds_all_training

    def train(self) -> Annotations:
        """The readable images that are not scored on.

        Without `need_images` nothing can be trained, so nothing is withheld.
        """
        table = self._training.for_training
        if self._settings.train is None and not self._resuming:
            self._refuse_unused_splits()
        if (table.difficult | table.crowd).all():
            raise InputError(
                f"The {len(table)} training images ({listed(self._train_names)}) in {self.root} "
                "have no boxes. Check data.root and data.train; yolofw inspect shows what was read."
            )
        return table

    def val(self) -> Annotations:
        """The images that a run is scored on. Damaged ones stay, and their objects count as missed."""
        return self._validation.for_scoring

    def usable_val(self) -> Annotations:
        """The readable images of `val`, with their boxes repaired as those of `train` are."""
        return self._validation.where(self._validation.checked.repaired.readable).for_training

    def evaluation_split(self) -> Annotations:
        """The split that `data.val` names; else the model's own validation images; else those of `val`.

        A data set that is not divided at all is scored whole, but for the images that the model has learnt.
        """
        return self._evaluated.for_scoring

    def files_in_run(self) -> dict[str, Use]:
        """Like `files`, for a run: each file is for training, for validation, or unused."""
        return self._account({"training": self._training, "validation": self._validation})

    def trained_images_evaluated(self) -> int:
        return len(self._evaluated.where(self._evaluated.content_in(self._model.trained)))

    def provenance(self) -> Provenance:
        """That of the model once it has been trained on `train` and validated on `val`."""
        trained = packed(unpacked(self._model.trained), self._training.content_digests())
        scored = self._validation
        contents, names = packed(scored.content_digests()), packed(scored.name_digests())
        return Provenance(trained, contents, names, scored.splits, held_out=self._holds_out)

    def validated_images_trained(self) -> int:
        return len(self._validation.where(self._validation.content_in(self.provenance().trained)))

    @cached_property
    def _training(self) -> Selection:
        return self._readable.where(~self._withheld(self._readable)) if self._need_images else self._readable

    @cached_property
    def _readable(self) -> Selection:
        images = self._images(self._train_names)
        return images.where(images.checked.repaired.readable)

    @cached_property
    def _validation(self) -> Selection:
        return self._held_out if self._holds_out else self._own_validation

    @cached_property
    def _own_validation(self) -> Selection:
        images = self._images(self._val_names)
        return images if self._settings.val else self._unlearnt(images)

    @cached_property
    def _holds_out(self) -> bool:
        """Also where the data's own val copies every training image: nobody asked for such a score."""
        return not self._val_names or (not self._settings.val and self._val_holds_all_training)

    @cached_property
    def _val_holds_all_training(self) -> bool:
        val = self._own_validation
        with suppress(InputError):  # a data set that cannot be trained on can still be scored
            train = self._readable if self._need_images else None
            return train is not None and not train.where(~(train.also_in(val) | train.copies_of(val)))
        return False

    @cached_property
    def _evaluated(self) -> Selection:
        if self._models_validation:
            return self._models_validation
        if not self._whole:
            return self._own_validation if self._val_names else self._held_out
        images = self._unlearnt(self._images(self._whole))
        log.info("The data set is not divided into splits: all %d images are scored.", len(images))
        return images

    @cached_property
    def _models_validation(self) -> Selection | None:
        """The images that the model was validated on, if this is its data set and `data.val` names no others."""
        model = self._model
        if self._settings.val or not model.splits or not set(model.splits) <= set(self.split_names):
            return None
        images, recorded = self._all_images(list(model.splits)), len(unpacked(model.validated_names))
        by_name, by_content = images.name_in(model.validated_names), images.content_in(model.validated)
        # Images that were resized or saved again are known only by their names, which other data sets may use too.
        if not (by_content.any() or (model.held_out and not self._val_names and by_name.sum() > recorded / 2)):
            return None
        own = images.where(by_name if by_name.sum() >= recorded else by_name | by_content)
        own = own.where(~own.content_in(model.trained))
        if own:
            gone = f" {recorded - len(own)} more are no longer there." if len(own) < recorded else ""
            log.info(
                "Scoring the %d images of %s that the model was validated on.%s", len(own), listed(own.splits), gone
            )
        return own

    def _unlearnt(self, images: Selection) -> Selection:
        new = images.where(~images.content_in(self._model.trained))
        if not new:
            raise self._all_learnt(images)
        if len(new) < len(images):
            counts = len(images) - len(new), len(images), listed(images.splits)
            log.info("The model was trained on %d of the %d images in %s, so those are not scored.", *counts)
        return new

    def _all_learnt(self, images: Selection) -> InputError:
        return InputError(
            f"The model was trained on the images of {listed(images.splits)}, so none is left to score it on. "
            f"Add new images, or name a split all the same, as in data.val={images.splits[0]}."
        )

    @cached_property
    def _held_out(self) -> Selection:
        images, model = self._images(self._train_names), self._model
        seed, share = model.ranked_holdout or (self._settings.split_seed, self._settings.holdout)
        if self._resuming and model.splits:
            held = images.name_in(model.validated_names)
        else:
            drawn = held_out(images.stems, share, seed, by_rank=bool(model.ranked_holdout))
            held = with_their_copies(images.stems, drawn | images.content_in(model.validated))
        held_images = images.where(held & ~with_their_copies(images.stems, images.content_in(model.trained)))
        if not held_images:
            raise self._all_learnt(images)
        log.info(
            "No separate validation split: %d of %d images in %s are held out (data.holdout=%g, data.split_seed=%d).",
            *(len(held_images), len(images), listed(images.splits), share, seed),
        )
        return held_images

    @cached_property
    def _whole(self) -> list[str]:
        undivided = len(self.split_names) == 1 and self._settings.val is None
        lone_file = self._settings.annotations and not self._settings.root
        # A format-1 model does not know its images, so any set that it could have trained on gets its hold-out.
        for_training = ("train", "trainval", None) if self._model.ranked_holdout else ("train", "trainval")
        return (
            list(self.split_names) if undivided and (lone_file or role(self.split_names[0]) not in for_training) else []
        )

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
            return self._resolve(self._settings.val) if self._settings.val else []
        names = default_splits("data.val", ("val",), self.split_names)
        own_train = [name for name in self.split_names if role(name) == "train"]
        train = self._items(own_train if self._settings.train is None else self._train_names)
        return [] if train and set(train) <= set(self._items(names)) else names or self._models_splits()

    def _models_splits(self) -> list[str]:
        """Those that were named for the model's validation, such as test, if this is its data set."""
        names = list(self._model.splits)
        others = {name for name in self.split_names if role(name) not in ("train", "trainval")}
        if self._model.held_out or not names or len(self.split_names) == 1 or not set(names) <= others:
            return []
        return names if self._all_images(names).content_in(self._model.validated).any() else []

    def _refuse_unused_splits(self) -> None:
        """Stops at labelled images in a split whose name says nothing, unless another split has them too."""
        chosen = {*self._train_names, *self._val_names}
        unclear = [name for name in self.split_names if role(name) is None and name not in chosen]
        known = [self._check([name]) for name in self._sound(set(self.split_names) - set(unclear))] if unclear else []
        identities = {identity for checked in known for identity in checked.identities()}
        for name in self._sound(unclear):
            checked = self._check([name])
            labelled = (np.diff(checked.repaired.offsets) > 0) & checked.repaired.readable
            if new := [at for at, each in enumerate(checked.identities()) if labelled[at] and each not in identities]:
                train = ",".join(self._train_names)
                raise InputError(
                    f"{len(new)} labelled images, such as {checked.keys[new[0]]}, are in the split {name}, which is "
                    f"neither trained on nor scored.\nTrain on them too with 'data.train=[{train},{name}]', "
                    f"or leave them out with 'data.train=[{train}]'."
                )

    def _sound(self, names: Iterable[str]) -> Iterator[str]:
        """Those of the splits that can be read."""
        for name in sorted(names):
            with suppress(InputError):
                self._check([name])
                yield name

    def _withheld(self, train: Selection) -> np.ndarray:
        """The training images that are scored on, under their own name or as a copy."""
        same, copies = train.also_in(self._validation), train.copies_of(self._validation)
        if self.scores_training_images:
            log.warning("Every training image is also scored on: the score says nothing about new images.")
            return np.zeros_like(same)
        if not self._holds_out and same.any():
            names = listed(self._train_names), listed(self._val_names)
            log.warning("%d images of %s are also in %s. They are scored on, so not trained on.", same.sum(), *names)
        message = "it is a copy of a validation image, so it is not trained on"
        files = train.checked.keys
        self.problems.report(Problem("also in validation", files[i], None, message) for i in np.flatnonzero(copies))
        return same | copies
