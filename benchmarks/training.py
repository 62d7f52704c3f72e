"""Times each part of a training step, and the whole, beside plain PyTorch loops on the same network.

    python -m benchmarks.training DATA_FOLDER [--models yolov3-tiny yolov3] [--batch 16] [--losses] [key=value ...]

On a CUDA device it also times the compiled step, and the step on a batch that is already on the card.
"""

import argparse
import itertools
import logging
import statistics
import time

import hydra
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from yolofw.commands.help import CONFIG_FOLDER, choices
from yolofw.commands.model import configured_loss, configured_spec
from yolofw.commands.settings import read
from yolofw.data.augment import render
from yolofw.data.augment_settings import AugmentSettings
from yolofw.data.dataset import DataSettings, open_dataset
from yolofw.data.images import read_image
from yolofw.data.loader import Request
from yolofw.data.transforms import Transforms
from yolofw.models.network import Network
from yolofw.runtime.allocator import keep_freed_memory
from yolofw.runtime.device import autocast, choose_device, choose_precision
from yolofw.runtime.ranks import Ranks
from yolofw.structures import Targets
from yolofw.training import assembly, defaults
from yolofw.training.compiling import compile_step
from yolofw.training.feed import Feed
from yolofw.training.learner import Learner
from yolofw.training.settings import TrainSettings

MOST_BOXES = 64  # of the ordinary loader's padded targets


def milliseconds(action, device, rounds=3):
    """The median time of one call. A GPU is timed over runs of calls, so that the host may work ahead."""
    calls = 15 if device.type == "cuda" else 1
    times = []
    for _ in range(rounds + 1):
        started = time.perf_counter()
        for _ in range(calls):
            action()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - started) / calls)
    return 1000 * statistics.median(times[1:])


class OrdinaryImages(Dataset):
    """Decodes and augments one image at a time, as most trainers do."""

    def __init__(self, table, size):
        self.table, self.size, self.transforms = table, size, None

    def __len__(self):
        return 10**6

    def __getitem__(self, number):
        self.transforms = self.transforms or Transforms([
            {"name": "Resize", "width": self.size[0], "height": self.size[1]},
            {"name": "Affine", "scale": (0.6, 1.5), "translate_percent": (-0.1, 0.1), "p": 1},
            {"name": "HorizontalFlip"},
            {"name": "HueSaturationValue", "p": 1},
        ])  # fmt: skip
        table, index = self.table, number % len(self.table)
        own = (read_image(table.files[index]), table.boxes[table.rows(index)], table.labels[table.rows(index)])
        image, boxes, labels = self.transforms(*own, np.random.default_rng(number))
        rows = np.zeros((MOST_BOXES, 5), np.float32)
        rows[: len(boxes)] = np.column_stack([boxes, labels])[:MOST_BOXES]
        return image, rows[:, :4], rows[:, 4].astype(np.int64), np.arange(MOST_BOXES) < len(boxes)


def ordinary_loop(spec, loss, train, batch_size, device, precision):
    """One step of an eager mixed-precision loop that an ordinary DataLoader feeds."""
    network = Network(spec).to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters())
    workers = defaults.workers(TrainSettings(), Ranks())
    images = OrdinaryImages(train.ordinary(), spec.input_size)
    batches = iter(DataLoader(images, batch_size, num_workers=workers, pin_memory=True))

    def step():
        pixels, *targets = (part.to(device, non_blocking=True) for part in next(batches))
        with autocast(device, precision):
            outputs = network(pixels.permute(0, 3, 1, 2) / 255)
        (loss(outputs, Targets(*targets)).total / batch_size).backward()
        optimiser.step()
        optimiser.zero_grad()

    for _ in range(2 * workers):  # use up what the workers prepared before the timing
        step()
    return step


def loss_step(loss, targets, precision):
    outputs = [blank.to(precision).requires_grad_() for blank in loss.coder.blank_outputs(len(targets.boxes))]
    return lambda: loss(outputs, targets).total.backward()


def random_targets(spec, images, boxes, device):
    corners = torch.rand(images, boxes, 2) * (min(spec.input_size) - 40)
    labels = torch.randint(len(spec.classes), (images, boxes))
    return Targets(torch.cat([corners, corners + 30], dim=-1), labels, labels >= 0).to(device)


def time_model(config, losses):
    device = choose_device(config.device)
    ranks, precision = Ranks(device), choose_precision(config.precision, device)
    train = open_dataset(read(config, "data", DataSettings)).train()
    spec = configured_spec(config, train)
    settings = defaults.complete(read(config, "train", TrainSettings), spec, len(train), 0, ranks)
    augment = defaults.complete_augmentation(read(config, "augment", AugmentSettings), settings, spec, train, ranks)
    loss = configured_loss(config, spec).to(device)
    if losses:
        return {
            f"loss, {boxes} boxes an image": milliseconds(
                loss_step(loss, random_targets(spec, settings.batch_size, boxes, device), precision), device
            )
            for boxes in (1, 30, 1000)
        }
    loader = assembly.make_loader(spec, train, settings, augment, 0, ranks)
    learner, steps = Learner(Network(spec), loss, settings, ranks, precision), itertools.count()
    feed = Feed(loader, ranks, 1, lambda step: Request(step, spec.input_size))
    for index in range(len(train)):
        loader.cache[index]
    raw = loader.load(Request(0, spec.input_size)).to(device)
    batch = render(raw)
    actions = {
        "whole step": lambda: learner.update(feed.batches(next(steps)), 1, 0.1, 0),
        "loading": lambda: loader.load(Request(0, spec.input_size)),
        "augmentation": lambda: render(raw),
        "loss": loss_step(loss, batch.targets, precision),
    }
    times = {name: milliseconds(action, device) for name, action in actions.items()}
    if device.type == "cuda":
        times["ordinary loop"] = milliseconds(
            ordinary_loop(spec, loss, train, settings.batch_size, device, precision), device
        )
        compile_step(learner, one_shape=True)
        times["whole step, compiled"] = milliseconds(actions["whole step"], device)
        times["batch on the card, compiled"] = milliseconds(lambda: learner.update([batch], 1, 0.1, 0), device)
    loader.close()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--models", nargs="+", default=[name for name in choices("model") if name != "from-file"])
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--losses", action="store_true", help="time only the loss, at several box counts")
    arguments = parser.parse_args()
    keep_freed_memory()
    logging.getLogger("yolofw").setLevel(logging.ERROR)
    torch.backends.cudnn.benchmark = True
    for model in arguments.models:
        overrides = [f"model={model}", f"data.root='{arguments.data}'", f"train.batch_size={arguments.batch}"]
        with hydra.initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
            config = hydra.compose("train", overrides + arguments.overrides)
        for name, duration in time_model(config, arguments.losses).items():
            print(
                f"{model:<12} {name:<28} {duration:9.1f} ms {1000 * arguments.batch / duration:10.1f} images/s",
                flush=True,
            )


if __name__ == "__main__":
    main()
