"""Pieces of yolofw, set up as `yolofw train` would."""

from pathlib import Path

import hydra
import torch

from benchmarks.peers.drivers.yolofw import training_overrides
from benchmarks.peers.job import Job
from yolofw.commands import overrides
from yolofw.commands.help import CONFIG_FOLDER
from yolofw.commands.model import configured_spec
from yolofw.commands.settings import read
from yolofw.data.dataset import DataSettings, open_dataset
from yolofw.formats.darknet_export import format_cfg
from yolofw.models.coders import make_coder
from yolofw.models.network import Network
from yolofw.models.outputs import start_from_priors
from yolofw.models.specs import ModelSpec


def _spec(job: Job, *more: str) -> ModelSpec:
    with hydra.initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
        config = hydra.compose("train", overrides.prepare("train", [*training_overrides(job), *more]))
    train = open_dataset(read(config, "data", DataSettings)).train()
    return configured_spec(config, train)


def new_network(job: Job) -> Network:
    spec = _spec(job)
    torch.manual_seed(0)
    network = Network(spec)
    start_from_priors(network, make_coder(spec).grids)
    return network


def write_cfg(job: Job) -> None:
    """The published network, for a program that takes Darknet's files and its training settings from them."""
    spec = _spec(job, "anchors=published")
    recipe = {"momentum": 0.9, "decay": 5e-4, "learning_rate": 1e-3, "burn_in": 1000, "max_batches": 500200}
    recipe |= {"policy": "steps", "steps": 400000, "scales": 0.1, "batch": job.batch_size}
    settings = "".join(f"{key}={value}\n" for key, value in recipe.items())
    Path(job.cfg).write_text(format_cfg(spec).replace("batch=1\n", settings, 1), encoding="utf-8")
