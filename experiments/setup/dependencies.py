"""What a user's tool, agent, scorer or environment depends on, beyond its own code."""

import dis
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum, StrEnum, auto
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from planfirst.experiments.setup.code_hash import module_hash, source_hash, statements_of
from planfirst.util.imports import is_own_file, own_imports, own_modules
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
    if callable(spec):
        walk = _Walk(getattr(_innermost(spec), "__module__", None))
        walk.follow(spec)
        return walk.found
    return _module_hashes(own_imports(statements_of(spec, code) or []))


def _module_hashes(files: Mapping[str, Path]) -> dict[str, str]:
    return {f"{Dependency.MODULE}:{name}": module_hash(file) for name, file in files.items()}


class _Walk:
    """Follows the names that a function uses. Its own module is not hashed whole: that may be a script or notebook."""

    def __init__(self, home: str | None) -> None:
        self.found: dict[str, str] = {}
        self._home = home
        self._seen: dict[int, object] = {}

    def follow(self, value: Any) -> None:
        """Record what this value uses."""
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, partial):
            self._follow_partial(value)
        elif inspect.ismethod(value):
            self._add(type(value.__self__))
            self.follow(value.__func__)
        elif inspect.isclass(value):
            for part in (*value.__bases__, *vars(value).values()):
                self._add(part)
        elif isinstance(function := inspect.unwrap(value), FunctionType):
            self._follow_function(function)
        else:
            self._add(type(value))

    def _follow_partial(self, bound: "partial[Any]") -> None:
        name = _name_of(bound.func)
        arguments = {str(place): value for place, value in enumerate(bound.args)} | bound.keywords
        constants = {key: _described(value) if _is_constant(value) else None for key, value in arguments.items()}
        self.found[f"{Dependency.ARGUMENTS}:{name}"] = digest(constants)
        for key, value in arguments.items():
            if not _is_constant(value):
                self.found[f"{Dependency.VALUE}:the argument {key} of {name}"] = digest(_described(value))
        for value in (bound.func, *arguments.values()):
            self._add(value)

    def _follow_function(self, function: FunctionType) -> None:
        if not is_own_file(function.__code__.co_filename, function.__module__ or ""):
            return
        for name, value in _names_read_by(function):
            if isinstance(value, str | int | float):
                self.found[f"{Dependency.VALUE}:{name}"] = digest(value)
            else:
                self._add(value)
                self.found |= _module_hashes(own_modules(self._modules_holding(name, value)))
        self.found |= _module_hashes(own_modules(_imported_by(function)))

    def _modules_holding(self, name: str, value: Any) -> Iterator[str]:
        """Data does not say where it was imported from, so look for it under the same name."""
        if callable(value) or isinstance(value, ModuleType) or value is None:
            return
        for module_name, module in list(sys.modules.items()):
            is_other = isinstance(module, ModuleType) and module_name not in (self._home, "__main__")
            if is_other and vars(module).get(name) is value:
                yield module_name

    def _add(self, value: Any) -> None:
        """Record a value that is used, if it is the user's own code."""
        if isinstance(value, ModuleType):
            self.found |= _module_hashes(own_modules([value.__name__]))
        elif isinstance(value, partial):
            self.follow(value)
        elif inspect.isclass(value) or inspect.isroutine(value):
            module = getattr(value, "__module__", None) or ""
            if module in (self._home, "__main__"):
                self.found[f"{Dependency.FUNCTION}:{_name_of(value)}"] = source_hash(value)
                self.follow(value)
            else:
                self.found |= _module_hashes(own_modules([module]))
        else:
            self._add(type(value))


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return isinstance(value, _CONSTANTS) or inspect.isroutine(value) or inspect.isclass(value)


def _described(value: Any, depth: int = 0) -> Any:
    """A value as JSON that is the same in every process. Iterators and files are named, never read."""
    if isinstance(value, _CONSTANTS):
        return repr(value)
    if depth == _DEEPEST_DATA or inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
        return _name_of(value)
    if isinstance(value, list | tuple):
        return [_described(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(_described(item, depth + 1)) for item in value)
    if isinstance(value, dict):
        return _described(list(value.items()), depth)
    return [_name_of(value), _described(getattr(value, "__dict__", {}), depth + 1)]


def _imported_by(function: FunctionType) -> Iterator[str]:
    steps = (step for code in _code_in(function.__code__) for step in dis.get_instructions(code))
    return (step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval)


def _innermost(function: Any) -> Any:
    return _innermost(function.func) if isinstance(function, partial) else function


def _name_of(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__))


def _names_read_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Its globals and closure variables, apart from those that it assigns: they are its state."""
    used = [(step.opname, step.argval) for code in _code_in(function.__code__) for step in dis.get_instructions(code)]
    assigned = {name for operation, name in used if operation in ("STORE_GLOBAL", "STORE_DEREF")}
    values = {
        name: function.__globals__[name]
        for operation, name in used
        if operation == "LOAD_GLOBAL" and name in function.__globals__
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            values[name] = cell.cell_contents
    return ((name, value) for name, value in values.items() if name not in assigned)


def _code_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)
