"""A run as `yolofw train` sets it up, for the benchmarks that time its parts."""

import logging

import hydra

from yolofw.commands import overrides
from yolofw.commands.help import CONFIG_FOLDER
from yolofw.commands.train import new_run
from yolofw.runtime.allocator import keep_freed_memory
from yolofw.runtime.ranks import join_ranks


def assembled(*keys):
    """The `Trainer` of `yolofw train KEYS`, before its first step."""
    keep_freed_memory()
    logging.getLogger("yolofw").setLevel(logging.ERROR)
    with hydra.initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
        config = hydra.compose("train", overrides.prepare("train", list(keys)))
    with join_ranks(config.device, training=True) as ranks:
        return new_run(config, ranks)[0]
