"""The part of `yolofw inspect` that depends on the model: what it cannot learn, and what would help."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np
from msgspec.structs import replace

from yolofw.data.annotations import Annotations
from yolofw.data.augment.defaults import complete_augmentation
from yolofw.data.augment.settings import AugmentSettings
from yolofw.data.batches.loader import Request
from yolofw.data.batches.render import Batch, render
from yolofw.data.batches.sampler import steps_per_epoch
from yolofw.errors import InputError
from yolofw.evaluation.learnability import assign_objects, describe_causes, unlearnable_objects, unlearnable_shares
from yolofw.models import specs
from yolofw.parts import Part
from yolofw.reports import pictures
from yolofw.reports.inspection import ModelView
from yolofw.runtime.ranks import Ranks
from yolofw.runtime.terminal import unlogged
from yolofw.training import assembly, defaults
from yolofw.training.batch_size import USUAL_BATCH
from yolofw.training.model_choice import ModelChoice
from yolofw.training.settings import TrainSettings

Shares = dict[str, float]

_CHECK_LABELS = "no setting that was tried helps; check these labels"
_MOST_IMAGES = 10_000  # bounds the time, since each remedy is tried on all of them


def view_through_model(
    model: ModelChoice, train: Annotations, settings: TrainSettings, augment: AugmentSettings
) -> ModelView:
    """Assigns the training objects as the model's loss would, and tries other settings on those that are lost."""
    spec, random = model.spec(train), np.random.default_rng(model.seed)
    loss = model.loss.build(spec)
    sample = train.select_images(np.sort(random.permutation(len(train))[:_MOST_IMAGES])).ordinary()
    assigned = assign_objects(sample, spec, loss)
    shares, causes = unlearnable_shares(assigned, spec), describe_causes(spec)
    tried = _try_settings(dict(_alternatives(model, spec)), train, sample) if shares["any"] else {}
    drawn = {
        "samples.png": pictures.labelled_samples(train, random),
        "grid.png": pictures.responsible_cells(sample, spec, loss.coder, assigned, random),
    }
    if all(train.files) and train.readable.all():
        batch = _first_batch(spec, train, settings, augment, model.seed)
        drawn["augmented.png"] = pictures.augmented_batch(batch, spec.classes)
    name, (width, height) = str(model.weights or model.cfg or model.facts.name), spec.input_size
    facts = {"name": name, "objects": len(sample.boxes), "unlearnable": shares, "unlearnable_with": tried}
    facts["labels_to_check"] = {
        cause: _images_with(objects, sample)
        for cause, objects in unlearnable_objects(assigned, spec).items()
        if cause != "any" and _remedy(cause, shares[cause], tried) == _CHECK_LABELS
    }
    return ModelView(
        summary=f"For {name} at {width}x{height} ({spec.resize}), of {len(sample.boxes):,} training objects:",
        obstacles=[(causes[cause], f"{share:.2%}", _remedy(cause, share, tried)) for cause, share in shares.items()],
        sizes=assigned.boxes[:, 2:] - assigned.boxes[:, :2],
        anchors=np.reshape(spec.anchors if spec.version > 1 else (), (-1, 2)),
        pictures=drawn,
        facts=facts,
    )


def _images_with(objects: np.ndarray, table: Annotations) -> dict[str, int]:
    """How many of the objects in an (M,) mask each image has, the most first. Without files, images go by id."""
    counts = Counter(str(table.files[image] or table.image_ids[image]) for image in table.box_images[objects])
    return dict(counts.most_common())


def _alternatives(model: ModelChoice, spec: specs.ModelSpec) -> Iterator[tuple[str, ModelChoice]]:
    """Other settings, the cheaper ones first: each as a user types it, and the model that it gives."""
    head = next(iter(spec.heads.values()))
    if spec.version > 1:
        refit = [f"anchors.{key}=null" for key in ("file", "sizes") if getattr(model.anchors, key)]
        if model.weights or model.anchors.source == "published":
            refit.append("anchors.source=fit")
        fitted, count = replace(model.anchors, source="fit", file=None, sizes=None), 2 * len(spec.anchors)
        if refit:
            yield " ".join(refit), dataclasses.replace(model, anchors=fitted)
        yield " ".join([*refit, f"anchors.k={count}"]), dataclasses.replace(model, anchors=replace(fitted, k=count))
    if isinstance(head, specs.Detection) and head.side and (own := model.architecture):
        finer = dataclasses.replace(own, head=Part(own.head.choice, **own.head.settings | {"S": 2 * head.side}))
        yield f"head.S={2 * head.side}", dataclasses.replace(model, architecture=finer)
    for factor in (1.5, 2):
        width, height = (32 * int(side * factor / 32 + 0.5) for side in spec.input_size)
        typed = f"input_size={width}" if width == height else f"input_size=[{width},{height}]"
        yield typed, dataclasses.replace(model, input_size=(width, height))


def _try_settings(models: dict[str, ModelChoice], train: Annotations, sample: Annotations) -> dict[str, Shares]:
    tried = {}
    for setting, model in models.items():
        with unlogged(), suppress(InputError):  # not every network allows every setting
            spec = model.spec(train)
            tried[setting] = unlearnable_shares(assign_objects(sample, spec, model.loss.build(spec)), spec)
    return tried


def _remedy(cause: str, share: float, tried: dict[str, Shares]) -> str:
    """The cheapest setting that halves the share, or else the one that lowers it most."""
    left = {setting: shares[cause] for setting, shares in tried.items() if shares[cause] < share}
    if not left:
        return _CHECK_LABELS if share else ""
    best = min(left, key=lambda setting: max(left[setting], share / 2))
    return f"{best} leaves {left[best]:.2%}"


def _first_batch(
    spec: specs.ModelSpec, train: Annotations, settings: TrainSettings, augment: AugmentSettings, seed: int
) -> Batch:
    """The first batch of the loader that `train` would build with the same keys."""
    batch_size = defaults.fitting_batch_size(settings.batch_size or USUAL_BATCH, len(train), Ranks())
    plan = defaults.complete(settings, batch_size, len(train), 0, Ranks())
    images_seen = defaults.expected_steps(plan, steps_per_epoch(len(train), plan.batch_size)) * plan.batch_size
    cache, chosen = (
        assembly.training_images(spec, train, plan, Ranks()),
        complete_augmentation(augment, train, images_seen),
    )
    with closing(assembly.make_loader(spec, cache, plan, chosen, seed=seed, ranks=Ranks())) as loader:
        return render(loader.load(Request(0, spec.input_size)))
