"""The experiment file: TOML with the flags' names."""

import re
from pathlib import Path
from typing import Any

from planfirst.errors import InputError, unknown
from planfirst.experiments.settings import Settings
from planfirst.records import read_toml

_NAMING_FILES = ("tasks", "agents", "tools", "corpus", "instructions", "examples", "scorer", "prompts")
_PATH_IN_SPEC = re.compile(r"(^|(?<=:path=)|(?<=:pages=))[^:]+")


def read_experiment(path: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        name = key.strip().lower().replace("-", "_")
        if name not in Settings.model_fields:
            hint = "Settings stand at the top of the file, under no [heading]." * isinstance(value, dict)
            raise unknown(f"key in {path}:", key, (name.replace("_", "-") for name in Settings.model_fields), hint)
        if name in settings:
            raise InputError(f"{path} sets {key} twice. Keep one.")
        settings[name] = (
            _beside(path.parent, value, is_path=name in _NAMING_FILES[3:6]) if name in _NAMING_FILES else value
        )
    if not settings:
        raise InputError(f'{path} sets nothing. Write settings in it, such as tasks = "questions.csv".')
    return settings


def _beside(folder: Path, value: Any, *, is_path: bool) -> Any:
    """The files that an experiment reads are found beside it, wherever it is run from."""
    if isinstance(value, list):
        return [_beside(folder, item, is_path=is_path) for item in value]
    if not isinstance(value, str):
        return value

    def moved(match: re.Match[str]) -> str:
        is_name = not (is_path or match.start() or Path(match[0]).suffix)  # such as `atlas` or `calculator`
        return str(folder / match[0]) if not is_name and (folder / match[0]).exists() else match[0]

    return _PATH_IN_SPEC.sub(moved, value)
