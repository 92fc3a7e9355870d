"""Find the tools in a user's Python file."""

import ast
import inspect
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.tools.frameworks import code_behind, is_tool_object
from planfirst.tools.functions import declared, name_of, python_tool
from planfirst.tools.signatures import innermost
from planfirst.toolspec import Tool
from planfirst.util.imports import is_own_file
from planfirst.util.user_code import UserCode, public_functions

_WAYS_TO_RUN = {"run", "invoke", "call", "fn", "func", "forward"}


def tools_in_file(path: Path, code: UserCode) -> list[Tool]:
    module = code.module(path)
    functions = public_functions(module)
    public = {name: value for name, value in vars(module).items() if name[0] != "_"}
    made_here = _assigned_names(code.statements(path))
    others = _other_tools(public, functions, made_here)
    found, helpers = functions | others, _helpers([*functions.values(), *others.values()])
    bound = [value.func for value in others.values() if isinstance(value, partial)]

    tools, left_out = [], []
    for name, value in found.items():
        try:
            if not _is_among(value, helpers):
                tools.append(python_tool(value, name))
        except InputError:
            if name in others:
                left_out.append(name)
            elif value not in bound:  # a partial may be there to supply what a model cannot
                raise
    known = [*found.values(), *helpers]
    left_out += [name for name, value in public.items() if _is_missed(value, known, name in made_here)]
    if left_out:
        warnings.warn(
            f"In {path}, these look like tools and are not offered: {', '.join(left_out)}. To offer one, list it in "
            "TOOLS, or call it from a function whose arguments JSON can hold. To hide one, start its name with _.",
            stacklevel=1,
        )
    if not tools:
        raise InputError(f"{path} defines no public function. Each one that it defines becomes a tool.")
    return tools


def _other_tools(public: dict[str, Any], functions: dict[str, Any], made_here: set[str]) -> dict[str, Any]:
    """Frameworks' tools, and the partials and methods of the user's own code."""
    candidates = []
    for name, value in public.items():
        # An object that can be called may be only a client, and an import only something that a function uses.
        is_plainly_a_tool = is_tool_object(value) or isinstance(value, partial) or inspect.isroutine(value)
        if (
            _is_declared(value)
            or (is_plainly_a_tool and name in made_here)
            or (is_tool_object(value) and not functions)
        ):
            candidates.append((name, value))
    for name, value in public.items():
        for place, member in enumerate(_members(name, value)):
            candidates.append((_name_in(public, member) or f"{name}[{place}]", member))
    found: dict[str, Any] = {}
    for name, value in candidates:
        is_new = not _is_among(value, [*functions.values(), *found.values()])
        if is_new and not name.startswith("_") and (is_tool_object(value) or _is_own_callable(value)):
            found.setdefault(name, value)
    return found


def _name_in(public: dict[str, Any], member: Any) -> str | None:
    assigned = next((name for name, value in public.items() if value is member), None)
    return assigned or (name_of(member) if _is_own_callable(member) else None)


def _helpers(tools: list[Any]) -> list[Any]:
    """The functions that serve a tool, and so are not tools themselves."""
    resets_and_states = [helper for tool in tools for helper in (declared(tool).reset, declared(tool).state)]
    return resets_and_states + [code_behind(tool) for tool in tools if is_tool_object(tool)]


def _members(name: str, value: Any) -> list[Any]:
    """Those of a list such as TOOLS, or of an agent or a toolset that holds one."""
    if not isinstance(value, list | tuple | dict):
        value = None if inspect.ismodule(value) else inspect.getattr_static(value, "tools", None)
    elif "tool" not in name.lower():
        return []
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []


def _is_own_callable(value: Any) -> bool:
    """Not a library's, or `get = partial(requests.get, timeout=5)` would let a model fetch any address."""
    if not callable(value) or inspect.isclass(value):
        return False
    function = innermost(value)
    return inspect.isroutine(function) and is_own_file(_file_of(function), getattr(function, "__module__", None) or "")


def _file_of(function: Any) -> str | None:
    return str(function.__code__.co_filename) if hasattr(function, "__code__") else None


def _is_missed(value: Any, known: list[Any], is_made_here: bool) -> bool:
    if _is_among(value, known) or inspect.ismodule(value):
        return False
    if is_tool_object(value) or not is_made_here:
        return is_tool_object(value)
    if inspect.isclass(value):  # a tool's class with no instance, or one with declared methods
        used = [getattr(each, "__func__", type(each)) for each in known]
        parts = [value] if hasattr(value, "tool_call_schema") else filter(_is_declared, vars(value).values())
        return any(not _is_among(part, used) for part in parts)
    attributes = set(dir(value))
    is_another_frameworks = {"name", "description"} <= attributes and bool(attributes & _WAYS_TO_RUN)
    is_toolkit = "get_tools" in attributes and not _members("", value)
    if "instructions" in attributes:  # an agent
        return False
    is_callable = isinstance(value, partial) or inspect.isroutine(value) or _is_own_callable(value)
    return is_callable or is_another_frameworks or is_toolkit


def _is_declared(value: Any) -> bool:
    return inspect.getattr_static(value, "_planfirst", None) is not None


def _is_among(value: Any, values: list[Any]) -> bool:
    """By identity, since a table's == gives a table. Only a bound method is made anew each time that it is named."""
    return any(
        value is other or (inspect.isroutine(value) and inspect.isroutine(other) and value == other) for other in values
    )


def _assigned_names(statements: list[ast.stmt]) -> set[str]:
    """The names that the file gives a value to, other than by importing it."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)}
    return defined | {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
