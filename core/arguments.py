"""Read a tool call as a model writes it: `Tool[input]`."""

import json
import re
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from planfirst.errors import BadToolInput
from planfirst.near_misses import as_meant
from planfirst.toolspec import Arguments, Tool, words_of
from planfirst.util.syntax import parse_literal
from planfirst.util.text import unquote

TOOL_NAME = r"[^\W\d][\w.-]{0,127}"
OPENING = r"[\[［【(（]"

_CLOSING = {"[": "]", "［": "］", "【": "】", "(": ")", "（": "）"}
_FENCED = {a: re.compile(rf"\s{{0,8}}(```.*?```)\s{{0,8}}{re.escape(z)}", re.S) for a, z in _CLOSING.items()}
# Models leave the quotes of `#E1['id']` unescaped, even inside a string.
_STRING = r'"(?:\["\w++"\]|[^"\\\n]|\\.)*+"' + r"|(?<!\w)'(?:\['\w++'\]|[^'\\\n]|\\.)*+'"
_LONGEST_LITERAL = 100_000  # Python's own parser is not built for more

_PROSE_NAMES = {"reason", "note", "notes", "comment", "memo", "message", "body", "subject", "description", "summary"}


def bracketed(text: str, start: int, end: int = sys.maxsize) -> tuple[str, int] | None:
    """Find the text inside the bracket that opens at `start`, and where it ends. None if it never closes."""
    opening = text[start]
    if fenced := _FENCED[opening].match(text, start + 1, end):
        return fenced[1], fenced.end()  # code may hold any brackets
    brackets = f"[{re.escape(opening + _CLOSING[opening])}]"
    # Brackets inside the strings of a quoted or JSON input do not count.
    is_quoted = text[start + 1 : start + 9].lstrip().startswith(('"', "'", "{"))
    patterns = [f"{_STRING}|{brackets}", brackets] if is_quoted else [brackets]
    for tokens in patterns:
        depth = 0
        for token in re.compile(tokens).finditer(text, start, end):
            depth += {opening: 1, _CLOSING[opening]: -1}.get(token[0], 0)
            if depth == 0:
                return text[start + 1 : token.start()].strip(), token.end()
    return None


def literal(text: str, longest: int = _LONGEST_LITERAL) -> Any:
    """Read text as JSON or as a Python literal. Anything else stays text."""
    if len(text) > longest:
        return text
    for read in (json.loads, parse_literal):
        try:
            with warnings.catch_warnings(action="ignore"):
                return json.loads(json.dumps(read(text.strip())))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def read_arguments(tool: Tool, given: str | Mapping[str, Any]) -> Arguments:
    """A tool with one parameter takes plain text; one with several takes a JSON object."""
    names = tool.parameters
    required = tool.schema.get("required", ())
    if isinstance(given, Mapping):
        arguments = dict(given)
    else:
        value = literal(given) if given.lstrip().startswith("{") else given
        if isinstance(value, dict) and _names_the_arguments(value, tool):
            arguments = value
        elif not names or not (given.strip() or required):
            arguments = {}
        elif len(names) == 1 or len(required) == 1:
            name = next(iter(required or names))
            arguments = {name: given if _takes_text(names.get(name, {})) else _value(given, names[name])}
        else:
            raise BadToolInput(f"{tool.name} takes a JSON object. Write {tool.usage}")
    problems = [f"has no argument {name!r}" for name in arguments if not (name in names or tool.takes_other_arguments)]
    problems += [f"needs {name!r}" for name in required if name not in arguments]
    if problems:
        raise BadToolInput(f"{tool.name} {' and '.join(problems)}. Write {tool.usage}")
    meant: Arguments = as_meant(arguments, {**tool.schema, "type": "object"}, tool.schema)
    return meant


def from_python(tool: Tool, positional: Sequence[Any], named: Mapping[str, Any]) -> Arguments:
    """The arguments of a call in Python. One that has no parameter gets a name that `read_arguments` will refuse."""
    given = positional[0] if len(positional) == 1 and not named else None
    if given and isinstance(given, dict) and given.keys() <= tool.parameters.keys():
        return given
    named = {tool.python_parameters.get(name, name): value for name, value in named.items()}
    names = [name for name in tool.parameters if name not in named]
    names += [f"number {place}" for place in range(len(names) + 1, len(positional) + 1)]
    return {**dict(zip(names, positional, strict=False)), **named}


def takes_plain_text(tool: Tool) -> bool:
    return len(tool.parameters) == 1 and all(map(_takes_text, tool.parameters.values()))


def _names_the_arguments(value: Mapping[str, Any], tool: Tool) -> bool:
    """Otherwise the object is itself the value of the tool's one parameter."""
    names = tool.parameters.keys()
    return (
        len(names) != 1
        or value.keys() == names
        or (tool.takes_other_arguments and {*tool.schema.get("required", ())} <= value.keys())
    )


def _takes_text(schema: Mapping[str, Any]) -> bool:
    choices = schema.get("anyOf", [schema])
    return any("string" in choice.get("type", "string") and "$ref" not in choice for choice in choices)


def _value(text: str, schema: Mapping[str, Any]) -> Any:
    value = literal(text)
    if schema.get("type") == "array" and not isinstance(value, list):
        return [literal(unquote(item)) for item in text.split(",")]
    return value


def without_prose(arguments: Arguments) -> Arguments:
    """A model words a reason or a note anew each time, and it is the same write for all that."""
    return {
        name: value
        for name, value in arguments.items()
        if not (isinstance(value, str) and (names_prose(name) or len(value.split()) > 5))
    }


def names_prose(parameter: str) -> bool:
    return not _PROSE_NAMES.isdisjoint(words_of(parameter)[-1:])
