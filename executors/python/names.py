"""What the names in a session's scripts stand for, and so what a piece of their code may do."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from planfirst.toolspec import Tool
from planfirst.util.syntax import names_in

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_HARMLESS_BUILTINS = {*dir(builtins), "_pf_loads", "_pf_field"} - {"next", "setattr", "delattr", "eval", "exec"}
_MODULES = {"json", "math", "re", "itertools", "functools", "collections", "statistics", "time", "random", "string"}
_CHANGING_METHODS = {
    *("append", "appendleft", "add", "extend", "extendleft", "insert", "update", "setdefault", "subtract"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse", "rotate"),
    *("difference_update", "intersection_update", "symmetric_difference_update", "heappush", "heappop"),
}


class Effect(Enum):
    NONE = auto()
    READS = auto()  # it calls tools, and they may run early and side by side
    ACTS = auto()  # it must run exactly when Python would run it


class Names:
    """One serves a whole session, since a later script may call a function that an earlier one defined."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = {tool.python_name for tool in tools}
        self.writes = {tool.python_name for tool in tools if tool.may_write}
        self.calling = set(self.tools)  # the tools, and the functions that call one
        self.may_write = False  # a script has named a write
        self._ordered = {tool.python_name for tool in tools if tool.is_ordered}
        self._bindings: dict[str, list[ast.AST]] = defaultdict(list)
        self._harmless: set[str] = set()  # the functions that change nothing
        self._own_methods: set[str] = set()

    def learn(self, tree: ast.AST) -> None:
        self.may_write |= bool(names_in(tree) & self.writes)
        for name, node in _bindings_in(tree):
            self._bindings[name].append(node)
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                self._own_methods |= {name for name, _ in _bindings_in(node)}
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                self._own_methods.add(node.attr)
        uses = {name: set().union(*map(names_in, nodes)) for name, nodes in self._bindings.items()}
        for known in (self.calling, self._ordered):
            while found := {name for name, used in uses.items() if used & known} - known:
                known |= found
        self._find_harmless()

    def is_builtin(self, name: str) -> bool:
        return name not in self._bindings and name not in self.tools

    def is_module(self, name: str) -> bool:
        is_only_imported = all(isinstance(node, ast.alias) for node in self._bindings.get(name, ()))
        return name in _MODULES and is_only_imported and name not in self.tools

    def calls_a_tool(self, *code: ast.AST) -> bool:
        return any(names_in(part) & self.calling for part in code)

    def effect_of(self, *code: ast.AST) -> Effect:
        """Where there are writes, to change a variable is to act, since a write may depend on it."""
        if any(names_in(part) & self._ordered for part in code):
            return Effect.ACTS
        if self.may_write and not all(map(self._changes_nothing, code)):
            return Effect.ACTS
        return Effect.READS if self.calls_a_tool(*code) else Effect.NONE

    def is_harmless(self, function: ast.expr) -> bool:
        """Whether to call it is known to change nothing."""
        match function:
            case ast.Name(name):
                return name in self._harmless
            case ast.Attribute(attr=method):
                return method not in _CHANGING_METHODS and method not in self._own_methods
        return isinstance(function, ast.Lambda)

    def _find_harmless(self) -> None:
        functions = {
            name: nodes
            for name, nodes in self._bindings.items()
            if all(isinstance(node, Function | ast.alias) for node in nodes)
        }
        given = (_HARMLESS_BUILTINS | self.tools) - self._bindings.keys()
        self._harmless = (given | functions.keys()) - self._ordered - _CHANGING_METHODS
        while harmful := {
            name for name in self._harmless & functions.keys() if not all(map(self._changes_nothing, functions[name]))
        }:
            self._harmless -= harmful

    def _changes_nothing(self, code: ast.AST) -> bool:
        counters = {name for node in ast.walk(code) for name in _set_to_a_constant(node)}
        for node in ast.walk(code):
            match node:
                case ast.AugAssign(ast.Name(name)) if name not in counters:  # `+=` changes a list in place
                    return False
                case ast.Global() | ast.Nonlocal() | ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                    return False
                case ast.Call(function) | ast.keyword("key", function) if not self.is_harmless(function):
                    return False
        return True


def _set_to_a_constant(node: ast.AST) -> set[str]:
    is_constant = isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    return names_in(node) if is_constant else set()


def _bindings_in(tree: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """Each name that is bound, with its function, class or import, or else with a node that says nothing."""
    described = set()
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name, node
            case ast.Assign([ast.Name(name) as target], ast.Lambda() | ast.Name() as value):
                described.add(target)
                yield name, value
            case ast.alias(name, other_name):
                yield other_name or name, node
            case ast.Name(name, ast.Store()) | ast.arg(name) if node not in described:
                yield name, ast.Pass()
