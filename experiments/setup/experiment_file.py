"""The experiment file: TOML with the flags' names."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from planfirst.errors import InputError, unknown
from planfirst.experiments.setup.settings import Settings, read_settings
from planfirst.runtime.paths import beside, change_paths
from planfirst.runtime.settings import HAS_PATHS, IS_PATH, split_at_commas
from planfirst.util.records import read_toml

_PATHS, _SPECS = Settings.marked(IS_PATH), Settings.marked(HAS_PATHS)


def read_experiment(path: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        name = key.strip().lower().replace("-", "_")
        if name not in Settings.model_fields:
            hint = "Settings go at the top of the file, under no [heading]." if isinstance(value, dict) else ""
            raise unknown(f"key in {path}:", key, (name.replace("_", "-") for name in Settings.model_fields), hint)
        if name in settings:
            raise InputError(f"{path} sets {key} twice. Keep one.")
        if name == "agents":
            value = split_at_commas(value)
        settings[name] = with_paths_changed(name, value, partial(beside, path))
    if not settings:
        raise InputError(f'{path} sets nothing. Write settings in it, such as tasks = "questions.csv".')
    return settings


def with_paths_changed(setting: str, value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to whatever may be a path in a setting's value."""
    if setting in ("agents", "tools", "traces") and isinstance(value, list):
        return [with_paths_changed(setting, item, change) for item in value]
    if setting == "vary":
        return [_axis_with_paths_changed(axis, change) for axis in read_settings({"vary": value}).vary]
    if not isinstance(value, str) or setting not in _PATHS + _SPECS:
        return value
    return change(value) if setting in _PATHS else change_paths(value, change)


def _axis_with_paths_changed(axis: str, change: Callable[[str], str]) -> str:
    name, _, values = axis.partition("=")
    return f"{name}={','.join(map(change, values.split(',')))}" if name in _PATHS else axis
