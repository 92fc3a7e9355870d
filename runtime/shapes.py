"""Infer the shape of a tool's results, so that a planner can name a field before it has seen one.

A shape holds names and types, and never values. So keys that may be data, such as ids or people, are left out.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from planfirst.runtime.definition import ToolText
from planfirst.schemas import json_types, names_fields, results_in_words
from planfirst.task_input import Example
from planfirst.toolspec import Tool, words_of
from planfirst.util.values import data_of

Shapes = dict[str, dict[str, Any]]  # JSON Schemas, by tool

_MOST_SAMPLES = 200
_MOST_FIELDS = 60
_DEEPEST = 5
_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_FIELD_NAME = re.compile(r"[$@]?[^\W\d](?:[^\W\d]|[ -])*\d?")  # no id, address, date or path
_USUAL_WORDS = {
    *("id", "ids", "key", "name", "title", "status", "state", "type", "kind", "code", "is", "has", "ok", "success"),
    *("price", "cents", "cost", "total", "amount", "balance", "currency", "count", "number", "quantity", "score"),
    *("date", "time", "at", "email", "url", "address", "city", "country", "unit", "value", "data", "items"),
    *("text", "message", "content", "description", "reason", "error", "result", "results"),
}


def may_give_unnamed_fields(tool: Tool) -> bool:
    """Even text may be JSON."""
    if tool.built_in or names_fields(tool.returns):
        return False
    return not tool.returns or bool(json_types(tool.returns) & {"object", "array", "string", "any"})


def results_in(examples: Iterable[Example]) -> Iterator[tuple[str, Any]]:
    for example in examples:
        for step in example.steps:
            yield step.tool, data_of(step.observation)


def infer_shapes(tools: Sequence[Tool], results: Iterable[tuple[str, Any]]) -> Shapes:
    """`results` are pairs of a tool's name and what it gave."""
    names = {tool.name.casefold(): tool.name for tool in tools if may_give_unnamed_fields(tool)}
    samples: dict[str, list[Any]] = defaultdict(list)
    for tool, data in results:
        name = names.get(tool.casefold())
        if name and is_a_sample(data) and len(samples[name]) < _MOST_SAMPLES:
            samples[name].append(data)
    return {name: shape_of(samples[name]) for name in names.values() if name in samples}


def with_shapes(texts: Mapping[str, ToolText], shapes: Shapes) -> dict[str, ToolText]:
    results = results_in_words({tool: shape for tool, shape in shapes.items() if tool in texts})
    return {**texts, **{tool: replace(texts[tool], result=text, names_fields=True) for tool, text in results.items()}}


def is_a_sample(data: Any) -> bool:
    is_an_error = isinstance(data, dict) and bool(data.get("error"))
    return bool(data) and isinstance(data, dict | list) and not is_an_error


def shape_of(values: Sequence[Any], depth: int = 0) -> dict[str, Any]:
    if not values or depth > _DEEPEST:
        return {}
    kinds = {_SCALARS[type(value)] for value in values if type(value) in _SCALARS}
    if "number" in kinds:
        kinds.discard("integer")
    shapes: list[dict[str, Any]] = []
    if objects := [value for value in values if isinstance(value, dict)]:
        shapes.append(_shape_of_objects(objects, depth))
    if lists := [value for value in values if isinstance(value, list)]:
        items = [item for each in lists for item in each[:_MOST_SAMPLES]]
        shapes.append({"type": "array", "items": shape_of(items, depth + 1)})
    shapes += [{"type": kind} for kind in _SCALARS.values() if kind in kinds]
    return shapes[0] if len(shapes) == 1 else {"anyOf": shapes}


def _shape_of_objects(objects: Sequence[dict[str, Any]], depth: int) -> dict[str, Any]:
    by_key = defaultdict(list)
    for each in objects:
        for key, value in each.items():
            by_key[key].append(value)
    if fields := _find_fields(objects, by_key):
        return {"type": "object", "properties": {key: shape_of(by_key[key], depth + 1) for key in fields}}
    values = [value for of_key in by_key.values() for value in of_key]
    return {"type": "object", "additionalProperties": shape_of(values, depth + 1)}


def _find_fields(objects: Sequence[dict[str, Any]], by_key: Mapping[str, list[Any]]) -> list[str]:
    """None if the keys may be data, as in {"alice": 3, "bob": 4}."""
    values = [value for of_key in by_key.values() for value in of_key if value is not None]
    texts = {value.casefold() for value in values if isinstance(value, str)}
    names = [key for key in by_key if _FIELD_NAME.fullmatch(key) and key.casefold() not in texts - _USUAL_WORDS]
    if len(by_key) > _MOST_FIELDS or len(names) <= len(by_key) / 2:
        return []
    are_like_people = all(key.istitle() and not _USUAL_WORDS.intersection(words_of(key)) for key in names)
    has_mixed_values = len(set(map(type, values))) > 1 and not are_like_people
    usual = [key for key in names if " " not in key and _USUAL_WORDS.intersection(words_of(key))]
    first = objects[0]
    are_rows = any(other != first for other in objects) and all(other.keys() == first.keys() for other in objects)
    return names if has_mixed_values or are_rows or len(usual) >= len(by_key) / 3 else []
