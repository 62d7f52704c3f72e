"""The training settings that a config describes."""

from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from yolofw.commands.help import CONFIG_FOLDER
from yolofw.commands.settings import convert, plain
from yolofw.formats.darknet_recipe import read_recipe
from yolofw.formats.load import cfg_of
from yolofw.models.specs import ModelSpec
from yolofw.runtime.terminal import log
from yolofw.training.settings import TrainSettings


def configured_training(config: DictConfig) -> TrainSettings:
    """`config.train`, with the usual batch size where it is yet to be chosen."""
    values = plain(config, "train")
    if values.get("batch_size") is None:
        values.pop("batch_size", None)
    return convert(values, "train", TrainSettings)


def adopt_files_recipe(config: DictConfig, spec: ModelSpec) -> None:
    """Makes `recipe=darknet` follow the cfg of a model that comes from a file, or else its version's published cfg."""
    wanted = any(OmegaConf.is_interpolation(config.train, key) for key in config.train)
    if config.model.name != "from-file" or not wanted:
        return
    published = f"yolov{spec.version}"
    cfg = cfg_of(Path(config.weights), config.cfg) if config.weights else Path(config.cfg)
    own = read_recipe(cfg) if cfg else {}
    config.model.darknet = OmegaConf.merge(OmegaConf.load(CONFIG_FOLDER / f"model/{published}.yaml").model.darknet, own)
    log.info("Recipe: that of %s.", cfg if own else f"{published}, since the model's file states none")
