"""Read an OpenAPI description: its operations, with their schemas written out."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openapi_pydantic.v3 import v3_0, v3_1
from pydantic import ValidationError
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from planfirst.errors import InputError
from planfirst.schemas import Schema, as_one_object
from planfirst.toolspec import without_booleans
from planfirst.util.yaml_files import yaml_document

METHODS = ("get", "head", "post", "put", "patch", "delete")

_DEEPEST = 6  # references inside one another
_MOST_PARTS = 1000  # of one schema. In a large API, most records lead to all the others
_NOT_FOR_MODELS = ("$schema", "discriminator", "example", "examples", "externalDocs", "nullable", "xml", "writeOnly")
_NESTED = ("items", "additionalProperties", "not")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str  # path, query, header or cookie
    schema: Schema
    is_required: bool
    style: str | None
    explodes: bool | None


@dataclass(frozen=True)
class Body:
    media_type: str
    schema: Schema
    is_required: bool


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    description: str
    parameters: list[Parameter]
    body: Body | None
    result: Schema | None


@dataclass(frozen=True)
class Entry:
    """An operation that has not yet been read, so that a mistake in one that is not wanted stops nothing."""

    id: str | None
    method: str
    path: str
    tags: list[str]


class Description:
    def __init__(self, text: str, source: str) -> None:
        self._source = source
        try:
            self._document = json.loads(text)
        except (ValueError, RecursionError):
            self._document = json.loads(json.dumps(yaml_document(text, Path(source), is_typed=True), default=str))
        version = str(self._document.get("openapi", "")) if isinstance(self._document, dict) else ""
        if not (version.startswith("3.") and isinstance(self._document.get("paths", {}), dict)):
            raise InputError(f"{source} is not an OpenAPI 3 description. If it is Swagger 2, convert it first.")
        self._models: Any = v3_0 if version.startswith("3.0") else v3_1
        self._resolver = Registry().resolver_with_root(Resource.opaque(self._document))

    def entries(self) -> Iterator[Entry]:
        for path, item in self._document.get("paths", {}).items():
            for method, operation in (self._follow(item) if isinstance(item, dict) else {}).items():
                if method in METHODS and path.startswith("/") and isinstance(operation, dict):
                    yield Entry(operation.get("operationId"), method, path, list(map(str, operation.get("tags") or ())))

    def read(self, entry: Entry) -> Operation:
        try:
            return self._read(entry)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        except (AttributeError, TypeError) as error:
            cause = str(error)
        raise InputError(
            f"In {self._source}, {entry.method.upper()} {entry.path} is not valid OpenAPI ({cause}). "
            "Mend it, or choose the other operations with only=."
        )

    def _read(self, entry: Entry) -> Operation:
        item = self._follow(self._document["paths"][entry.path])
        operation = item[entry.method]
        written = (*item.get("parameters", ()), *operation.get("parameters", ()))
        parameters = {(each.name, each.place): each for each in map(self._parameter, written)}  # its own win
        body = self._body(operation["requestBody"]) if "requestBody" in operation else None
        summary, more = (" ".join(str(operation.get(name) or "").split()) for name in ("summary", "description"))
        description = more if summary.rstrip(".") in more else f"{summary.rstrip('.')}. {more}".strip()
        result = self._result(operation.get("responses") or {})
        return Operation(entry.method, entry.path, description, list(parameters.values()), body, result)

    def _parameter(self, written: Any) -> Parameter:
        read = self._models.Parameter.model_validate(self._follow(written))
        content = next(iter((read.content or {}).values()), None)
        schema = self._schema(content.media_type_schema if content else read.param_schema)
        if read.description:
            schema["description"] = read.description
        explodes = read.explode if "explode" in read.model_fields_set else None
        is_required = read.required or read.param_in.value == "path"
        return Parameter(
            read.name, read.param_in.value, schema, is_required, "json" if content else read.style, explodes
        )

    def _body(self, written: Any) -> Body | None:
        read = self._models.RequestBody.model_validate(self._follow(written))
        for media_type in sorted(read.content, key=lambda name: ("json" not in name, "form" not in name)):
            return Body(media_type, self._schema(read.content[media_type].media_type_schema), read.required)
        return None

    def _result(self, responses: Mapping[str, Any]) -> Schema | None:
        successes = sorted(code for code in responses if code.startswith("2")) or {"default"} & responses.keys()
        for code in successes:
            read = self._models.Response.model_validate({"description": "", **self._follow(responses[code])})
            for media_type, content in (read.content or {}).items():
                if ("json" in media_type or media_type == "*/*") and content.media_type_schema:
                    return self._schema(content.media_type_schema) or None
        return None

    def _schema(self, read: Any) -> dict[str, Any]:
        written = read.model_dump(mode="json", by_alias=True, exclude_unset=True) if read else {}
        for depth in range(_DEEPEST, 0, -1):
            try:
                return without_booleans(self._written_out(written, (), depth, iter(range(_MOST_PARTS))))
            except StopIteration:
                continue
        return {}

    def _written_out(self, schema: Any, inside: tuple[str, ...], depth: int, room: Iterator[int]) -> Any:
        """With no reference. One that leads back to itself, or too deep, says only what type it has."""
        if not isinstance(schema, dict):
            return schema
        next(room)
        if isinstance(reference := schema.get("$ref"), str):
            target = self._follow({"$ref": reference})
            if reference in inside or (len(inside) >= depth and "properties" in target):
                return {"type": target.get("type", "object")}
            beside = {name: value for name, value in schema.items() if name != "$ref"}
            named = {**target, "title": reference.rpartition("/")[2], **beside}
            return self._written_out(named, (*inside, reference), depth, room)
        plain = {name: value for name, value in schema.items() if name not in _NOT_FOR_MODELS and name[:2] != "x-"}
        for name, value in plain.items():
            if name == "properties":
                plain[name] = {key: self._written_out(part, inside, depth, room) for key, part in value.items()}
            elif name in _NESTED:
                plain[name] = self._written_out(value, inside, depth, room)
            elif name in _LISTS:
                plain[name] = [self._written_out(part, inside, depth, room) for part in value]
        return _as_json_schema(plain, is_nullable=schema.get("nullable") is True)

    def _follow(self, part: dict[str, Any]) -> dict[str, Any]:
        for _ in range(_DEEPEST):
            if not isinstance(reference := part.get("$ref"), str):
                break
            try:
                part = self._resolver.lookup(reference).contents
            except (Unresolvable, ValueError):
                raise InputError(
                    f"{self._source} refers to {reference}, which it does not hold. Bundle it into one file."
                ) from None
        return part


def _as_json_schema(schema: dict[str, Any], *, is_nullable: bool) -> dict[str, Any]:
    """OpenAPI 3.0 has spellings of its own, and builds records from parts."""
    if parts := schema.get("allOf"):
        own = {name: value for name, value in schema.items() if name != "allOf"}
        is_a_record = any("properties" in part for part in parts)
        schema = as_one_object(schema) if is_a_record else {k: v for part in (*parts, own) for k, v in part.items()}
    for name, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(name), bool) and schema.pop(name) and bound in schema:
            schema[name] = schema.pop(bound)
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    if is_nullable and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
        if "enum" in schema:
            schema["enum"] = list(dict.fromkeys([*schema["enum"], None]))
    return schema
