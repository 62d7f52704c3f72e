"""PyTorch-YOLOv3, which has no image cache and no rectangular batches, and ships no network."""

from pathlib import Path

from benchmarks.peers.drivers import harness
from benchmarks.peers.job import Job


def train(job: Job) -> None:
    harness.hold_threads(job)
    Path("classes.names").write_text("".join(f"{label}\n" for label in range(job.classes)))
    Path("set.data").write_text(f"train={job.train_list}\nvalid={job.data}/val.txt\nnames=classes.names\n")
    harness.time_training(job)
    rarely = dict.fromkeys(("epochs", "checkpoint_interval", "evaluation_interval"), harness.NEVER)
    flags = harness.flags(model=job.cfg, data="set.data", n_cpu=job.workers, **rarely)
    harness.run_module("pytorchyolo.train", *flags)


def load(job: Job) -> None:
    from pytorchyolo.utils.augmentations import AUGMENTATION_TRANSFORMS
    from pytorchyolo.utils.datasets import ListDataset
    from torch.utils.data import DataLoader

    harness.hold_threads(job)
    images = ListDataset(job.train_list, job.size, multiscale=False, transform=AUGMENTATION_TRANSFORMS)
    loader = DataLoader(images, job.batch_size, shuffle=True, collate_fn=images.collate_fn)
    harness.time_batches(job, lambda: loader)
