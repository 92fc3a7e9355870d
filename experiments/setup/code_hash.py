"""Hashes of a user's code, which change when the code does, but not with its comments or layout."""

import ast
import hashlib
import inspect
import linecache
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from textwrap import dedent
from typing import Any, cast

from planfirst.agents.external.workers import Job
from planfirst.spec import split_spec
from planfirst.util.imports import own_modules
from planfirst.util.syntax import parse_module
from planfirst.util.text import digest
from planfirst.util.user_code import UserCode

_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".sh", ".php", ".go", ".java", ".jar")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def code_hash(spec: Any, code: UserCode) -> str:
    """Hash a function, `FILE.py` or `FILE.py:name`. Any other spec is hashed as text."""
    if callable(spec):
        return source_hash(spec)
    statements = statements_of(spec, code)
    return digest(spec) if statements is None else _hash_of(statements)


def source_hash(definition: Any) -> str:
    return digest(ast.unparse(source_of(definition)) or getattr(definition, "__name__", ""))


def text_of(definition: Any) -> str:
    """Empty if a function, class or module has no source, as when it was typed at a prompt."""
    try:
        if inspect.isclass(definition):
            return _text_of_class(cast("Any", definition), "".join(linecache.updatecache(inspect.getfile(definition))))
        return dedent(inspect.getsource(definition))
    except (OSError, TypeError, SyntaxError):
        return ""


@lru_cache(maxsize=128)
def _text_of_class(definition: Any, file_text: str) -> str:
    """To find a class, `inspect` parses its whole file, and each of its methods may be a tool."""
    return dedent(inspect.getsource(definition))


def source_of(definition: Any) -> ast.Module:
    try:
        return parse_module(text_of(definition))
    except SyntaxError:  # a lambda's line may not parse alone
        return ast.Module([], [])


def module_hash(file: Path) -> str:
    try:
        return _hash_of_source(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # it is imported only later, if at all
        return digest("unreadable")


@lru_cache(maxsize=512)  # each tool of a run leads to the same files
def _hash_of_source(source: bytes) -> str:
    return _hash_of(parse_module(source).body)


def job_hash(job: Job) -> str:
    """Hash an external agent without running it: the scripts that it names, and the own modules that they import."""
    named = [Path(word) for word in (job.module, *job.command) if os.path.isfile(word)]  # noqa: PTH113
    scripts = [file for file in named if file.suffix == ".py"]
    folders = [*(str(file.parent) for file in scripts), str(Path.cwd())]
    modules = own_modules([file.stem for file in scripts] or filter(None, [job.module]), folders)
    others = [hashlib.sha256(file.read_bytes()).hexdigest() for file in named if file.suffix in _SCRIPTS]
    return digest(sorted(map(module_hash, {*(file.resolve() for file in scripts), *modules.values()})), others)


def statements_of(spec: str, code: UserCode) -> list[ast.stmt] | None:
    """The code that `FILE.py` or `FILE.py:name` can use. None for any other spec."""
    reference = split_spec(spec)[0]
    file, _, name = (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    if not file.endswith(".py"):
        return None
    statements = code.statements(file)
    return _reachable(statements, name) if name else statements


def _hash_of(statements: Iterable[ast.stmt]) -> str:
    return digest([ast.unparse(statement) for statement in statements])


def _reachable(statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    """Drop the definitions that `name` cannot use, so that a second agent may join its file."""
    names = {name}
    while True:
        kept = [node for node in statements if not isinstance(node, _DEFINITIONS) or node.name in names]
        used = {node.id for statement in kept for node in ast.walk(statement) if isinstance(node, ast.Name)}
        if used <= names:
            return kept
        names |= used
