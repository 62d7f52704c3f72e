"""Scores trained Darknet models with `yolofw eval`, as imported and after each export.

    python benchmarks/darknet_models.py MODELS --coco COCO --voc VOC [--precision fp32]

MODELS holds NAME.cfg, NAME.weights, coco.names, voc.names and reference/results.json, the scores of the same
files on OpenCV's DNN module. Each cell is the largest gap to those; the exit status is 1 if one is too large.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

from yolofw import cli

TOLERANCE = 0.003
METHOD = ["resize=stretch", "score_threshold=0.005", "nms_iou=0.45", "max_detections=100"]


def yolofw(scratch: str, *arguments: str) -> tuple[Path, dict]:
    output = Path(tempfile.mkdtemp(dir=scratch))
    with contextlib.redirect_stdout(io.StringIO()):
        if status := cli.run([*arguments, f"output={output}"]):
            sys.exit(status)
    return output, json.loads((output / "result.json").read_text())


def scores(scratch: str, model: list[str], is_coco: bool, options: argparse.Namespace) -> dict[str, float]:
    data = (
        [f"data.root={options.coco}", "data.val=val2017"] if is_coco else [f"data.root={options.voc}", "data.val=val"]
    )
    output, result = yolofw(scratch, "eval", *model, *data, *METHOD, f"metric={'coco' if is_coco else 'voc07'}")
    if is_coco:
        return {name: result["metrics"][name] for name in ("AP", "AP50", "AP75")}
    _, by_area = yolofw(scratch, "eval", f"detections={output / 'voc_results'}", *data, "metric=voc12")
    return {"mAP07": result["metrics"]["map"], "mAP_area": by_area["metrics"]["map"]}


def forms(scratch: str, imported: list[str], precision: str) -> dict[str, list[str]]:
    """The keys that run the model as imported, and as each export."""
    onnx, darknet = (yolofw(scratch, "export", *imported, f"format={to}")[1]["files"][0] for to in ("onnx", "darknet"))
    return {
        "imported": [*imported, f"precision={precision}"],
        "darknet": [f"weights={darknet}", f"precision={precision}"],
        "onnxruntime": [f"weights={onnx}", "runner=onnxruntime"],
        "openvino": [f"weights={onnx}", "runner=openvino", f"precision={precision}"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("--coco", required=True, help="a COCO folder with val2017")
    parser.add_argument("--voc", required=True, help="a VOC folder with a val list")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--forms", nargs="+", default=["imported", "darknet", "onnxruntime", "openvino"])
    options = parser.parse_args()
    print(f"{'model':<28}{'reference':>10}" + "".join(f"{form:>13}" for form in options.forms))
    worst = 0.0
    for name, reference in json.loads((options.models / "reference/results.json").read_text()).items():
        is_coco = "AP" in reference
        names = options.models / ("coco.names" if is_coco else "voc.names")
        with tempfile.TemporaryDirectory() as scratch:
            keys = forms(scratch, [f"weights={options.models / name}.weights", f"names={names}"], options.precision)
            found = [scores(scratch, keys[form], is_coco, options) for form in options.forms]
        gaps = [max((value - reference[key] for key, value in each.items()), key=abs) for each in found]
        headline = reference["AP50" if is_coco else "mAP07"]
        print(f"{name:<28}{headline:>10.4f}" + "".join(f"{gap:>+13.5f}" for gap in gaps), flush=True)
        worst = max(worst, *map(abs, gaps))
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
