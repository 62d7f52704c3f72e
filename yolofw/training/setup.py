"""Setting a run up: from its settings, data and model to a plan and the objects that carry it out."""

from collections.abc import Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from msgspec.structs import asdict, replace

from yolofw.data.accounting import by_folder, log_folders
from yolofw.data.annotations import Annotations
from yolofw.data.augment.defaults import complete_augmentation, unmoved
from yolofw.data.augment.settings import Augmentation
from yolofw.data.batches.loader import Loader
from yolofw.data.batches.sampler import steps_per_epoch
from yolofw.data.dataset import DataChoice, Dataset, open_dataset
from yolofw.data.splitting.fingerprint import fingerprint
from yolofw.evaluation.coco import usual_cap
from yolofw.evaluation.score import MetricName
from yolofw.formats.checkpoint import read_spec
from yolofw.inference.nms import Thresholds
from yolofw.inference.tta import choose_views, relative_cost
from yolofw.losses.yolo import YoloLoss
from yolofw.models.coders import make_coder
from yolofw.models.facts import AUTO
from yolofw.models.network import Network
from yolofw.models.outputs import start_from_priors
from yolofw.models.specs import ModelSpec, Timm, Transformer
from yolofw.provenance import Provenance, packed, unpacked
from yolofw.runtime.clock import Clock
from yolofw.runtime.device import choose_precision, seeded
from yolofw.runtime.ranks import Ranks
from yolofw.runtime.terminal import log
from yolofw.training import assembly, auto, defaults
from yolofw.training.batch_size import choose_batch_size, warn_of_tiny_parts
from yolofw.training.budget import Estimates
from yolofw.training.health import explaining_memory
from yolofw.training.learner import Learner
from yolofw.training.model_choice import ModelChoice
from yolofw.training.plan import Plan, RunSettings
from yolofw.training.rehearsal import rehearse
from yolofw.training.replay import steps_to_keep, with_replays
from yolofw.training.state import Progress, RunState
from yolofw.training.transfer import load_backbone, transfer, transfer_body
from yolofw.training.validation import Validator


class RunData(NamedTuple):
    dataset: Dataset
    train: Annotations
    val: Annotations

    @property
    def digests(self) -> dict[str, str]:
        splits = {"training": self.train, "validation": self.val}
        return {
            f"{split} {part}": digest for split, table in splits.items() for part, digest in fingerprint(table).items()
        }


@dataclass(frozen=True)
class Setup:
    """A run that is ready for its next step."""

    plan: Plan
    state: RunState
    dataset: Dataset
    learner: Learner
    loader: Loader
    validator: Validator
    estimates: Estimates
    steps: float  # that the whole run is expected to take
    clock: Clock
    length_changed: bool = False  # since the state was saved


def new_run(
    data: DataChoice, model: ModelChoice, settings: RunSettings, ranks: Ranks, clock: Clock, typed: Sequence[str] = ()
) -> Setup:
    """Sets up a run from its start. `typed` are the arguments of the command line, if it has one."""
    opened = open_run_data(data, ranks, _images_met_before(model))
    if opened.dataset.scores_training_images:
        # Such a run asks whether its images can be learnt, so it sees them as they are scored.
        log.info("As a check of overfitting, images are not zoomed, shifted or tiled, unless augment.* says so.")
        train = replace(settings.train, tight_batches=bool(settings.train.tight_batches))
        settings = replace(settings, train=train, augment=unmoved(settings.augment))
    if model.facts.name == AUTO:
        model, settings = auto.design(model, settings, opened.train, ranks)
    spec = replace(model.spec(opened.train), holdout=None, provenance=opened.dataset.provenance())
    network, pretrained = _starting_network(model, spec, settings)
    train = settings.train
    if pretrained and isinstance(spec.trunk, Transformer) and train.freeze_backbone is None:
        train = replace(train, freeze_backbone=train.backbone_lr is None)
    if pretrained and train.backbone_lr is None:
        train = replace(train, backbone_lr=defaults.pretrained_backbone_rate(network, train))
    if train.freeze_backbone and not pretrained:
        log.warning("The backbone is frozen at random weights: give weights= or backbone.weights=.")
    settings = replace(settings, train=train, **model.described(spec))
    state = RunState(settings, spec, opened.digests, Progress(), overrides=list(typed))
    return assemble(state, network, model.loss.build(spec), opened, ranks, clock)


def open_run_data(data: DataChoice, ranks: Ranks, model: Provenance, resuming: bool = False) -> RunData:
    def read_splits() -> RunData:
        dataset = open_dataset(data, model=model, resuming=resuming)
        return RunData(dataset, dataset.train(), dataset.val())

    # The main rank goes first, so that only one downloads or generates, and the others find its caches.
    found: list[RunData] = []
    ranks.from_main(lambda: found.append(read_splits()))
    opened = found[0] if found else read_splits()
    counts = len(opened.train), len(opened.val)
    log.info("Data: %s; %d images to train on, %d to score", opened.dataset.description, *counts)
    log_folders(by_folder(opened.dataset.files_in_run(), str(opened.dataset.root)))
    return opened


