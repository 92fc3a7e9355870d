"""Parse Python that may be anything."""

import ast
import threading
import warnings
from typing import Any

LONGEST_CODE = 100_000  # characters. Python's own parser is not built for more

_parsing = threading.RLock()  # in Python 3.11, two threads that parse at once can fail with a SystemError


def parse_module(source: str | bytes, name: str = "<unknown>") -> ast.Module:
    with _parsing:
        return ast.parse(source, name)


def parse_expression(source: str) -> ast.expr:
    with _parsing:
        return ast.parse(source, mode="eval").body


def parse_literal(source: str) -> Any:
    with _parsing:
        return ast.literal_eval(source)


def parse_python(code: str) -> ast.Module | None:
    """None if it is not valid."""
    if len(code) > LONGEST_CODE:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_module(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def name_node(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def call_to(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(name_node(name), list(arguments), [])
