"""Load a user's Python files."""

import ast
import importlib.util
import inspect
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from planfirst.errors import InputError, unknown
from planfirst.util.imports import own_imports
from planfirst.util.output import diverting_prints
from planfirst.util.syntax import parse_module
from planfirst.util.text import digest

# Python's table of modules belongs to the whole process, so our record of what we put in it does too.
_lock = threading.RLock()
_folders: list[str] = []  # those that we added to sys.path
_named: set[str] = set()  # the plain module names of files that an experiment named
_imported: dict[str, tuple[Path, bytes]] = {}  # the own modules that those files imported, with their source then


class UserCode:
    """The files that one experiment names. Each runs once, however many settings or other files refer to it."""

    def __init__(self) -> None:
        self._folder = Path.cwd()  # a file may change the working folder as it runs
        self._modules: dict[Path, ModuleType] = {}
        self._trees: dict[Path, ast.Module] = {}
        with _lock:
            while _named:
                sys.modules.pop(_named.pop(), None)

    def path(self, typed: str | Path) -> Path:
        return (self._folder / Path(typed).expanduser()).resolve()

    def module(self, typed: str | Path) -> ModuleType:
        path = self.path(typed)
        if not path.is_file():
            raise InputError(f"There is no file {typed}. Check the path.")
        if path not in self._modules:
            with _lock, diverting_prints(everything=True):
                try:
                    self._modules[path] = self._load(path)
                except (Exception, SystemExit) as error:
                    cause = f"{type(error).__name__}: {error}"
                    is_missing = isinstance(error, ModuleNotFoundError)
                    fix = (
                        "It runs in planfirst's environment, so install both in one." if is_missing else "Fix it first."
                    )
                    raise InputError(f"{typed} failed to load ({cause}). {fix}") from error
        return self._modules[path]

    def function(self, reference: str) -> Callable[..., Any]:
        """Load the function or class that `FILE.py:name` names."""
        file, _, name = reference.rpartition(":")
        if not file.endswith(".py"):
            raise InputError(f"{reference} names no function. Write FILE.py:function.")
        module = self.module(file)
        if not callable(function := getattr(module, name, None)):
            classes = [key for key, value in vars(module).items() if inspect.isclass(value) and _is_in(value, module)]
            raise unknown(f"name in {file}:", name, [*public_functions(module), *classes])
        return cast(Callable[..., Any], function)

    def statements(self, typed: str | Path) -> list[ast.stmt]:
        """The code of a file as it was when it was loaded."""
        self.module(typed)
        return self._trees[self.path(typed)].body

    def _load(self, path: Path) -> ModuleType:
        tree = self._trees[path] = parse_module(path.read_bytes(), str(path))
        if module := self._imported_by_another_file(path):
            return module
        _add_to_import_path(path.parent)
        _forget_outdated_imports()
        for name, file in own_imports(tree.body).items():
            _imported.setdefault(name, (file, file.read_bytes()))
        name = f"{path.stem}_{digest(str(path))[:8]}"  # so that a user's `json.py` hides nothing
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        if path.stem not in sys.modules and _file_of(path.stem) == path:  # `import shop` then gives this module
            sys.modules[path.stem] = module
            _named.add(path.stem)
        # From the source, never from bytecode: that can be stale within a second of an edit.
        exec(compile(tree, str(path), "exec", dont_inherit=True), vars(module))
        return module

    def _imported_by_another_file(self, path: Path) -> ModuleType | None:
        module = sys.modules.get(path.stem)
        if not (self._modules and module and _imported.get(path.stem) == (path, path.read_bytes())):
            return None
        _named.add(path.stem)
        return module


def public_functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_")
        and callable(value)
        and inspect.isfunction(inspect.unwrap(value))
        and _is_in(value, module)
    }


def _is_in(value: Any, module: ModuleType) -> bool:
    return bool(value.__module__ == module.__name__)


def _add_to_import_path(folder: Path) -> None:
    """It goes after Python's own folders, and before those of the files that were loaded earlier."""
    if str(folder) in sys.path and str(folder) not in _folders:
        return
    _folders[:] = dict.fromkeys([str(folder), *_folders])
    sys.path[:] = [entry for entry in sys.path if entry not in _folders] + _folders
    importlib.invalidate_caches()


def _file_of(module: str) -> Path | None:
    spec = PathFinder.find_spec(module)
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _forget_outdated_imports() -> None:
    """In a notebook, an edited module would otherwise go on running its old code under the new code's fingerprint."""
    if all(_is_current(name, file, source) for name, (file, source) in _imported.items()):
        return
    for name, (file, _) in _imported.items():  # all of them, since they hold references to one another
        sys.modules.pop(name, None)
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()
    _imported.clear()


def _is_current(name: str, file: Path, source: bytes) -> bool:
    is_hidden = "." not in name and _file_of(name) not in (file, None)  # by another folder's module of that name
    return not is_hidden and file.is_file() and file.read_bytes() == source
