"""Plots of box sizes with their anchors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from yolofw.anchors.overlap import anchor_quality, best_anchors
from yolofw.reports.charts import Axis, Series, chart, fractions
from yolofw.reports.page import only_warn, write_page
from yolofw.runtime.files import write_text

_MOST_DOTS = 6_000
_INK = "#1c242c"


@only_warn()
def write_anchors_report(
    folder: Path, subject: str, sizes: np.ndarray, anchors: np.ndarray, iou_by_k: Sequence[float]
) -> None:
    """The page, and its two plots as files. `iou_by_k` starts at one anchor."""
    quality = anchor_quality(sizes, anchors)
    counts = np.arange(1, len(iou_by_k) + 1)
    sweep = [
        Series("a short search at each k", counts, iou_by_k),
        Series("these anchors", [len(anchors)], [quality.mean_iou], "marks", _INK),
    ]
    across = Axis.covering("anchors", [len(iou_by_k), len(anchors)], whole=True)
    plots = {
        "clusters.svg": size_chart(sizes, anchors),
        "iou_by_k.svg": chart("Mean IoU against the number of anchors", across, fractions("mean IoU"), sweep),
    }
    for name, plot in plots.items():
        write_text(folder / name, plot)
    shares = np.bincount(best_anchors(sizes, anchors)[0], minlength=len(anchors)) / len(sizes)
    rows = zip(anchors.tolist(), shares, strict=True)
    write_page(folder, "anchors.html", subject=subject, quality=quality, charts=plots.values(), rows=rows)


def size_chart(sizes: np.ndarray, anchors: np.ndarray) -> str:
    """The (M, 2) sizes coloured by their best anchor; `anchors` may be empty."""
    dots = sizes[np.random.default_rng(0).choice(len(sizes), min(len(sizes), _MOST_DOTS), replace=False)]
    owners = best_anchors(dots, anchors)[0]
    clusters = [dots[owners == anchor] for anchor in range(max(len(anchors), 1))]
    series = [Series("", cluster[:, 0], cluster[:, 1], "dots") for cluster in clusters]
    if len(anchors):
        series.append(Series("anchors", anchors[:, 0], anchors[:, 1], "marks", _INK))
    shown = np.append(dots, anchors)
    across, up = (Axis.doubling(f"{side} in input pixels", shown) for side in ("width", "height"))
    return chart("Box sizes", across, up, series)
