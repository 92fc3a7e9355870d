"""Read an argument by its schema, where a model has written what it meant in another form."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from planfirst.schemas import Schema, alternatives, json_types, resolved

_DEEPEST = 8
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}


def as_meant(value: Any, schema: Schema, root: Schema, depth: int = 0) -> Any:
    """A value that fits its schema comes back as it is, and so does one whose meaning is not plain."""
    if depth > _DEEPEST or value is None:
        return value
    wanted = json_types(schema, root)
    if not _has_type(value, wanted):
        value = _converted(value, wanted)
    schema = resolved(schema, root)
    fitting = [part for part in alternatives(schema) if _has_type(value, json_types(part, root))]
    if len(fitting) == 1:
        return as_meant(value, fitting[0], root, depth + 1)
    if isinstance(value, str):
        return _choice(value, schema.get("enum") or ())
    if isinstance(value, list) and isinstance(schema.get("items"), Mapping):
        return [as_meant(item, schema["items"], root, depth + 1) for item in value]
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        given = {name: part for name, part in value.items() if not _is_left_out(name, part, schema, root)}
        return {name: as_meant(part, fields.get(name, {}), root, depth + 1) for name, part in given.items()}
    return value


def _is_left_out(name: str, value: Any, schema: Schema, root: Schema) -> bool:
    """A null for an optional field that takes none."""
    field = schema.get("properties", {}).get(name)
    if value is not None or field is None or name in schema.get("required", ()):
        return False
    return json_types(field, root).isdisjoint({"null", "any"})


def _has_type(value: Any, wanted: set[str]) -> bool:
    kind = _JSON_TYPES.get(type(value))
    return kind is None or "any" in wanted or kind in wanted or (kind == "integer" and "number" in wanted)


def _converted(value: Any, wanted: set[str]) -> Any:
    if isinstance(value, float) and value.is_integer() and "integer" in wanted:
        return int(value)
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            read = json.loads(value.lower() if len(value) <= len("false") else value, parse_constant=str)
            if read is not None and not isinstance(read, str) and _has_type(read := _whole(read, wanted), wanted):
                return read
    if "string" in wanted:
        return json.dumps(value, ensure_ascii=False)
    is_a_broken_list = isinstance(value, str) and (value.lstrip().startswith("[") or "," in value)
    return [value] if "array" in wanted and not is_a_broken_list else value


def _whole(value: Any, wanted: set[str]) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and "number" not in wanted else value


def _choice(text: str, choices: Any) -> str:
    alike = [each for each in choices if isinstance(each, str) and each.casefold() == text.strip().casefold()]
    return alike[0] if len(alike) == 1 else text
