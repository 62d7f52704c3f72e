"""The folder that a command writes into."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from yolofw.data.settings import user_path
from yolofw.runtime.files import write_text
from yolofw.runtime.output import claimed, runs_folder

_INPUT_KEYS = ("data.root", "data.annotations", "source")


def named_output(config: DictConfig) -> Path | None:
    """The folder that the user, or the sweep, chose."""
    if HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN:
        return Path(HydraConfig.get().runtime.output_dir)
    return Path(str(config.output)) if config.output else None


def configured_runs_folder(config: DictConfig) -> Path:
    return _runs_folder([(key, OmegaConf.select(config, key)) for key in _INPUT_KEYS])


def output_folder(config: DictConfig) -> AbstractContextManager[Path]:
    """Makes and holds the command's folder. Enter it once the input is known to be good."""
    return claimed(named_output(config), configured_runs_folder(config), config.command)


@contextmanager
def sweep_folder(typed: Mapping[str, str]) -> Iterator[Path]:
    """Makes and holds the folder in which Hydra will number a sweep's jobs."""
    if os.environ.get("RANK", "0") != "0":  # Hydra writes on every rank, and only the first rank's files count
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
        return
    named = typed.get("output", "null").strip("'\"")
    values = [(key, part.strip("'\"")) for key in _INPUT_KEYS for part in typed.get(key, "").split(",")]
    with claimed(None if named == "null" else user_path(named), _runs_folder(values), "sweep") as folder:
        yield folder


def write_result(folder: Path, result: dict[str, Any]) -> None:
    write_text(folder / "result.json", json.dumps(result, indent=2, ensure_ascii=False) + "\n")


def _runs_folder(values: list[tuple[str, Any]]) -> Path:
    paths = [(key, user_path(str(value)) or Path()) for key, value in values if value]
    # A file as the root, such as data.yaml, stands for its folder.
    return runs_folder([path.parent if key == "data.root" and path.is_file() else path for key, path in paths])
