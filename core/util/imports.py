"""Find the user's own modules that some code imports, without running any of it."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from planfirst.util.syntax import parse_module

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def is_own_file(file: str | None, module: str) -> bool:
    """Whether a module is the user's own, as opposed to Python's, ours or an installed package's."""
    if not file or module.partition(".")[0] == "planfirst":
        return False
    path = Path(file)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not (is_installed or path.is_relative_to(_STANDARD_LIBRARY))


def own_imports(statements: Iterable[ast.stmt], package: str = "") -> dict[str, Path]:
    """The files of the own modules that these statements import, directly or through one another, by name."""
    return own_modules(_imported_names(statements, package))


def own_modules(names: Iterable[str], folders: list[str] | None = None) -> dict[str, Path]:
    """The files of those of these modules that are the user's own, and of all the own modules that they import.

    They are looked for in `folders`, or else where this process would import them from.
    """
    found: dict[str, Path] = {}
    waiting = list(names)
    while waiting:
        for name, file in _own_files_along(waiting.pop(), folders):
            if name in found:
                continue
            found[name] = file
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            with suppress(OSError):
                waiting += names_imported_by(file.read_bytes(), package)
    return found


@lru_cache(maxsize=512)  # each tool of a run leads to the same files
def names_imported_by(source: str | bytes, package: str) -> tuple[str, ...]:
    try:
        return tuple(_imported_names(parse_module(source).body, package))
    except (SyntaxError, ValueError):  # importing it will say what is wrong
        return ()


def _imported_names(statements: Iterable[ast.stmt], package: str) -> Iterator[str]:
    """Imports inside functions count too. In `from a import b`, b may be a module."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _own_files_along(dotted_name: str, folders: list[str] | None) -> Iterator[tuple[str, Path]]:
    """Importing a.b.c runs a, a.b and a.b.c."""
    name, *parts = dotted_name.split(".")
    spec = PathFinder.find_spec(name, folders) if folders else _top_level_spec(name)
    while spec:
        if spec.origin:  # a namespace package has no file
            if not (spec.origin.endswith(".py") and is_own_file(spec.origin, name)):
                return
            yield name, Path(spec.origin).resolve()
        if not (parts and spec.submodule_search_locations):
            return
        part = parts.pop(0)
        name, spec = f"{name}.{part}", PathFinder.find_spec(part, list(spec.submodule_search_locations))


def _top_level_spec(name: str) -> ModuleSpec | None:
    if name in sys.stdlib_module_names:
        return None
    try:
        return find_spec(name)
    except (ImportError, ValueError):  # such as a module that was made by hand, with no spec
        return None
