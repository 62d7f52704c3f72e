"""Trains yolofw and the peers from scratch with their defaults, and scores them all with one scorer."""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.peers import datasets, process
from benchmarks.peers.job import DETECTIONS_FILE, Job
from yolofw.data.dataset import DataSettings, open_dataset
from yolofw.errors import InputError
from yolofw.evaluation.score import score
from yolofw.evaluation.table import DetectionTable

PROGRAMS = ("yolofw", "yolov5", "ultralytics")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.peers.accuracy", description=__doc__)
    add = parser.add_argument
    add("--env", type=Path, required=True, help="made by: python -m benchmarks.peers.install FOLDER")
    add("--data", type=Path, required=True, help="any data set that yolofw reads")
    add("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS)
    add("--epochs", type=int, default=20)
    add("--size", type=int, default=416)
    add("--batch-size", type=int, default=16)
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    return parser.parse_args()


def read_detections(path: Path) -> DetectionTable:
    """For each image in turn, the file has rows of four corners, a score and a label."""
    by_image = [np.reshape(rows, (-1, 6)) for rows in json.loads(path.read_text())]
    rows, images = np.concatenate(by_image), np.repeat(np.arange(len(by_image)), list(map(len, by_image)))
    return DetectionTable(images, rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))


def compare(options: argparse.Namespace, scratch: Path) -> None:
    dataset = open_dataset(DataSettings(root=str(options.data)))
    train, val = dataset.train(), dataset.val()
    datasets.write_copy(scratch / "data", train, val)
    settings = {key: getattr(options, key) for key in ("size", "batch_size", "threads", "epochs")}
    job = Job("fit", "yolov3-tiny", str(scratch / "data"), len(train.classes), workers=options.threads // 4, **settings)
    print(f"{job.model} at {job.size}, {job.epochs} epochs, {job.threads} threads, {dataset.protocol} rules")
    print(f"{'':<14}{'seconds':>9}{'AP50':>8}{'mAP':>8}")
    for program in options.programs:
        python = Path(sys.executable) if program == "yolofw" else options.env.absolute() / "bin/python"
        (seconds,) = process.run(python, program, job, scratch / program).seconds
        process.run(python, program, replace(job, task="detect"), scratch / program)
        metrics = score(val, read_detections(scratch / program / DETECTIONS_FILE), dataset.protocol)
        print(f"{program:<14}{seconds:9.0f}{metrics.map50:8.3f}{metrics.map:8.3f}", flush=True)


def main() -> int:
    options = parse_arguments()
    with process.scratch_folder() as scratch:
        try:
            compare(options, scratch)
        except (InputError, process.FailedError) as error:
            print(error, file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
