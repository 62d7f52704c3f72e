"""Ultralytics, whose yolov3 and yolov3-tiny have its later, anchor-free head and loss."""

from pathlib import Path

import torch
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.data import build_dataloader, build_yolo_dataset
from ultralytics.nn.tasks import DetectionModel

from benchmarks.peers.drivers import harness
from benchmarks.peers.job import Job

CHECKPOINT = "untrained.pt"
FAST_LOADING = {"cache": "ram", "rect": True}


def train(job: Job) -> None:
    options = _start(job) | FAST_LOADING | {"epochs": 300, "pretrained": False, "val": False, "save": False}
    harness.time_training(job)
    # SGD is its cheapest optimiser, and it refuses 16 bits on a CPU.
    YOLO(f"{job.model}.yaml").train(optimizer="SGD", amp=False, **options)


def fit(job: Job) -> None:
    # Its check of 16 bits would download a model.
    YOLO(f"{job.model}.yaml").train(epochs=job.epochs, pretrained=False, cache="ram", amp=False, **_start(job))


def detect(job: Job) -> None:
    model = YOLO(next(Path("runs").rglob("best.pt")))
    options = {"imgsz": job.size, "conf": 0.001, "device": "cpu", "verbose": False}  # as in its validation
    harness.write_detections(job, lambda file: model.predict(file, **options)[0].boxes.data.tolist())


def load(job: Job) -> None:
    harness.hold_threads(job)
    settings = get_cfg(overrides=FAST_LOADING | {"imgsz": job.size})
    data = {"names": dict(enumerate(map(str, range(job.classes)))), "channels": 3}
    images = build_yolo_dataset(settings, job.train_list, job.batch_size, data)
    loader = build_dataloader(images, job.batch_size, workers=0, shuffle=False)
    harness.time_batches(job, lambda: loader)


def make_checkpoint(job: Job) -> None:
    model = DetectionModel(f"{job.model}.yaml", nc=job.classes)
    torch.save({"model": model.half(), "train_args": {"task": "detect"}}, CHECKPOINT)


def evaluate(job: Job) -> None:
    YOLO(CHECKPOINT).val(**_start(job))


def _start(job: Job) -> dict[str, object]:
    harness.hold_threads(job)
    options = {"data": job.data_yaml, "imgsz": job.size, "batch": job.batch_size, "workers": job.workers}
    return options | {"device": "cpu", "plots": False, "project": Path("runs").absolute()}
