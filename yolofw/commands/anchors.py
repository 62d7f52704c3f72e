"""`yolofw anchors`: fit anchors to a data set."""

from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from omegaconf import DictConfig

from yolofw.anchors.file import write_anchors
from yolofw.anchors.fit import Distance, fit_anchors, mean_iou_by_k
from yolofw.anchors.overlap import RECALL_IOU, anchor_quality
from yolofw.commands.output import output_folder, write_result
from yolofw.commands.quiet import unlogged
from yolofw.commands.settings import configured_input, read
from yolofw.data.annotations import Annotations
from yolofw.data.dataset import DataSettings, open_dataset
from yolofw.data.resize import fitted_sizes
from yolofw.reports.anchors import write_anchors_report
from yolofw.runtime.terminal import command_line, log, print_table
from yolofw.structures import Resize, Size

_PLOTTED_ANCHORS = 15  # as in the YOLOv2 paper's figure


class FitSettings(Struct, frozen=True):
    k: int
    distance: Distance
    refine: bool
    published: list[tuple[float, float]] | None


class SeedSettings(Struct, frozen=True):
    seed: Annotated[int, Meta(ge=0)]


def box_sizes(annotations: Annotations, input_size: Size, resize: Resize) -> np.ndarray:
    """The (M, 2) widths and heights of the ordinary boxes in network input pixels."""
    ordinary = annotations.ordinary()
    scales = fitted_sizes(ordinary.sizes, input_size, resize) / ordinary.sizes
    return (ordinary.boxes[:, 2:] - ordinary.boxes[:, :2]) * scales[ordinary.box_images]


def run(config: DictConfig) -> float:
    settings, seed = read(config, "anchors", FitSettings), read(config, "", SeedSettings).seed
    input_size, resize = configured_input(config)
    dataset = open_dataset(read(config, "data", DataSettings), need_images=False)
    log.info("Data: %s", dataset.description)
    sizes = box_sizes(dataset.train(), input_size, resize)
    fitted = fit_anchors(sizes, settings.k, distance=settings.distance, refine=settings.refine, seed=seed)
    anchors = fitted.round(2).clip(min=0.01)
    subject = f"{len(anchors)} anchors for {len(sizes):,} boxes at {input_size[0]}x{input_size[1]}, {resize}"
    log.info("%s: %s", subject, "  ".join(f"{width:g}x{height:g}" for width, height in anchors))
    _print_comparison(sizes, anchors, settings, seed)

    quality = anchor_quality(sizes, anchors)
    with output_folder(config) as folder:
        write_anchors(folder / "anchors.yaml", anchors, input_size, resize)
        facts = {"boxes": len(sizes), "input_size": input_size, "resize": resize}
        write_result(folder, {"anchors": anchors.tolist(), **quality._asdict(), **facts})
        write_anchors_report(folder, subject, sizes, anchors, mean_iou_by_k(sizes, _PLOTTED_ANCHORS, seed))
    _print_next_step(folder)
    return quality.mean_iou


def _print_comparison(sizes: np.ndarray, anchors: np.ndarray, settings: FitSettings, seed: int) -> None:
    clustering = "k-means on 1 - IoU" if settings.distance == "iou" else "Euclidean k-means"
    rivals = {}
    if settings.published:
        rivals[f"the model's {len(settings.published)} published"] = np.array(settings.published)
    if settings.refine:
        with unlogged():
            rivals[clustering] = fit_anchors(sizes, len(anchors), distance=settings.distance, refine=False, seed=seed)
    rivals["refined on mean IoU" if settings.refine else clustering] = anchors
    rows = ([name, *(f"{value:.4f}" for value in anchor_quality(sizes, each))] for name, each in rivals.items())
    print_table(["anchors", "mean IoU", f"recall at IoU {RECALL_IOU}"], rows)


def _print_next_step(folder: Path) -> None:
    log.info("Results are in %s; open report.html there.", folder)
    log.info("To use them, add this to yolofw train: anchors.file=%s", command_line(str(folder / "anchors.yaml")))
