"""Refuse code, before any of it runs, if it would stand in for a tool, or might write what CPython would not."""

import ast
from collections.abc import Iterator, Sequence

from planfirst.executors.python.names import Function, Names
from planfirst.toolspec import Tool, tool_in_python
from planfirst.util.syntax import names_in

_HIDE_CODE = {"eval", "exec", "locals"}
_START_TASKS = {"gather", "create_task"}
# The interpreter cannot wait for a tool from inside a function that it gives to one of these.
_CALL_BACK = {"sort", "takewhile", "dropwhile", "filterfalse", "starmap", "accumulate", "groupby", "defaultdict"}
_LACKING = {  # of the built-in types' methods
    *("format_map", "maketrans", "translate", "from_bytes", "to_bytes", "utcnow", "utcfromtimestamp"),
    *("difference_update", "intersection_update", "symmetric_difference_update"),
}
_MAY_WAIT = {"__init__", "__enter__", "__exit__"}  # of the special methods


class Refused(Exception):
    """The message tells the model what to write instead."""


def refuse_stand_ins(tree: ast.Module, tools: Sequence[Tool]) -> None:
    """A model that doubts that a tool exists writes a function of that name, which only says that it has worked."""
    for name in (*_defined_in_place_of_tools(tree, tools), *_rebound_and_called(tree)):
        if tool_in_python(name, tools):
            raise Refused(f"{name} is a tool, and is there already. Call it, and do not define it.")


def _defined_in_place_of_tools(tree: ast.Module, tools: Sequence[Tool]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            tool = tool_in_python(node.name, tools)
            is_a_wrapper = tool and node.name != tool.python_name and tool.python_name in names_in(node)
            if not is_a_wrapper:
                yield node.name


def _rebound_and_called(scope: ast.AST) -> Iterator[str]:
    """The variables of a script or a function that are called after they are set. `order = order("O1")` is not."""
    set_by: dict[str, tuple[int, int]] = {}  # the end of the first statement or parameter that sets each
    waiting = [(part, part) for part in ast.iter_child_nodes(scope)]
    while waiting:
        node, statement = waiting.pop(0)
        if isinstance(node, Function):
            yield from _rebound_and_called(node)
        elif isinstance(node, ast.arg):
            set_by[node.arg] = (0, 0)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            end = statement if isinstance(statement, ast.Assign | ast.AnnAssign) else node
            set_by.setdefault(node.id, (end.end_lineno or 0, end.end_col_offset or 0))
        elif not isinstance(node, ast.comprehension):
            waiting += [
                (part, node if isinstance(node, ast.stmt) else statement) for part in ast.iter_child_nodes(node)
            ]
    for node in ast.walk(scope):
        match node:
            case ast.Call(ast.Name(name)) if name in set_by and (node.lineno, node.col_offset) >= set_by[name]:
                yield name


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
                if name in _LACKING and isinstance(node.func, ast.Attribute):
                    raise Refused(f"{name} is not available. Do without it.")
                if name in _CALL_BACK and names.calls_a_tool(*filter(_may_be_a_function, functions)):
                    raise Refused(f"a tool cannot be called from inside {name}. Use a for loop.")
            case ast.alias(name) if name in _START_TASKS:
                raise Refused(f"code that writes cannot use {name}. Make the calls one after another.")
            case ast.FunctionDef(name) if name.startswith("__") and name not in _MAY_WAIT and names.calls_a_tool(node):
                raise Refused(f"a tool cannot be called from inside {name}. Use a plain function.")
            case ast.ClassDef(name, bases) if any(names_in(base) - own_classes for base in bases):
                raise Refused(f"the class {name} cannot inherit from a built-in one. Use that one itself.")


def _may_be_a_function(node: ast.expr) -> bool:
    return isinstance(node, ast.Name | ast.Lambda)
