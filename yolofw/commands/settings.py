"""From config nodes to the typed settings that the library takes."""

import importlib
import re
import sys
from typing import Annotated, Any, TypeVar, get_args

import msgspec
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from yolofw.errors import InputError
from yolofw.structures import Resize, Size

Settings = TypeVar("Settings")
_Side = Annotated[int, msgspec.Meta(ge=1)]


def plain(config: DictConfig, section: str = "") -> dict[str, Any]:
    node = config[section] if section else config
    if not isinstance(node, DictConfig):
        raise InputError(f"{section} is a group of keys; set one of them as {section}.KEY=VALUE.")
    return OmegaConf.to_container(node, resolve=True)  # type: ignore[return-value]


def read(config: DictConfig, section: str, kind: type[Settings]) -> Settings:
    """`config[section]` as `kind`; with an empty `section`, the top-level keys."""
    return convert(plain(config, section), section, kind)


def convert(values: dict[str, Any], section: str, kind: type[Settings]) -> Settings:
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        field = re.split(r"[`.\[]", place)[0]
        key = ".".join(filter(None, [section, field]))
        typed = f"{key}={values[field]}" if field in values else key or "settings"
        raise InputError(f"{typed}: {problem}.{_allowed_values(kind, field)}") from None


def _allowed_values(kind: type, field: str) -> str:
    def names(annotation: object) -> list[str]:
        return [annotation] if isinstance(annotation, str) else [n for a in get_args(annotation) for n in names(a)]

    found = [name for each in msgspec.structs.fields(kind) if each.name == field for name in names(each.type)]
    return f" The choices: {', '.join(found)}." if found else ""


class InputSettings(msgspec.Struct, frozen=True):
    """The top-level keys that say how images meet the network. None is the model's own."""

    # Not a fixed tuple: msgspec 0.23 crashes the interpreter on one in a union with a constrained number.
    input_size: _Side | Annotated[list[_Side], msgspec.Meta(min_length=2, max_length=2)] | None = None
    resize: Resize | None = None

    @property
    def size(self) -> Size | None:
        sides = [self.input_size] * 2 if isinstance(self.input_size, int) else self.input_size
        return (sides[0], sides[1]) if sides else None


def configured_input(config: DictConfig) -> tuple[Size, Resize]:
    """The input size and resize mode of the model that `config` describes."""
    typed, own = read(config, "", InputSettings), read(config, "model", InputSettings)
    assert own.size and own.resize
    return typed.size or own.size, typed.resize or own.resize


def users_config_folders() -> list[str]:
    """Those given as --config-dir."""
    sources = HydraConfig.get().runtime.config_sources if HydraConfig.initialized() else []
    return [source.path for source in sources if source.provider == "command-line"]


def locate(target: str, section: str) -> Any:
    """What a `_target_` names. A user's own modules may lie in the folder given as --config-dir."""
    sys.path += [folder for folder in users_config_folders() if folder not in sys.path]
    module, _, name = str(target).rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{section}._target_={target} was not found ({error}). Give its folder as --config-dir."
        ) from None
