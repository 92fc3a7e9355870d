"""What the tools of an MCP server and those of a REST API have in common."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from planfirst.arguments import literal
from planfirst.context import field_of_context
from planfirst.errors import BadToolInput, InputError, Reason, RunStopped
from planfirst.secrecy import keep_secret
from planfirst.toolspec import Arguments, Result, Tool
from planfirst.util.values import LARGEST_VALUE

# A server may be more lenient than its schema in other things, such as a pattern.
_ALWAYS_REFUSED = ("type", "enum", "required")
_CONTEXT_HEADER = re.compile(r"([\w-]+)=(.+)", re.ASCII)


@dataclass(frozen=True)
class Headers:
    """Their values come from the environment or from a request's context, so that no setting holds them."""

    fixed: Mapping[str, str] = field(default_factory=dict)
    from_context: Mapping[str, str] = field(default_factory=dict)  # a header -> a field of the context

    @classmethod
    def read(
        cls, header: Sequence[str], header_env: Sequence[str], token_env: str | None, context_header: Sequence[str]
    ) -> "Headers":
        if len(header) != len(header_env):
            raise InputError(
                "Each header needs the variable that holds its value. Write header=NAME:header_env=VARIABLE."
            )
        fixed = {name: _read_secret(variable) for name, variable in zip(header, header_env, strict=True)}
        if token_env:
            fixed["Authorization"] = f"Bearer {_read_secret(token_env)}"
        pairs = [_CONTEXT_HEADER.fullmatch(pair) for pair in context_header]
        if not all(pairs):
            raise InputError("Name a header and a field of the context, as in context_header=X-User-Id=user_id.")
        return cls(fixed, {pair[1]: pair[2] for pair in pairs if pair})

    @property
    def names(self) -> list[str]:
        return [*self.fixed, *self.from_context]

    def for_call(self, tool: str) -> dict[str, str]:
        """No call is made without them, since the server might then take it for anyone's."""
        own = {name: str(field_of_context(tool, key)).strip() for name, key in self.from_context.items()}
        for name, value in own.items():
            if not (value and value.isascii() and value.isprintable()):
                problem = f"`{self.from_context[name]}` in the context is empty, or has characters that no header may"
                raise RunStopped(Reason.USER_CODE, f"{tool} was not called: {problem} have.")
        replaced = {name.casefold() for name in own}
        return {name: value for name, value in self.fixed.items() if name.casefold() not in replaced} | own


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
    keep_secret(value, is_a_key=True)
    keep_secret(value.rpartition(" ")[2])  # as after "Basic"
    return value
