"""What the tools of an MCP server and those of a REST API have in common."""

import json
import os

from planfirst.arguments import literal
from planfirst.errors import BadToolInput, InputError
from planfirst.secrecy import keep_secret
from planfirst.toolspec import Arguments, Result, Tool
from planfirst.util.values import LARGEST_VALUE

# A server may be more lenient than its schema in other things, such as a pattern.
_ALWAYS_REFUSED = ("type", "enum", "required")


def read_headers(header: tuple[str, ...], header_env: tuple[str, ...], token_env: str | None) -> dict[str, str]:
    """Their values come from the environment, so that no run stores them."""
    if len(header) != len(header_env):
        raise InputError("Each header needs the variable that holds its value. Write header=NAME:header_env=VARIABLE.")
    headers = {name: _read_secret(variable) for name, variable in zip(header, header_env, strict=True)}
    if token_env:
        headers["Authorization"] = f"Bearer {_read_secret(token_env)}"
    return headers


def check_arguments(tool: Tool, arguments: Arguments) -> None:
    """A call that its server would refuse is the agent's failure, and not the tool's."""
    from jsonschema import Draft202012Validator
    from referencing import Registry

    try:  # with an empty registry, no reference to another document is fetched
        errors = list(Draft202012Validator(tool.schema, registry=Registry()).iter_errors(arguments))
    except Exception:  # the schema is itself at fault, so its server must judge
        return
    for error in errors:
        if error.validator in _ALWAYS_REFUSED:
            where = ".".join(map(str, error.absolute_path))
            raise BadToolInput(f"{where}: {error.message[:300]}. Write {tool.usage}".removeprefix(": "))


def as_result(texts: list[str]) -> Result:
    """Text that is plainly rows is data for a plan or a script: in JSON or Python's notation, whole or a row a line."""
    text = "\n".join(texts)
    if text.lstrip().startswith(("{", "[")) and isinstance(Result(text).data, str):
        if isinstance(data := literal(text, LARGEST_VALUE), dict | list):
            return Result(text, data_json=json.dumps(data, ensure_ascii=False))
        rows = [literal(row) for row in (texts if len(texts) > 1 else text.strip().splitlines())]
        if all(isinstance(row, dict) for row in rows):
            return Result(text, data_json=json.dumps(rows, ensure_ascii=False))
    return Result(text)


def _read_secret(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise InputError(f"A header's value is to come from {variable}, which is not set. Set it.")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds characters that no header may have. Copy it again.")
    keep_secret(value)
    keep_secret(value.rpartition(" ")[2])  # as after "Basic"
    return value
