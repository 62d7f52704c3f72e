"""Times whole commands, and the same work through Python, on generated inputs of unusual shapes.

python -m benchmarks.commands
"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np

IMAGES, CLASSES, FRAMES = 32, 80, 100
SIZES = {"4K": (3840, 2160), "tall": (300, 1500)}
MODEL = "4K-run/best.safetensors"


def write_inputs():
    """A YOLO data set of each size, and a 720p video."""
    random = np.random.default_rng(0)

    def picture(size):
        return cv2.resize(random.integers(0, 256, (90, 120, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)

    for name, size in SIZES.items():
        Path(name).mkdir()
        Path(name, "classes.txt").write_text("\n".join(f"class {number}" for number in range(CLASSES)))
        for number in range(IMAGES):
            cv2.imwrite(f"{name}/{number}.jpg", picture(size))
            boxes = np.hstack([random.uniform(0.2, 0.8, (8, 2)), random.uniform(0.05, 0.3, (8, 2))])
            np.savetxt(f"{name}/{number}.txt", np.column_stack([random.integers(CLASSES, size=8), boxes]), "%g")
    video = cv2.VideoWriter("video.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 25, (1280, 720))
    for _ in range(FRAMES):
        video.write(picture((1280, 720)))
    video.release()


def timed(title, action):
    started = time.perf_counter()
    result = action()
    print(f"{time.perf_counter() - started:7.2f} s  {title}", flush=True)
    return result


def command(line):
    arguments = [sys.executable, "-m", "yolofw", *line.split()]
    timed(f"yolofw {line}", lambda: subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL))


def through_python():
    import yolofw
    from yolofw.formats.checkpoint import load_checkpoint, save_checkpoint

    detector = timed("yolofw.load", lambda: yolofw.load(MODEL, score_threshold=0.25))
    for name in SIZES:
        timed(f"detector({IMAGES} {name} files)", lambda name=name: detector(sorted(Path(name).glob("*.jpg"))))
    network = load_checkpoint(MODEL)
    timed("save_checkpoint", lambda: save_checkpoint("copy.safetensors", network.spec, network.state_dict()))


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs()
        command("--help")
        timed("import torch, torchvision", lambda: subprocess.run([sys.executable, "-c", "import torch, torchvision"]))
        for name in SIZES:
            command(f"train data.root={name} train.steps=4 output={name}-run")
            command(f"eval weights={MODEL} data.root={name}")
            command(f"predict weights={MODEL} source={name} score_threshold=0.25")
            command(f"predict weights={MODEL} source={name}/0.jpg score_threshold=0.25 tile=640")
            command(f"predict weights={MODEL} source={name}/0.jpg grid=true")
        command(f"predict weights={MODEL} source=video.mp4 score_threshold=0.25")
        command("inspect data.root=4K")
        command(f"export weights={MODEL} format=onnx")
        command(f"export weights={MODEL} precision=fp16")
        command(f"export weights={MODEL} precision=int8 data.root=tall")
        command(f"export weights={MODEL} format=darknet")
        through_python()


if __name__ == "__main__":
    main()
