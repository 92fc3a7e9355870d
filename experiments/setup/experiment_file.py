"""The experiment file: TOML with the flags' names."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from planfirst.agents.external.options import is_external
from planfirst.errors import InputError, unknown
from planfirst.experiments.setup.settings import Settings, read_settings, split_at_commas
from planfirst.util.records import read_toml

_PATHS = ("corpus", "instructions", "examples", "prompts")
_SPECS = ("tasks", "agents", "tools", "scorer")
_PATH_IN_SPEC = re.compile(r"(^|(?<=:path=)|(?<=:pages=)|(?<=:prompts=))[^:]+")
_PATH_OF_EXTERNAL = re.compile(
    r"(?<=:call=)[^:]+\.py|(?<=:python=)[^:]+|(?:(?<=:command=)|(?<= ))[\w./-]+\.\w+(?![^ :])"
)


def read_experiment(path: Path) -> dict[str, Any]:
    def beside(typed: str) -> str:
        """The files that an experiment reads are found beside it, wherever it is run from."""
        return str(path.parent / typed) if (path.parent / typed).exists() else typed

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
        settings[name] = with_paths_changed(name, value, beside)
    if not settings:
        raise InputError(f'{path} sets nothing. Write settings in it, such as tasks = "questions.csv".')
    return settings


def with_paths_changed(setting: str, value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to whatever may be a path in a setting's value."""
    if setting in ("agents", "tools") and isinstance(value, list):
        return [with_paths_changed(setting, item, change) for item in value]
    if setting == "vary":
        return [_axis_with_paths_changed(axis, change) for axis in read_settings({"vary": value}).vary]
    if not isinstance(value, str) or setting not in _PATHS + _SPECS:
        return value

    def changed(match: re.Match[str]) -> str:
        is_name = not (match.start() or Path(match[0]).suffix)  # such as `atlas` or `calculator`
        return match[0] if is_name else change(match[0])

    if setting == "agents" and is_external(value):
        return _PATH_OF_EXTERNAL.sub(lambda match: change(match[0]), value)
    return change(value) if setting in _PATHS else _PATH_IN_SPEC.sub(changed, value)


def _axis_with_paths_changed(axis: str, change: Callable[[str], str]) -> str:
    name, _, values = axis.partition("=")
    return f"{name}={','.join(map(change, values.split(',')))}" if name in _PATHS else axis
