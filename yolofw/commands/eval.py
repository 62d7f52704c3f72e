"""`yolofw eval`: score a model, or a file of detections."""

from pathlib import Path
from typing import cast

from msgspec import Struct
from msgspec.structs import replace
from omegaconf import DictConfig

from yolofw.commands.output import create_output, write_result
from yolofw.commands.settings import read
from yolofw.data.annotations import Annotations
from yolofw.data.classes import match_classes
from yolofw.data.dataset import DataSettings, open_dataset
from yolofw.errors import InputError
from yolofw.evaluation.coco import Scorer
from yolofw.evaluation.coco_results import read_coco_results, write_coco_results
from yolofw.evaluation.score import Metrics, Protocol, explain_zero, score
from yolofw.evaluation.table import DetectionTable
from yolofw.evaluation.voc import object_counts
from yolofw.evaluation.voc_results import read_voc_results, write_voc_results
from yolofw.reports.evaluation import write_evaluation_report
from yolofw.runtime.terminal import log, print_table


class EvalSettings(Struct, frozen=True):
    weights: str | None
    detections: str | None
    metric: Protocol | None
    scorer: Scorer
    seed: int
    device: str | int


def run(config: DictConfig) -> float | None:
    settings = read(config, "", EvalSettings)
    if bool(settings.weights) == bool(settings.detections):
        raise InputError("Give one thing to score: a model with weights=, or its results with detections=.")
    return _score_file(config, settings) if settings.detections else _score_model(config, settings)


def print_metrics(annotations: Annotations, table: DetectionTable, metrics: Metrics) -> None:
    """The table by class, and the headline."""
    objects = dict(zip(annotations.classes, object_counts(annotations).tolist(), strict=True))
    columns = {"AP": metrics.per_class} | ({"AP50": metrics.per_class_50} if metrics.statistics else {})
    rows = (
        [name, f"{objects[name]:,}", *(f"{column[name]:.4f}" for column in columns.values())]
        for name in metrics.per_class
    )
    print_table(["class", "objects", *columns], rows)
    shown = [f"{name} {'-' if value is None else f'{value:.4f}'}" for name, value in metrics.statistics.items()]
    for start in range(0, len(shown), 6):
        log.info("  ".join(shown[start : start + 6]))
    log.info("mAP %.6f by the %s protocol, on %d images", metrics.map, metrics.protocol, len(annotations))
    if not metrics.map:
        log.warning(explain_zero(annotations, table))


def _score_file(config: DictConfig, settings: EvalSettings) -> float:
    path = Path(str(settings.detections))
    annotations, protocol = _open_split(config, settings)
    table = (read_voc_results if path.is_dir() else read_coco_results)(path, annotations)
    return _finish(config, settings, create_output(config), annotations, table, protocol)


def _score_model(config: DictConfig, settings: EvalSettings) -> float | None:
    # These import torch, which scoring a file does without.
    from yolofw.commands.detector import open_detector
    from yolofw.inference.dataset import detect_dataset
    from yolofw.runtime.ranks import join_ranks

    with join_ranks(settings.device) as ranks:
        detector = open_detector(config, ranks.device if ranks.world > 1 else None)
        annotations, protocol = _open_split(config, settings, detector.spec.holdout)
        label_map = match_classes(detector.spec.classes, detector.spec.category_ids, annotations)
        folder = ranks.from_main(lambda: create_output(config))
        log.info("Model: %s at %dx%d, %s", settings.weights, *detector.spec.input_size, detector.spec.resize)
        table = DetectionTable.from_images(detect_dataset(detector, annotations, ranks), label_map)
    return _finish(config, settings, folder, annotations, table, protocol) if ranks.is_main else None


def _open_split(
    config: DictConfig, settings: EvalSettings, holdout: tuple[int, float] | None = None
) -> tuple[Annotations, Protocol]:
    data, seed = read(config, "data", DataSettings), settings.seed
    if holdout:  # any other hold-out than the model's own holds images that it has trained on
        seed, data = holdout[0], replace(data, holdout=holdout[1])
    dataset = open_dataset(data, seed=seed, need_images=not settings.detections)
    log.info("Data: %s", dataset.description)
    return dataset.evaluation_split(), settings.metric or cast(Protocol, dataset.protocol)


def _finish(
    config: DictConfig,
    settings: EvalSettings,
    folder: Path,
    annotations: Annotations,
    table: DetectionTable,
    protocol: Protocol,
) -> float:
    metrics = score(annotations, table, protocol, settings.scorer)
    print_metrics(annotations, table, metrics)
    write_result(folder, {"metrics": metrics.as_dict(), "images": len(annotations), "detections": len(table)})
    # Detections that came in the protocol's own format are not copied.
    given = Path(settings.detections) if settings.detections else None
    if protocol == "coco" and not (given and given.is_file()):
        write_coco_results(folder / "coco_results.json", annotations, table)
    elif protocol != "coco" and not (given and given.is_dir()):
        split = config.data.val if isinstance(config.data.val, str) else "val"
        write_voc_results(folder / "voc_results", split.rpartition("/")[2], annotations, table)
    subject = f"{given or settings.weights} on {config.data.annotations or config.data.root or 'the demo data'}"
    write_evaluation_report(folder, subject, annotations, table, metrics)
    log.info("Results are in %s; open report.html there.", folder)
    return metrics.map
