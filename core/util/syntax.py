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
