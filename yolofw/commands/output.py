"""The folder that a command writes into."""

import itertools
import json
from datetime import datetime
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from yolofw.errors import InputError
from yolofw.runtime.files import write_text
from yolofw.runtime.terminal import command_line

# Whatever a command may write at the top of its folder, finished or not.
_RUN_FILES = (
    "result.json", "state.safetensors", "best.safetensors", "last.safetensors", "config.yaml", "metrics.csv",
    "report.html", "detections.json", "anchors.yaml", "multirun.yaml",
)  # fmt: skip


def named_output(config: DictConfig) -> Path | None:
    """The folder that the user, or the sweep, chose."""
    if HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN:
        return Path(HydraConfig.get().runtime.output_dir)
    return Path(str(config.output)) if config.output else None


def runs_folder(config: DictConfig) -> Path:
    """`runs/` here; or, from inside the data set, beside it."""
    root = Path(str(config.data.root)).resolve() if config.data.root else None
    return root.parent / "runs" if root and Path.cwd().is_relative_to(root) else Path("runs")


def refuse_used_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"output={folder} is a file; name a folder.")
    for name in _RUN_FILES:
        if (folder / name).exists():
            resumable = (folder / "state.safetensors").exists()
            way_out = f", or carry on with: yolofw train {command_line(f'resume={folder}')}" if resumable else "."
            raise InputError(f"{folder} already holds a run ({name}). Choose another output={way_out}")


def create_output(config: DictConfig) -> Path:
    """Makes the command's folder. Call it once the input is known to be good."""
    try:
        if folder := named_output(config):
            refuse_used_folder(folder)
            folder.mkdir(parents=True, exist_ok=True)
            return folder
        return _create_dated(runs_folder(config), config.command)
    except OSError as error:
        raise InputError(f"Cannot make the output folder: {error}. Choose another with output=DIR.") from None


def _create_dated(parent: Path, command: str) -> Path:
    parent.mkdir(exist_ok=True)
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{command}"
    for number in itertools.count(1):
        folder = parent / (stem if number == 1 else f"{stem}_{number}")
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
    return folder


def write_result(folder: Path, result: dict[str, Any]) -> None:
    write_text(folder / "result.json", json.dumps(result, indent=2, ensure_ascii=False) + "\n")
