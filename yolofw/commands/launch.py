"""Running a command under Hydra, and saying in plain words what Hydra refuses."""

import argparse
import importlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import hydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from yolofw.commands import overrides
from yolofw.commands.help import CONFIG_FOLDER, choices
from yolofw.commands.output import sweep_folder
from yolofw.errors import InputError, suggest
from yolofw.runtime import clock
from yolofw.runtime.allocator import keep_freed_memory
from yolofw.runtime.terminal import show_log

_SHOWING_FLAGS = ("--cfg", "-c", "--info", "-i")
_SECTIONS = {"model", "backbone", "neck", "head", "anchors", "loss", "data", "train", "augment"}


def launch(command: str, arguments: list[str]) -> None:
    typed = overrides.typed_values(arguments)
    only_shows = any(argument.partition("=")[0] in _SHOWING_FLAGS for argument in arguments)
    if not overrides.is_sweep(arguments) or only_shows or "hydra.sweep.dir" in typed:
        _run_hydra(command, arguments)
        return
    with sweep_folder(typed) as folder:
        _run_hydra(command, [*arguments, f"hydra.sweep.dir={overrides.quote(str(folder))}"])


def _run_hydra(command: str, arguments: list[str]) -> None:
    failures: list[Exception] = []

    def run_alone(config: DictConfig) -> None:
        """Hydra would say which job failed, which only a sweep needs."""
        try:
            run_job(config)
        except Exception as error:
            failures.append(error)

    try:
        with _hydra_process(overrides.prepare(command, arguments)):
            job = run_job if overrides.is_sweep(arguments) else run_alone
            hydra.main(str(CONFIG_FOLDER), command, version_base="1.3")(job)()
        if failures:
            raise failures[0]
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise InputError(_explain(error, command, arguments)) from None
    except SystemExit as stop:  # argparse has already said what is wrong with a flag
        if stop.code == 2:
            raise InputError(f"See yolofw {command} --help.") from None
        if stop.code:
            raise


def run_job(config: DictConfig) -> float | None:
    """One run, or one job of a sweep, which may be in another process. Returns the score, if there is one."""
    keep_freed_memory()
    show_log(quiet=os.environ.get("RANK", "0") != "0")
    known = _SECTIONS.union(*(OmegaConf.load(CONFIG_FOLDER / f"{name}.yaml") for name in ("base", config.command)))
    for key in set(config) - known:
        raise InputError(f"{config.command} has no key {key!s}.{suggest(str(key), known)}")
    try:
        return importlib.import_module(f"yolofw.commands.{config.command}").run(config)
    finally:
        clock.restart()


@contextmanager
def _hydra_process(arguments: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and prints its errors itself unless told to raise them."""
    typed, sys.argv = sys.argv, ["yolofw", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # From Python 3.14 argparse checks help texts, and refuses the lazy one that Hydra 1.3 gives it.
    parser: Any = argparse.ArgumentParser
    parser._check_help = lambda *_: None
    try:
        yield
    finally:
        sys.argv = typed
        del parser._check_help


def _explain(error: Exception, command: str, arguments: list[str]) -> str:
    typed = overrides.typed_values(arguments)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"There is no {group} {name}.{suggest(name, error.options)} The choices: {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        return f"Cannot read {error.override}. Write settings as key=value, and lists as key=[a,b]."
    if "Ambiguous value" in str(error):
        return f"{str(error).splitlines()[0]}. Write a list as key=[a,b], decimals with a point, or add --multirun."
    if unknown := re.search(r"Could not override '([^']+)'", str(error)):
        key = unknown[1]
        if key.startswith("backbone.") and typed.get("backbone") != "timm" and key in _timm_keys():
            return f"{key} is a key of backbone=timm; add that."
        return f"{command} has no key {key}.{suggest(key, _default_keys(command))} --cfg job lists the keys."
    return "\n".join(str(error).strip().splitlines()[:4])


def _timm_keys() -> list[str]:
    return [f"backbone.{key!s}" for key in OmegaConf.load(CONFIG_FOLDER / "backbone/timm.yaml")]


def _default_keys(command: str) -> list[str]:
    with hydra.initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
        config = hydra.compose(command)
    keys = [group.name for group in CONFIG_FOLDER.iterdir() if choices(group.name)]
    for key, value in config.items_ex(resolve=False):
        keys += [f"{key!s}.{inner!s}" for inner in value] if isinstance(value, DictConfig) else [str(key)]
    return keys
