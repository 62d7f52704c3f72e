"""Writing an ONNX file, once it has been seen to compute what PyTorch does."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
import torch

from yolofw.errors import YolofwError
from yolofw.formats.onnx_file import INPUT
from yolofw.formats.onnx_graph import ScoredBoxes, onnx_bytes
from yolofw.inference.nms import Thresholds, select_detections
from yolofw.inference.onnx_runners import onnxruntime_session
from yolofw.models import specs
from yolofw.models.network import Network
from yolofw.models.shapes import size_step
from yolofw.runtime.files import atomic_path
from yolofw.runtime.terminal import log
from yolofw.structures import Size

# Far above float32 rounding through a hundred layers, and far below any fault in a graph.
_TOLERANCE = 1e-3
_ROUNDING = 1e-5  # of the largest raw output, which in a barely trained network can be in the thousands


def export_onnx(network: Network, path: Path, nms: Thresholds | None = None) -> None:
    """One file with batch norm folded and decoding included; with `nms`, also the final detections."""
    spec = network.spec
    width, height = spec.input_size
    step = size_step(spec) if spec.version > 1 else None
    trials = [(1, spec.input_size), (2, (width + 2 * step, height + step) if step else spec.input_size)]
    limits = astuple(nms) if nms else None
    content = onnx_bytes(network, resizable=bool(step), nms=limits)
    fault = _first_fault(content, network, trials, nms)
    if fault and step and isinstance(spec.layers[0], specs.Timm):
        log.warning("This backbone's graph depends on its input size, so the file takes only %dx%d.", width, height)
        content = onnx_bytes(network, resizable=False, nms=limits)
        fault = _first_fault(content, network, [(2, spec.input_size)], nms)
    if fault:
        raise YolofwError(f"The ONNX model differs from PyTorch, so it was not written: {fault}")
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def _first_fault(
    content: bytes, network: Network, trials: list[tuple[int, Size]], nms: Thresholds | None
) -> str | None:
    """Runs both on noise, for each trial's batch size and input size."""
    session = onnxruntime_session(content)
    reference = ScoredBoxes(network.folded().cpu().float())
    for count, (width, height) in trials:
        trial = f"for {count} x {width}x{height}"
        images = np.random.default_rng(0).random((count, 3, height, width), np.float32)
        try:
            boxes, scores, *final = session.run(None, {INPUT: images})
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            return f"{trial}, {error}"
        with torch.inference_mode():
            raw = reference.network(torch.from_numpy(images))
            true_boxes, true_scores = (part.numpy() for part in reference.decode(raw))
        tolerance = max(_TOLERANCE, *(_ROUNDING * output.abs().max().item() for output in raw))
        extents = np.maximum(np.abs(true_boxes).max(axis=-1, keepdims=True), max(width, height))
        if boxes.shape != true_boxes.shape or not (abs(boxes - true_boxes) <= tolerance * extents).all():
            return f"{trial}, its boxes differ."
        if not np.allclose(scores, true_scores, rtol=tolerance, atol=tolerance):
            return f"{trial}, its scores differ."
        if nms and not all(map(_same_selection, boxes, scores, final[1], [nms] * count)):
            return f"{trial}, its NMS keeps other boxes."
    return None


def _same_selection(boxes: np.ndarray, scores: np.ndarray, best: np.ndarray, nms: Thresholds) -> bool:
    """Compared down to the first tie, which either side may break its own way."""
    values, counts = np.unique(scores, return_counts=True)
    first_tie = values[counts > 1].max(initial=0)
    expected = select_detections(boxes, scores, nms)[1]
    return np.array_equal(expected[expected > first_tie], best[best > first_tie])
