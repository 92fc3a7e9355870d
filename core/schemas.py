"""A JSON Schema in words, for agents that read about their tools in a prompt."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

Schema = Mapping[str, Any]

_DEEPEST = 4  # a schema may refer to itself
_SHORTEST_SHARED = 40  # characters. A shorter record is not worth a name
_COMBINERS = ("allOf", "anyOf", "oneOf")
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


@dataclass
class _SharedRecords:
    names: Mapping[str, str]  # by the record in words
    written: set[str]


def type_in_words(schema: Schema, root: Schema, depth: int = 0, shared: _SharedRecords | None = None) -> str:
    """Such as `integer`, `"slow" or "fast"`, or `[{"id": string}, ...]`."""
    schema = resolved(schema, root)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else ()):
        return " or ".join(f'"{choice}"' if isinstance(choice, str) else str(choice) for choice in choices)
    if depth > _DEEPEST:
        return "any"

    def inner(part: Schema) -> str:
        return type_in_words(part, root, depth + 1, shared)

    if parts := alternatives(schema):
        return " or ".join(dict.fromkeys(map(inner, parts)))
    if members := schema.get("prefixItems"):
        return f"[{', '.join(map(inner, members))}]"
    if isinstance(schema.get("items"), Mapping):
        return f"[{inner(schema['items'])}, ...]"
    if fields := schema.get("properties"):
        title = shared.names.get(type_in_words(schema, root), "") if shared else ""
        if shared and title:
            if title in shared.written:
                return title
            shared.written.add(title)
        members = ", ".join(f'"{name}": {inner(part)}' for name, part in fields.items())
        return f"{title} {{{members}}}".lstrip()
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


def results_in_words(schemas: Mapping[str, Schema]) -> dict[str, str]:
    """By tool. A record that several of them give is written out once, and after that only named."""
    shared, texts = _SharedRecords(_name_shared_records(schemas.values()), set()), {}
    noted: set[tuple[str, str]] = set()
    for tool, schema in schemas.items():
        kind = type_in_words(schema, schema, shared=shared)
        if kind in ("string", "any", "null"):
            continue
        notes = []
        for path, part, _ in _fields(schema, schema):
            note = (path.rpartition(".")[2], str(part.get("description")))
            if note not in noted:
                notes.append(_note(path, [], part))
            noted.add(note)
        texts[tool] = " ".join(filter(None, [f"Returns {kind}.", *notes]))
    return texts


def names_fields(schema: Schema | None) -> bool:
    return bool(schema and next(_records(schema, schema), None))


def _name_shared_records(schemas: Iterable[Schema]) -> dict[str, str]:
    names: dict[str, str] = {}
    seen: set[str] = set()
    for schema in schemas:
        records = {type_in_words(record, schema): record for record in _records(schema, schema)}
        for words, record in records.items():
            if words in seen and words not in names and len(words) >= _SHORTEST_SHARED:
                title = str(record.get("title", ""))
                is_usable = title.isidentifier() and title not in names.values()
                names[words] = title if is_usable else f"Record{len(names) + 1}"
        seen |= records.keys()
    return names


def _records(schema: Schema, root: Schema, depth: int = 0) -> Iterator[Schema]:
    schema = resolved(schema, root)
    if schema.get("properties"):
        yield schema
    parts = (*alternatives(schema), schema.get("items"), schema.get("additionalProperties"))
    for part in (*parts, *schema.get("prefixItems", ()), *schema.get("properties", {}).values()):
        if isinstance(part, Mapping) and depth < _DEEPEST:
            yield from _records(part, root, depth + 1)


def json_types(schema: Schema, root: Schema | None = None, depth: int = 0) -> set[str]:
    """The JSON types that a value may have. It holds "any" if the schema does not say."""
    root = root or schema
    schema = resolved(schema, root)
    if (parts := alternatives(schema)) and depth <= _DEEPEST:
        return {kind for part in parts for kind in json_types(part, root, depth + 1)}
    kind = schema.get("type", "object" if "properties" in schema else "any")
    return set(map(str, kind)) if isinstance(kind, list) else {str(kind)}


def as_one_object(schema: Schema, root: Schema | None = None, depth: int = 0) -> dict[str, Any]:
    """The fields of all its parts together. Providers refuse a tool whose schema is made of parts."""
    root = root or schema
    if depth > _DEEPEST or schema.keys().isdisjoint(_COMBINERS):
        return dict(schema)
    merged = {name: value for name, value in schema.items() if name not in _COMBINERS}
    fields, required = dict(merged.get("properties", {})), list(merged.get("required", ()))
    for combiner in _COMBINERS:
        parts = [as_one_object(resolved(part, root), root, depth + 1) for part in schema.get(combiner, ())]
        needs = [part.get("required", ()) for part in parts]
        required += [name for need in needs for name in need if combiner == "allOf" or all(name in n for n in needs)]
        for name in dict.fromkeys(name for part in parts for name in part.get("properties", {})):
            given = [part["properties"][name] for part in parts if name in part.get("properties", {})]
            distinct = [each for place, each in enumerate(given) if each not in given[:place]]
            if combiner == "allOf" or len(distinct) == 1:
                fields[name] = {key: value for each in (*distinct, fields.get(name, {})) for key, value in each.items()}
            else:
                fields.setdefault(name, {"anyOf": distinct})
    return merged | {"type": "object", "properties": fields, "required": list(dict.fromkeys(required))}


def without_titles(schema: Any) -> Any:
    """pydantic makes them from the names, so they would be paid for and say nothing."""
    if isinstance(schema, list):
        return list(map(without_titles, schema))
    if not isinstance(schema, Mapping):
        return schema
    plain = {key: value for key, value in schema.items() if key != "title"}
    for key, value in plain.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, Mapping):
            plain[key] = {name: without_titles(part) for name, part in value.items()}
        elif key in ("anyOf", "oneOf", "allOf", "items", "prefixItems", "additionalProperties"):
            plain[key] = without_titles(value)
    return plain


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
    reference, schema = schema.get("$ref"), resolved(schema, root)
    if kind := (schema.get("title") if "properties" in schema else None) or reference:
        if kind in seen or len(seen) > _DEEPEST + 1:
            return
        seen = (*seen, kind)
    for part in (*alternatives(schema), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(part, Mapping):
            yield from _fields(part, root, prefix, seen)
    for name, field in schema.get("properties", {}).items():
        # An optional field keeps its limits beside its type.
        own = next((part for part in alternatives(field) if part.get("type") != "null"), {})
        limits = {limit: own[limit] for limit in _LIMITS if limit in own}
        yield f"{prefix}{name}", {**limits, **resolved(field, root)}, name in schema.get("required", ())
        yield from _fields(field, root, f"{prefix}{name}.", seen)


def alternatives(schema: Schema) -> list[Schema]:
    return list(schema.get("anyOf") or schema.get("oneOf") or ())


def resolved(schema: Schema, root: Schema) -> Schema:
    if len(schema.get("allOf", ())) == 1:
        schema = {**schema["allOf"][0], **schema}
    if not isinstance(reference := schema.get("$ref"), str):
        return schema
    try:
        target = Registry().resolver_with_root(Resource.opaque(root)).lookup(reference).contents
    except (Unresolvable, TypeError, ValueError):  # it leads nowhere, or to another document, which is never fetched
        return schema
    return {**target, **schema} if isinstance(target, Mapping) else schema
