"""The user's files that the settings name, packed on the driver and unpacked on each worker."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planfirst.experiments.setup.experiment_file import with_paths_changed
from planfirst.experiments.setup.settings import Settings
from planfirst.experiments.storage.database import FILE_NAME
from planfirst.util.imports import own_imports, own_modules
from planfirst.util.syntax import parse_module

LARGEST = 256 << 20  # bytes; anything larger must be at the same path on every machine


@dataclass(frozen=True)
class FileBundle:
    settings: dict[str, Any]
    files: dict[str, bytes]  # by absolute path
    packed: dict[str, str]  # each path as typed, and its absolute one

    def unpack(self, folder: Path) -> dict[str, Any]:
        """Gives the settings, with their paths in that folder unless this machine has the same files already."""
        is_here = all(Path(name).is_file() and Path(name).read_bytes() == data for name, data in self.files.items())
        if not is_here:
            for name, content in self.files.items():
                _inside(folder, name).parent.mkdir(parents=True, exist_ok=True)
                _inside(folder, name).write_bytes(content)
        moved = {typed: path if is_here else str(_inside(folder, path)) for typed, path in self.packed.items()}
        return _changed(self.settings, lambda typed: moved.get(typed, typed))


def pack(settings: Settings) -> FileBundle:
    files: dict[str, bytes] = {}
    packed: dict[str, str] = {}

    def add(typed: str) -> str:
        if not Path(typed).expanduser().exists():
            return typed
        path = Path(typed).expanduser().resolve()
        found = _files_in(path) if path.is_dir() else [path, *_modules_beside(path)]
        if sum(file.stat().st_size for file in found) <= LARGEST:
            files.update({str(file): file.read_bytes() for file in found})
            packed[typed] = str(path)
        return typed

    given = {name: getattr(settings, name) for name in settings.model_fields_set}
    _changed(given, add)
    return FileBundle(given, files, packed)


def _changed(settings: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    return {name: with_paths_changed(name, value, change) for name, value in settings.items()}


def _files_in(folder: Path) -> list[Path]:
    """Hidden files, such as .env, stay behind; so do runs."""
    runs = [file.parent for file in folder.rglob(FILE_NAME)]
    return [
        file
        for file in folder.rglob("*")
        if file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not any(map(file.is_relative_to, runs))
    ]


def _modules_beside(path: Path) -> list[Path]:
    """The modules in its own folder that it imports, or that have been imported by other means."""
    if path.suffix != ".py":
        return []
    modules = own_imports(parse_module(path.read_bytes()).body) | own_modules(list(sys.modules))
    return [file for name, file in modules.items() if file.with_suffix("") in _homes(path.parent, name)]


def _homes(folder: Path, module: str) -> tuple[Path, Path]:
    home = folder.joinpath(*module.split("."))
    return home, home / "__init__"


def _inside(folder: Path, absolute: str) -> Path:
    return folder / re.sub(r"^[/\\]+|:", "", absolute)
