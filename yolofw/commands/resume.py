"""Finding the run to carry on with, and its config."""

import json
import os
import re
import socket
from pathlib import Path
from typing import Any

import psutil
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from yolofw.commands.help import GROUPS
from yolofw.commands.output import configured_runs_folder, named_output
from yolofw.commands.overrides import escape, typed_values
from yolofw.commands.settings import users_config_folders
from yolofw.data.limits import SETTINGS_BYTES
from yolofw.data.text import read_text
from yolofw.errors import InputError
from yolofw.losses.yolo import YoloLoss
from yolofw.runtime.files import write_text
from yolofw.training.state import STATE_FILE, RunState

_LAUNCH_FILE = ".launch.json"
_LENGTH_KEYS = ("train.epochs", "train.steps", "train.time")
_CHANGEABLE = (
    *_LENGTH_KEYS, "train.patience", "train.accumulate", "train.val_every", "train.save_every", "train.workers",
    "train.cache_gb", "train.compile", "train.cuda_graphs", "train.sync_bn", "train.lr", "data.root",
    "data.annotations", "device", "precision",
)  # fmt: skip
_DATA_IN_FORMAT_1 = {"unlabelled": "background", "rescale_boxes": False}  # how its runs read their data


def named_run(config: DictConfig) -> Path:
    path = Path(str(config.resume))
    folder = path.parent if path.is_file() else path
    if config.output and Path(str(config.output)).resolve() != folder.resolve():
        raise InputError(f"A resumed run stays in {folder}. Leave output= out; to branch off, copy the folder first.")
    return folder


def stored_config(state: RunState, given: DictConfig) -> DictConfig:
    """The run's own config, with those of the user's overrides that may change within a run."""
    stored = OmegaConf.create(_inert(state.config | {"data": _DATA_IN_FORMAT_1 | state.config["data"]}))
    stored.data.download = given.data.download  # a file is no reason to contact the network
    now, first = typed_values(list(HydraConfig.get().overrides.task)), typed_values(state.overrides)
    typed = {key: OmegaConf.select(given, key) for key in now if key not in ("resume", "output")}
    changed = {key: value for key, value in typed.items() if _differs(key, value, stored, now[key], first.get(key))}
    if refused := [key for key in changed if key not in _CHANGEABLE]:
        raise InputError(
            f"{', '.join(refused)} cannot change within a run; these can: {', '.join(_CHANGEABLE)}.\n"
            f"To start a new run from this one's model, use weights={named_run(given) / 'last.safetensors'}."
        )
    if changed.keys() & {*_LENGTH_KEYS, "train.patience"}:
        state.position.progress, state.position.stopped_early = 0.0, False
    if changed.keys() & set(_LENGTH_KEYS):
        changed = {key: typed.get(key) for key in _LENGTH_KEYS} | changed
    for key, value in changed.items():
        OmegaConf.update(stored, key, _inert(value))
    return stored


def refuse_unnamed_loss(stored: DictConfig, given: DictConfig) -> None:
    """Importing a module runs it, so a state file may name only a loss that the user's own configs name."""
    target = str(stored.loss._target_)
    named = re.compile(rf"_target_\W+{re.escape(target)}(?![\w.])")
    files = (file for folder in users_config_folders() for file in Path(folder).rglob("*.yaml"))
    if target not in (given.loss._target_, f"{YoloLoss.__module__}.YoloLoss") and not any(
        named.search(read_text(str(file), SETTINGS_BYTES)) for file in files
    ):
        raise InputError(
            f"The run was trained with the loss {target}, which none of your configs names. "
            "Give its folder as --config-dir, or if you trust it, add loss._target_= with that name."
        )


def _differs(key: str, value: object, stored: DictConfig, as_typed: object, as_first_typed: object) -> bool:
    """Repeating the first command with resume= added is no change."""
    if as_typed == as_first_typed:
        return key in _CHANGEABLE and not key.startswith("data.") and value != OmegaConf.select(stored, key)
    if key in GROUPS["train"]:
        return as_typed != stored.model.name
    return value != OmegaConf.select(stored, key)


def _inert(value: Any) -> Any:
    """Text from a file must never be resolved: an interpolation can read the environment."""
    if isinstance(value, dict):
        return {key: _inert(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_inert(inner) for inner in value]
    return escape(value) if isinstance(value, str) else value


def launcher() -> str | None:
    """Names the torchrun agent that started this process. It outlives its workers' restarts."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    agent = psutil.Process(os.getppid())
    return f"{socket.gethostname()} {agent.pid} {agent.create_time():.0f}"


def note_launch(folder: Path, launchers: list[str | None]) -> None:
    if any(launchers):
        write_text(folder / _LAUNCH_FILE, json.dumps(launchers))


def restarted_run(config: DictConfig, launchers: list[str | None]) -> Path | None:
    """The folder of this same launch, if torchrun has restarted its workers."""
    if not any(launchers):
        return None
    named = named_output(config)
    for note in [named / _LAUNCH_FILE] if named else configured_runs_folder(config).glob(f"*/{_LAUNCH_FILE}"):
        if (
            note.is_file()
            and (note.parent / STATE_FILE).is_file()
            and set(json.loads(note.read_bytes())) & set(launchers)
        ):
            return note.parent
    return None
