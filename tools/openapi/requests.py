"""An operation's arguments, and the request that they make. A model's text stays text wherever it goes."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from planfirst.errors import BadToolInput
from planfirst.schemas import as_one_object
from planfirst.tools.openapi.description import Operation, Parameter
from planfirst.toolspec import Arguments

_NOT_A_MODELS_TO_SET = ("accept", "authorization", "content-length", "content-type", "cookie", "host")
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


@dataclass
class Request:
    method: str
    path: str
    query: list[tuple[str, str]] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] = field(default_factory=dict)  # as the keywords of an HTTP client


class Requests:
    """A record's fields are arguments of their own, unless one has a parameter's name. Any other body is `body`."""

    def __init__(self, operation: Operation, own_headers: Collection[str]) -> None:
        self._operation = operation
        withheld = {*_NOT_A_MODELS_TO_SET, *(name.lower() for name in own_headers)}
        self._parameters: dict[str, Parameter] = {}
        for each in operation.parameters:
            if each.place != "cookie" and not (each.place == "header" and each.name.lower() in withheld):
                self._parameters[f"{each.name}_{each.place}" if each.name in self._parameters else each.name] = each
        properties = {name: each.schema for name, each in self._parameters.items()}
        required = [name for name, each in self._parameters.items() if each.is_required]
        self._body_name: str | None = None
        if body := operation.body:
            record = as_one_object(body.schema) if "json" in body.media_type or "form" in body.media_type else {}
            fields = {name: part for name, part in record.get("properties", {}).items() if not part.get("readOnly")}
            if fields and fields.keys().isdisjoint(properties):
                properties |= fields
                required += [name for name in record.get("required", ()) if name in fields]
            else:
                self._body_name = "request_body" if "body" in properties else "body"
                properties[self._body_name] = body.schema if record else {"type": "string"}
                required += [self._body_name] if body.is_required else []
        self.schema = {"type": "object", "properties": properties, "required": required}

    def make(self, arguments: Arguments) -> Request:
        request = Request(self._operation.method.upper(), self._operation.path)
        segments = {}
        for name, parameter in self._parameters.items():
            if (value := arguments.get(name)) is None:
                continue
            if parameter.place == "query" and value in ([], {}) and request.method not in ("GET", "HEAD"):
                raise BadToolInput(
                    f"{name} is empty, so nothing was sent: the server would take it for no filter at all."
                )
            if parameter.place == "query":
                request.query += _as_query(parameter, value)
            elif parameter.place == "path":
                segments[parameter.name] = _as_text(value)
            elif (text := _as_text(value).strip()).isascii() and text.isprintable():
                request.headers[parameter.name] = text
            else:
                raise BadToolInput(f"{name} may hold only plain ASCII text, on one line.")
        request.path = "/".join(_fill(segment, segments) for segment in request.path.split("/"))
        fields = {name: value for name, value in arguments.items() if name not in self._parameters}
        self._add_body(request, fields.get(self._body_name) if self._body_name else fields)
        return request

    def _add_body(self, request: Request, value: Any) -> None:
        body = self._operation.body
        if body is None or value is None or not (value or body.is_required or self._body_name):
            return
        if "multipart" in body.media_type and isinstance(value, dict):
            request.body = {"files": {name: (None, _as_json(part)) for name, part in value.items()}}
        elif "form" in body.media_type and isinstance(value, dict):
            listed = {name: part if isinstance(part, list) else [part] for name, part in value.items()}
            request.body = {"data": {name: list(map(_as_json, parts)) for name, parts in listed.items()}}
        else:
            request.headers["Content-Type"] = body.media_type
            text = json.dumps(value, ensure_ascii=False) if "json" in body.media_type else _as_json(value)
            request.body = {"content": text.encode(errors="replace")}


def _fill(segment: str, values: dict[str, str]) -> str:
    """An empty segment, or one of dots, would name another resource, such as the whole collection."""
    filled = re.sub(r"\{([^}]+)\}", lambda match: quote(values.get(match[1], ""), safe="", errors="replace"), segment)
    if filled != segment and filled in ("", ".", ".."):
        raise BadToolInput(f"{segment.strip('{}')} cannot be {filled!r}.")
    return filled


def _as_query(parameter: Parameter, value: Any) -> Iterator[tuple[str, str]]:
    explodes = parameter.style in (None, "form") if parameter.explodes is None else parameter.explodes
    if parameter.style == "json":
        yield parameter.name, json.dumps(value, ensure_ascii=False)
    elif isinstance(value, dict) and parameter.style == "deepObject":
        yield from ((f"{parameter.name}[{key}]", _as_text(part)) for key, part in value.items())
    elif isinstance(value, dict) and explodes:
        yield from ((key, _as_text(part)) for key, part in value.items())
    elif isinstance(value, list) and explodes:
        yield from ((parameter.name, _as_text(part)) for part in value)
    else:
        yield parameter.name, _as_text(value, _SEPARATORS.get(parameter.style or "", ","))


def _as_text(value: Any, separator: str = ",") -> str:
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    return separator.join(map(_as_json, value)) if isinstance(value, list) else _as_json(value)


def _as_json(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
