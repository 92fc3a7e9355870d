"""Refuse code, before any of it runs, if it would stand in for a tool, or might write what CPython would not."""

import ast
from collections.abc import Sequence

from planfirst.executors.python.names import Names
from planfirst.toolspec import Tool, tool_in_python
from planfirst.util.syntax import names_in

_HIDE_CODE = {"eval", "exec", "locals"}
_START_TASKS = {"gather", "create_task"}
# The interpreter cannot wait for a tool from inside a function that it gives to one of these.
_CALL_BACK = {"sort", "takewhile", "dropwhile", "filterfalse", "starmap", "accumulate", "groupby", "defaultdict"}
_MAY_WAIT = {"__init__", "__enter__", "__exit__"}  # of the special methods


class Refused(Exception):
    """The message tells the model what to write instead."""


def refuse_stand_ins(tree: ast.Module, tools: Sequence[Tool]) -> None:
    """A model that doubts that a tool exists writes a function of that name, which only says that it has worked."""
    for node in ast.walk(tree):
        name = _function_defined_by(node, tree, tools)
        tool = tool_in_python(name, tools)
        is_a_wrapper = tool and name != tool.python_name and tool.python_name in names_in(node)
        if tool and not is_a_wrapper:
            raise Refused(f"{name} is a tool, and is there already. Call it, and do not define it.")


def _function_defined_by(node: ast.AST, tree: ast.Module, tools: Sequence[Tool]) -> str:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.Assign([ast.Name(name)], ast.Lambda()):
            return name
        case ast.Assign([ast.Name(name)]) if tool_in_python(name, tools) and node in tree.body:
            return name if _is_called_below(name, node, tree) else ""
    return ""


def refuse_unsure_writes(tree: ast.Module, names: Names) -> None:
    if names.writes and (hiding := [name for name in names_in(tree) & _HIDE_CODE if names.is_builtin(name)]):
        raise Refused(f"{min(hiding)} cannot be used beside tools that write. Write the code out.")
    if not names.may_write:
        return
    own_classes = {"object", *(node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef))}
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments, options):
                functions = [*arguments, *(option.value for option in options)]
                if name in _START_TASKS:
                    raise Refused(f"code that writes cannot use {name}. Make the calls one after another.")
                if name in _CALL_BACK and names.calls_a_tool(*filter(_may_be_a_function, functions)):
                    raise Refused(f"a tool cannot be called from inside {name}. Use a for loop.")
            case ast.FunctionDef(name) if name.startswith("__") and name not in _MAY_WAIT and names.calls_a_tool(node):
                raise Refused(f"a tool cannot be called from inside {name}. Use a plain function.")
            case ast.ClassDef(name, bases) if any(names_in(base) - own_classes for base in bases):
                raise Refused(f"the class {name} cannot inherit from a built-in one. Use that one itself.")


def _is_called_below(name: str, assignment: ast.stmt, tree: ast.Module) -> bool:
    """`order = order("O1")` only keeps a result."""
    below = (node for statement in tree.body[tree.body.index(assignment) + 1 :] for node in ast.walk(statement))
    return any(isinstance(node, ast.Call) and getattr(node.func, "id", None) == name for node in below)


def _may_be_a_function(node: ast.expr) -> bool:
    return isinstance(node, ast.Name | ast.Lambda)
