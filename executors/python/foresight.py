"""Whether a script's later writes can be known before its first is made."""

import ast
from collections.abc import Iterator

from planfirst.util.syntax import names_in


def branches_on(script: ast.AST, functions: set[str]) -> bool:
    """Whether what it does may depend on what these functions give or raise. In doubt, it does."""
    tainted = set(functions)
    flows = list(_flows(script))
    while found := {name for sources, targets in flows if sources & tainted for name in targets} - tainted:
        tainted |= found
    return any(names_in(test) & tainted for node in ast.walk(script) for test in _tests_in(node))


def _flows(script: ast.AST) -> Iterator[tuple[set[str], set[str]]]:
    """The names that a value may come from, and those that it may reach."""
    for node in ast.walk(script):
        match node:
            case ast.Assign(targets, value):
                yield names_in(value), set().union(*map(names_in, targets))
            case (
                ast.AugAssign(target, _, value)
                | ast.NamedExpr(target, value)
                | ast.AnnAssign(target, _, ast.AST() as value)
            ):
                yield names_in(value), names_in(target)
            case ast.For(target, items) | ast.comprehension(target, items):
                yield names_in(items), names_in(target)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield names_in(node), {name}
            case ast.Call(ast.Attribute(receiver)):  # as in `results.append(...)`
                yield names_in(node), names_in(receiver)
    # An argument may reach any function's parameters.
    parameters = {node.arg for node in ast.walk(script) if isinstance(node, ast.arg)}
    for node in ast.walk(script):
        if isinstance(node, ast.Call):
            yield set().union(*map(names_in, [*node.args, *node.keywords])), parameters


def _tests_in(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Assert(test) | ast.Match(test):
            return [test]
        case ast.comprehension(ifs=tests) | ast.Try(tests) | ast.TryStar(tests):
            return list(tests)
        case ast.BoolOp() | ast.Compare() | ast.UnaryOp(ast.Not()):
            return [node]
        case ast.Call(ast.Name("any" | "all" | "bool" | "filter" | "isinstance" | "len" | "type")):
            return [node]
    return []
