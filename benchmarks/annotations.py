"""Time and memory of reading COCO-train-sized annotations, against pycocotools, and at a tenth of the size.

    python benchmarks/annotations.py [--images 118000] [--with-images]

The data is generated: 7.3 boxes an image, each with a polygon of 24 points, as in COCO. Every figure comes
from a fresh process and leaves out the imports. --with-images adds pairing and checking the image files.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image


def generate(root: Path, count: int, *, with_images: bool) -> None:
    random = np.random.default_rng(0)
    images = [{"id": i, "file_name": f"{i:012}.jpg", "width": 640, "height": 480} for i in range(count)]
    categories = [{"id": i, "name": f"class {i}"} for i in range(1, 81)]
    (root / "train2017").mkdir(parents=True)
    with (root / "instances_train2017.json").open("wb") as file:
        file.write(msgspec.json.encode({"images": images, "categories": categories})[:-1] + b',"annotations":[')
        for number in range(round(7.3 * count)):
            values = random.uniform(1, 240, 52).round(2).tolist()
            record = {"segmentation": [values[4:]], "area": values[2] * values[3], "iscrowd": 0, "id": number}
            record |= {"image_id": number * 7919 % count, "bbox": values[:4], "category_id": number % 80 + 1}
            file.write(b"," * (number > 0) + msgspec.json.encode(record))
        file.write(b"]}")
    Image.new("L", (640, 480)).save(root / "image", "JPEG", optimize=True)
    for image in images if with_images else ():
        (root / "train2017" / str(image["file_name"])).write_bytes((root / "image").read_bytes())


def measure(reader: str, root: Path) -> None:
    from pycocotools.coco import COCO

    from yolofw.data.dataset import DataSettings, open_dataset

    start = time.perf_counter()
    with redirect_stdout(sys.stderr):
        if reader == "pycocotools":
            boxes = len(COCO(root / "instances_train2017.json").anns)
        else:
            data = open_dataset(DataSettings(root=str(root)), need_images=reader == "images")
            boxes = len(data.split("train").boxes)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(json.dumps([boxes, time.perf_counter() - start, peak]))


def compare(count: int, *, with_images: bool) -> None:
    runs = [("pycocotools", "pycocotools"), ("yolofw", "labels"), ("yolofw, again", "labels")]
    if with_images:
        runs += [("then the images", "images"), ("labels and images, again", "images")]
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder, "coco"), count, with_images=with_images)
        for title, reader in runs:
            command = [sys.executable, __file__, "--measure", reader, f"{folder}/coco"]
            environment = os.environ | {"YOLOFW_CACHE": f"{folder}/cache"}
            done = subprocess.run(command, env=environment, capture_output=True, check=True)
            boxes, seconds, peak = json.loads(done.stdout)
            print(f"{count:>8} images {boxes:>8} boxes  {title:<26}{seconds:7.2f} s{peak:7.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=118_000)
    parser.add_argument("--with-images", action="store_true")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure[0], Path(arguments.measure[1]))
    else:
        for size in (arguments.images // 10, arguments.images):
            compare(size, with_images=arguments.with_images)