def assemble(
    state: RunState,
    network: Network,
    loss: YoloLoss,
    data: RunData,
    ranks: Ranks,
    clock: Clock,
    saved: dict[str, torch.Tensor] | None = None,
) -> Setup:
    """Makes every choice that `state.settings` leaves open, and puts that plan in their place."""
    settings, spec, images = state.settings, state.spec, len(data.train)
    precision = choose_precision(settings.precision, ranks.device)
    views = choose_views(spec, settings.test_flip, settings.test_scales)
    thresholds = Thresholds(settings.score_threshold, settings.nms_iou, settings.max_detections or usual_cap(data.val))
    metric = settings.metric or cast(MetricName, data.dataset.protocol)
    batch_size = settings.train.batch_size or choose_batch_size(settings.train, network, images, ranks, precision)
    batch_size = defaults.fitting_batch_size(batch_size, images, ranks)
    asked = with_replays(settings.train, spec, batch_size, ranks)
    cost = relative_cost(views, spec.input_size) * defaults.scoring_cost(asked, settings.augment, spec.input_size)
    train = defaults.complete(asked, batch_size, images, len(data.val) * cost, ranks)
    assembly.check_pairing(spec, train, settings.augment, ranks)
    warn_of_tiny_parts(train, ranks)

    cache = assembly.training_images(spec, data.train, train, ranks)
    val_cache = assembly.validation_images(spec, data.val, cache, ranks)
    validator = Validator(
        val_cache, thresholds, views, metric, settings.scorer, ranks, settings.precision, deepcopy(loss)
    )
    make_loader = partial(assembly.make_loader, spec, cache, train, seed=settings.seed, ranks=ranks)

    def augmentation(steps: float) -> Augmentation:
        return complete_augmentation(settings.augment, cache.annotations, steps * train.batch_size)

    usual_steps = defaults.expected_steps(train, steps_per_epoch(images, train.batch_size))
    with explaining_memory(train, ranks), closing(make_loader(augmentation(usual_steps))) as trial_loader:
        learner = Learner(network, loss, train, ranks, precision)
        if saved:
            learner.restore(saved, state.scaler)
        estimates, steps = rehearse(learner, trial_loader, validator, state, clock)
    # Under a time budget, the estimate is of the steps that are left.
    whole_run = steps + state.position.step if train.time_limit else steps
    train = replace(train, replay_steps=steps_to_keep(train, spec, whole_run, ranks))
    chosen: dict[str, Any] = {
        "data": data.dataset.settings,
        "metric": metric,
        "max_detections": thresholds.max_detections,
        "train": replace(train, lr=settings.train.lr or defaults.learning_rate(train, steps)),
        "augment": augmentation(steps),
    }
    state.settings = plan = Plan(**asdict(settings) | chosen)
    loader = make_loader(plan.augment, card=assembly.card_cache(cache, plan.train, plan.augment, ranks.device))
    return Setup(plan, state, data.dataset, learner, loader, validator, estimates, whole_run, clock)


def _images_met_before(model: ModelChoice) -> Provenance:
    """The images that are known to the model that the run starts from, and to a checkpoint that gives its backbone."""
    known = [model.loaded.spec.known_images] if model.loaded else []
    file, architecture = model.backbone_weights, model.architecture
    # A backbone that is still open will be chosen by model=auto, and is timm's.
    for_timm = architecture and (architecture.backbone.choice is None or "name" in architecture.backbone.settings)
    if file and file.suffix.lower() == ".safetensors" and file.is_file() and not for_timm:
        known.append(read_spec(file).known_images)
    return replace(known[0], trained=packed(*(unpacked(each.trained) for each in known))) if known else Provenance()


def _starting_network(model: ModelChoice, spec: ModelSpec, settings: RunSettings) -> tuple[Network, bool]:
    """The network before the first step, and whether any of its weights were learnt before."""
    with seeded(settings.seed):
        network = Network(spec, model.module)
        if settings.train.prior_bias:
            start_from_priors(network, make_coder(spec).grids)
        if model.loaded:
            transfer(model.loaded, network)
        if model.origin.body:
            transfer_body(model.origin.body, network)
        download = model.pretrained and not model.loaded and isinstance(spec.trunk, Timm | Transformer)
        from_file = load_backbone(network, model.backbone_weights, download)
    pretrained = from_file or bool(model.weights) or (model.module is not None and model.pretrained)
    if model.module is not None and not pretrained:
        log.info("The backbone learns at the full rate. If its weights are pretrained, set backbone.pretrained=true.")
    return network, pretrained
