"""Parse Python that may be anything."""

import ast
import warnings

LONGEST_CODE = 100_000  # characters. Python's own parser is not built for more


def parse_python(code: str) -> ast.Module | None:
    """None if it is not valid."""
    if len(code) > LONGEST_CODE:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def name_node(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def call_to(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(name_node(name), list(arguments), [])
