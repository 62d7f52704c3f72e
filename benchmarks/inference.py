"""Times YOLOv3-tiny at 416, batch 1, from a decoded image to boxes: each runner, and OpenCV 4's DNN module.

    python benchmarks/inference.py --opencv4 PYTHON [--weights MODEL --image PHOTO]

PYTHON belongs to an environment with opencv-python-headless 4, since OpenCV 5 reads no Darknet files. Every
contender has a process of its own, and they take turns so that a busy spell falls on all alike. Without
--weights the model has random weights and 80 classes. The exit status is 1 if a floor is missed.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

SCORE, NMS_IOU = 0.25, 0.45
WARM_UP_CALLS, TIMED_CALLS = 10, 50
OURS = ["torch:auto", "torch:fp32", "onnxruntime:auto", "openvino:auto", "openvino:fp32"]
BEST_FLOOR, TORCH_FLOOR = 2.0, 1.0


def prepare(folder: Path, weights: str | None, image: str | None) -> None:
    """Writes one model in both formats, and the decoded image."""
    from yolofw.data.images import read_image
    from yolofw.formats.darknet_export import export_darknet
    from yolofw.formats.load import load_network
    from yolofw.inference.onnx_export import export_onnx

    network = load_network(weights) if weights else random_network()
    export_darknet(network, folder / "model.weights")
    export_onnx(network, folder / "model.onnx")
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    np.save(folder / "image.npy", read_image(image) if image else noise)
    (folder / "size.json").write_text(json.dumps(network.spec.input_size))


def random_network():
    import torch

    from yolofw.models import backbones, heads, necks
    from yolofw.models.builder import compose
    from yolofw.models.coders import make_coder
    from yolofw.models.network import Network
    from yolofw.models.outputs import start_from_priors

    torch.manual_seed(0)
    anchors = [(10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319)]
    parts = backbones.darknet_tiny, necks.pyramid_tiny, heads.v3
    spec = compose(*parts, input_size=(416, 416), classes=list(map(str, range(80))), anchors=anchors)
    network = Network(spec).eval()
    start_from_priors(network, make_coder(spec).grids)  # as with a trained model, few boxes pass
    return network


def opencv_detector(folder: Path) -> Callable:
    """OpenCV at its cheapest: a plain stretch, and one class per box."""
    net = cv2.dnn.readNetFromDarknet(str(folder / "model.cfg"), str(folder / "model.weights"))
    size, heads = json.loads((folder / "size.json").read_text()), net.getUnconnectedOutLayersNames()

    def detect(image: np.ndarray) -> np.ndarray:
        net.setInput(cv2.dnn.blobFromImage(image, 1 / 255, size))
        slots = np.concatenate(net.forward(heads))
        slots = slots[slots[:, 4] > SCORE]
        boxes = np.hstack([slots[:, :2] - slots[:, 2:4] / 2, slots[:, 2:4]]) * (image.shape[1::-1] * 2)
        scores, labels = slots[:, 5:].max(axis=1), slots[:, 5:].argmax(axis=1)
        return boxes[list(cv2.dnn.NMSBoxesBatched(boxes, scores.tolist(), labels.tolist(), SCORE, NMS_IOU))]

    return detect


def our_detector(folder: Path, contender: str) -> Callable:
    import yolofw

    runner, precision = contender.split(":")
    file = folder / ("model.weights" if runner == "torch" else "model.onnx")
    return yolofw.load(file, runner=runner, precision=precision, device="cpu", score_threshold=SCORE, nms_iou=NMS_IOU)


def measure(folder: Path, contender: str) -> None:
    """Prints the median milliseconds and the number of boxes."""
    detect = opencv_detector(folder) if contender == "opencv" else our_detector(folder, contender)
    image, seconds = np.load(folder / "image.npy"), []
    for _ in range(WARM_UP_CALLS + TIMED_CALLS):
        start = time.perf_counter()
        found = detect(image)
        seconds.append(time.perf_counter() - start)
    print(json.dumps([1000 * statistics.median(seconds[WARM_UP_CALLS:]), len(found)]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--opencv4", required=True, metavar="PYTHON")
    parser.add_argument("--weights")
    parser.add_argument("--image")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    pythons = {"opencv": options.opencv4} | dict.fromkeys(OURS, sys.executable)
    rounds: dict[str, list] = {contender: [] for contender in pythons}
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), options.weights, options.image)
        for _ in range(options.rounds):
            for contender, python in pythons.items():
                printed = subprocess.check_output([python, __file__, "measure", folder, contender])
                rounds[contender].append(json.loads(printed))
    times = {name: statistics.median(each[0] for each in results) for name, results in rounds.items()}
    ratios = {name: times["opencv"] / milliseconds for name, milliseconds in times.items()}
    print(f"{'runner:precision':<18}{'ms':>8}{'x OpenCV':>10}{'boxes':>7}")
    for name in pythons:
        print(f"{name:<18}{times[name]:>8.1f}{ratios[name]:>10.2f}{rounds[name][0][1]:>7}")
    return int(max(ratios.values()) < BEST_FLOOR or ratios["torch:auto"] <= TORCH_FLOOR)


if __name__ == "__main__":
    sys.exit(measure(Path(sys.argv[2]), sys.argv[3]) if sys.argv[1:2] == ["measure"] else main())
