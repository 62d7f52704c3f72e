"""The yolov5 package, which ships the anchor-based networks of ultralytics/yolov3."""

import os
from importlib.util import find_spec
from pathlib import Path

import torch
import yaml

from benchmarks.peers.drivers import harness
from benchmarks.peers.job import Job

PACKAGE = Path(find_spec("yolov5").origin).parent
CHECKPOINT = Path("untrained.pt")


def train(job: Job) -> None:
    flags = _start(job) | {"cfg": _network_file(job), "weights": "", "epochs": 300, "cache": "ram"}
    # --noval crashes it. It scores one batch after each epoch, which the median leaves out.
    flags |= dict.fromkeys(("rect", "nosave", "noplots", "noautoanchor"), True)
    harness.time_training(job)
    harness.run_module("yolov5.train", *harness.flags(**flags))


def fit(job: Job) -> None:
    flags = _start(job) | {"cfg": _network_file(job), "weights": "", "epochs": job.epochs, "cache": "ram"}
    harness.run_module("yolov5.train", *harness.flags(noplots=True, **flags))


def detect(job: Job) -> None:
    _start(job)
    import yolov5

    model = yolov5.load(str(next(Path("runs").rglob("best.pt"))), device="cpu")
    model.conf, model.iou, model.multi_label, model.max_det = 0.001, 0.6, True, 300  # as in its validation
    harness.write_detections(job, lambda file: model(file, size=job.size).xyxy[0].tolist())


def load(job: Job) -> None:
    from yolov5.utils.dataloaders import create_dataloader

    harness.hold_threads(job)
    augmentation = yaml.safe_load((PACKAGE / "data/hyps/hyp.scratch-low.yaml").read_text())
    options = {"hyp": augmentation, "augment": True, "cache": "ram", "rect": True, "workers": 0}
    loader, _ = create_dataloader(job.train_list, job.size, job.batch_size, stride=32, **options)
    harness.time_batches(job, lambda: loader)


def make_checkpoint(job: Job) -> None:
    from yolov5.models.yolo import Model

    model = Model(_network_file(job), nc=job.classes)
    model.nc = job.classes
    torch.save({"model": model.half()}, CHECKPOINT)


def evaluate(job: Job) -> None:
    options = _start(job)
    from yolov5.val import run

    options["batch_size"] = options.pop("batch-size")
    run(weights=str(CHECKPOINT.absolute()), half=False, plots=False, **options)


def _start(job: Job) -> dict[str, object]:
    harness.hold_threads(job)
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # its checkpoints are pickled modules
    Path("Arial.ttf").touch()  # or it would download this, to draw with
    options = {"data": job.data_yaml, "imgsz": job.size, "batch-size": job.batch_size}
    return options | {"workers": job.workers, "device": "cpu", "project": Path("runs").absolute()}


def _network_file(job: Job) -> str:
    return str(PACKAGE / f"models/hub/{job.model}.yaml")
