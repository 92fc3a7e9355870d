"""Rewrite a model's plain Python for the interpreter. It may write `record.field`, and `Tool[input]` in any case."""

import ast
import builtins
import warnings
from collections.abc import Sequence
from copy import copy, deepcopy

from planfirst.executors.python.foresight import branches_on
from planfirst.executors.python.gaps import FillGaps
from planfirst.executors.python.iteration import Iteration, MapsAsGenerators
from planfirst.executors.python.names import Names
from planfirst.executors.python.refusals import Refused, refuse_stand_ins, refuse_unsure_writes
from planfirst.planners.scripts import names_a_write
from planfirst.toolspec import Tool, tool_in_python
from planfirst.util.syntax import LONGEST_CODE, call_to, name_node, names_in, parse_module


class Rewriter:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.names = Names(tools)
        self.is_foreseeable = True  # no script so far has chosen its way by a write's result
        self._tools = tools
        self._fill_gaps = FillGaps()

    def rewrite(self, code: str) -> str:
        """Raises `Refused`."""
        if len(code) > LONGEST_CODE:
            raise Refused(f"it may have at most {LONGEST_CODE:,} characters.")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = parse_module(code, "the script")
            return self._rewrite(tree)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if self.may_write(code):
                raise Refused(f"{type(error).__name__}: {error}") from None
            return code  # the interpreter may know a newer Python than ours, or else says what is wrong

    def may_write(self, code: str) -> bool:
        """It may do so through a function that an earlier script defined."""
        return self.names.may_write or names_a_write(code, self._tools)

    def _rewrite(self, tree: ast.Module) -> str:
        refuse_stand_ins(tree, self._tools)
        _ToolCalls(self._tools, self.names, tree).visit(tree)
        self._fill_gaps.visit(tree)
        names = self.names
        earlier_functions = names.calling - names.tools
        names.learn(deepcopy(tree))
        refuse_unsure_writes(tree, names)
        self.is_foreseeable &= not branches_on(tree, names.writes | earlier_functions)
        MapsAsGenerators(names).visit(tree)
        Iteration(names, tree).visit(tree)
        if names.may_write:
            _expose_gaps(tree, names)
        _Fields().visit(tree)
        _declare_shadowed_builtins(tree)
        return ast.unparse(ast.fix_missing_locations(tree))


class _ToolCalls(ast.NodeTransformer):
    """Makes a plain call of `Tool[input]`, of `await tool(input)`, and of a name in the wrong case."""

    def __init__(self, tools: Sequence[Tool], names: Names, script: ast.Module) -> None:
        self._tools = tools
        self._tool_names = names.tools
        stored = (node for node in ast.walk(script) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        self._variables = {node.id for node in stored} | {
            node.arg for node in ast.walk(script) if isinstance(node, ast.arg)
        }
        defined = {node.name for node in ast.walk(script) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        self._defined = defined | names.calling

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node.func:
            case ast.Attribute(ast.Name("sys"), "exit"):
                node.func = name_node("_pf_exit")
            case ast.Name("exit" | "quit" as name) if name not in self._defined:
                node.func = name_node("_pf_exit")
        if isinstance(node.func, ast.Name) and node.func.id not in self._defined:
            tool = tool_in_python(node.func.id, self._tools)
            node.func.id = tool.python_name if tool else node.func.id
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Subscript(ast.Name(name), argument, ast.Load()) if name in self._tool_names - self._variables:
                return call_to(name, argument)
        return node

    def visit_Await(self, node: ast.Await) -> ast.AST:
        self.generic_visit(node)
        match node.value:
            case ast.Call(ast.Name(name)) if name in self._tool_names:
                return node.value
        return node


class _Fields(ast.NodeTransformer):
    """Reads a record's field by either notation, with an error that lists the fields that it has."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return call_to("_pf_field", node.value, ast.Constant(node.attr)) if isinstance(node.ctx, ast.Load) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Subscript(value, ast.Constant(str()) as key, ast.Load()):
                return call_to("_pf_item", value, key)
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node  # a pattern cannot hold a call

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node.func:
            case ast.Attribute(record, method):  # `record.items()` is a method, even beside such a field
                node.func = record
                self.generic_visit(node)
                node.func = ast.Attribute(node.func, method, ast.Load())
                return node
        return self.generic_visit(node)


def _declare_shadowed_builtins(script: ast.Module) -> None:
    """In `[f(id) for id in ids]` the interpreter would pass the built-in `id`, unless a global has that name."""
    stored = {node.id for node in ast.walk(script) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for name in sorted(stored.intersection(dir(builtins))):
        script.body[:0] = parse_module(f"try: {name} = {name}\nexcept NameError: pass").body


def _expose_gaps(script: ast.Module, names: Names) -> None:
    """What the interpreter lacks must not stop the code between two writes, or send it down another branch."""
    used = sorted(name for name in names_in(script) if hasattr(builtins, name) and names.is_builtin(name))
    trials: list[ast.stmt] = [ast.Assign([ast.Name("_pf_tried", ast.Store())], name_node(name)) for name in used]
    tries = []
    for node in ast.walk(script):
        if isinstance(node, ast.Try) and node.handlers:
            tries.append(node)
        elif isinstance(node, ast.Import | ast.ImportFrom) and node.names[0].name != "*":
            trial = copy(node)
            trial.names = [ast.alias(alias.name, "_pf_tried") for alias in node.names]
            trials.append(trial)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and names.is_module(node.value.id):
            trials.append(ast.ImportFrom(node.value.id, [ast.alias(node.attr, "_pf_tried")], 0))
    for node in tries:
        sort_out = ast.Raise(call_to("_pf_gap_or_error", name_node("_pf_error")))
        node.body = [ast.Try(node.body, [ast.ExceptHandler(name_node("Exception"), "_pf_error", [sort_out])], [], [])]
        node.handlers.insert(0, ast.ExceptHandler(name_node("NotImplementedError"), None, [ast.Raise()]))
    script.body[:0] = trials
