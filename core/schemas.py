"""A JSON Schema in words, for agents that read about their tools in a prompt."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

Schema = Mapping[str, Any]

_DEEPEST = 4  # a schema may refer to itself
_LIMITS = (
    "default",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "examples",
)


def type_in_words(schema: Schema, root: Schema, depth: int = 0) -> str:
    """Such as `integer`, `"slow" or "fast"`, or `[{"id": string}, ...]`."""
    schema = _resolved(schema, root)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else ()):
        return " or ".join(f'"{choice}"' if isinstance(choice, str) else str(choice) for choice in choices)
    if depth > _DEEPEST:
        return "any"

    def inner(part: Schema) -> str:
        return type_in_words(part, root, depth + 1)

    if alternatives := _alternatives(schema):
        return " or ".join(dict.fromkeys(map(inner, alternatives)))
    if members := schema.get("prefixItems"):
        return f"[{', '.join(map(inner, members))}]"
    if isinstance(schema.get("items"), Mapping):
        return f"[{inner(schema['items'])}, ...]"
    if fields := schema.get("properties"):
        return "{" + ", ".join(f'"{name}": {inner(field)}' for name, field in fields.items()) + "}"
    if isinstance(values := schema.get("additionalProperties"), Mapping) and values:
        return f"{{any key: {inner(values)}}}"
    kind = schema.get("format") or schema.get("type", "any")
    return " or ".join(kind) if isinstance(kind, list) else str(kind)


def parameters_in_words(schema: Schema, *, with_types: bool) -> str:
    """What the schema says beyond a tool's usage line, which has no types if there is one parameter."""
    notes = []
    for path, field, is_required in _fields(schema, schema):
        is_nested = path not in schema.get("properties", {})
        facts = [
            f"{name} {json.dumps(field[name], ensure_ascii=False)}" for name in _LIMITS if field.get(name) is not None
        ]
        if not is_required and (is_nested or with_types):
            facts.insert(0, "optional")
        if with_types and not is_nested and (kind := type_in_words(field, schema)) not in ("string", "any"):
            facts.insert(0, kind)
        notes.append(_note(path, facts, field))
    return " ".join(filter(None, notes))


def result_in_words(schema: Schema | None) -> str:
    if not schema or (kind := type_in_words(schema, schema)) in ("string", "any", "null"):
        return ""
    notes = (_note(path, [], field) for path, field, _ in _fields(schema, schema))
    return " ".join(filter(None, [f"Returns {kind}.", *notes]))


def json_types(schema: Schema, root: Schema | None = None, depth: int = 0) -> set[str]:
    """The JSON types that a value may have. It holds "any" if the schema does not say."""
    root = root or schema
    schema = _resolved(schema, root)
    if (alternatives := _alternatives(schema)) and depth <= _DEEPEST:
        return {kind for part in alternatives for kind in json_types(part, root, depth + 1)}
    kind = schema.get("type", "object" if "properties" in schema else "any")
    return set(map(str, kind)) if isinstance(kind, list) else {str(kind)}


def sentence(text: str) -> str:
    text = " ".join(text.split())
    return f"{text}." if text[-1:].isalnum() else text


def _note(path: str, facts: list[str], field: Schema) -> str:
    subject = f"{path} ({', '.join(facts)})" if facts else path
    if description := field.get("description"):
        return f"{subject}: {sentence(str(description))}"
    return f"{subject}." if facts else ""


def _fields(
    schema: Schema, root: Schema, prefix: str = "", seen: tuple[str, ...] = ()
) -> Iterator[tuple[str, Schema, bool]]:
    """Each field at any depth: its dotted path, its schema, and whether it is required."""
    reference, schema = schema.get("$ref"), _resolved(schema, root)
    if kind := (schema.get("title") if "properties" in schema else None) or reference:
        if kind in seen or len(seen) > _DEEPEST + 1:
            return
        seen = (*seen, kind)
    for part in (*_alternatives(schema), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(part, Mapping):
            yield from _fields(part, root, prefix, seen)
    for name, field in schema.get("properties", {}).items():
        # An optional field keeps its limits beside its type.
        own = next((part for part in _alternatives(field) if part.get("type") != "null"), {})
        limits = {limit: own[limit] for limit in _LIMITS if limit in own}
        yield f"{prefix}{name}", {**limits, **_resolved(field, root)}, name in schema.get("required", ())
        yield from _fields(field, root, f"{prefix}{name}.", seen)


def _alternatives(schema: Schema) -> list[Schema]:
    return list(schema.get("anyOf") or schema.get("oneOf") or ())


def _resolved(schema: Schema, root: Schema) -> Schema:
    if len(schema.get("allOf", ())) == 1:
        schema = {**schema["allOf"][0], **schema}
    if not isinstance(reference := schema.get("$ref"), str):
        return schema
    try:
        target = Registry().resolver_with_root(Resource.opaque(root)).lookup(reference).contents
    except (Unresolvable, TypeError, ValueError):  # it leads nowhere, or to another document, which is never fetched
        return schema
    return {**target, **schema} if isinstance(target, Mapping) else schema
