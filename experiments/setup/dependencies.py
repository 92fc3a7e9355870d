"""What a user's tool, agent, scorer or environment depends on, beyond its own code."""

import ast
import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum, StrEnum, auto
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any

from planfirst.experiments.setup.code_hash import module_hash, source_hash, source_of, statements_of, text_of
from planfirst.tools.signatures import innermost
from planfirst.util.imports import is_own_file, names_imported_by, own_imports, own_modules
from planfirst.util.text import digest
from planfirst.util.user_code import UserCode


class Dependency(StrEnum):
    MODULE = auto()  # one of the user's own
    FUNCTION = auto()  # a helper beside a function that was given in Python
    ARGUMENTS = auto()  # of a functools.partial
    VALUE = auto()  # data that a function reads from outside itself, which may also change as it runs


_CONSTANTS = (type(None), str, bytes, Number, PurePath, Enum, date, timedelta)
_DEEPEST_DATA = 4


def dependencies(spec: Any, code: UserCode) -> dict[str, str]:
    """A hash of each, under a key such as `module:backend`."""
    if not callable(spec):
        return _module_hashes(own_imports(statements_of(spec, code) or []))
    home = getattr(innermost(spec), "__module__", None) or ""
    return _module_hashes(_imports_of(home)) | _helper_hashes(spec, home)


def _module_hashes(files: Mapping[str, Path]) -> dict[str, str]:
    return {f"{Dependency.MODULE}:{name}": module_hash(file) for name, file in files.items()}


def _imports_of(home: str) -> dict[str, Path]:
    """The own modules that a module imports. It is left out itself, since it may be the script that starts the run."""
    module = sys.modules.get(home)
    if home == "__main__" and not hasattr(module, "__file__"):  # a notebook
        files = own_modules(list(sys.modules))
    else:
        files = own_modules(names_imported_by(text_of(module), getattr(module, "__package__", None) or ""))
    return {name: file for name, file in files.items() if name != home}


def _helper_hashes(spec: Any, home: str) -> dict[str, str]:
    """Follow a function that was given in Python to the definitions and values that it names."""
    hashes: dict[str, str] = {}
    seen: dict[int, object] = {}

    def follow(value: Any) -> None:
        if id(value) in seen:
            return
        seen[id(value)] = value
        if isinstance(value, partial):
            hashes.update(_argument_hashes(value))
            for part in (value.func, *value.args, *value.keywords.values()):
                follow(part)
        elif inspect.ismethod(value):
            follow(value.__self__)
            follow(value.__func__)
        elif inspect.ismodule(value):
            hashes.update(_module_hashes(own_modules([value.__name__])))
        elif not (inspect.isclass(value) or inspect.isroutine(value)):
            follow(type(value))
        elif (module := getattr(value, "__module__", None) or "") not in (home, "__main__"):
            hashes.update(_module_hashes(own_modules([module])))
        else:
            hashes.update(_module_hashes(own_imports(source_of(value).body)))
            if value is not spec:
                hashes[f"{Dependency.FUNCTION}:{_name_of(value)}"] = source_hash(value)
            if inspect.isclass(value):
                # Of methods with one name, the last is kept. Stored runs hold the subclass's.
                for part in (*value.__bases__, *vars(value).values()):
                    follow(part)
            for name, used in _outer_variables(inspect.unwrap(value)).items():
                if isinstance(used, str | int | float):
                    hashes[f"{Dependency.VALUE}:{name}"] = digest(used)
                follow(used)

    follow(spec)
    return hashes


def _outer_variables(function: Any) -> dict[str, Any]:
    """The globals and closure variables that its source names, apart from those that it assigns."""
    if not isinstance(function, FunctionType):
        return {}
    if not is_own_file(function.__code__.co_filename, function.__module__ or ""):
        return {}
    variables = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            variables[name] = cell.cell_contents
    nodes = list(ast.walk(source_of(function)))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    names = names or set(function.__code__.co_names)  # a lambda's line may not parse alone
    names -= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    names -= set(function.__code__.co_varnames)
    return {name: variables[name] for name in sorted(names) if name in variables}


def _argument_hashes(bound: "partial[Any]") -> dict[str, str]:
    name = _name_of(bound.func)
    arguments = {str(place): value for place, value in enumerate(bound.args)} | bound.keywords
    hashes, constants = {}, dict.fromkeys(arguments)
    for key, value in arguments.items():
        if _is_constant(value):
            constants[key] = _as_json(value)
        else:
            hashes[f"{Dependency.VALUE}:the argument {key} of {name}"] = digest(_as_json(value))
    return hashes | {f"{Dependency.ARGUMENTS}:{name}": digest(constants)}


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return isinstance(value, _CONSTANTS) or inspect.isroutine(value) or inspect.isclass(value)


def _as_json(value: Any, depth: int = 0) -> Any:
    """A value as JSON that is the same in every process. Iterators and files are named, never read."""
    if isinstance(value, _CONSTANTS):
        return repr(value)
    if depth == _DEEPEST_DATA or inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
        return _name_of(value)
    if isinstance(value, list | tuple):
        return [_as_json(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(_as_json(item, depth + 1)) for item in value)
    if isinstance(value, dict):
        return _as_json(list(value.items()), depth)
    return [_name_of(value), _as_json(getattr(value, "__dict__", {}), depth + 1)]


def _name_of(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__))
