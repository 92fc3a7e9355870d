"""A request with the model's settings and its server's quirks applied. Each API has only to spell it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from planfirst.messages import Message, Part, Request, ToolDefinition
from planfirst.models.caching import CacheMark
from planfirst.models.model import Model, Sampling
from planfirst.models.quirks import ServerQuirks
from planfirst.schemas import as_one_object

_MARKS = {"cache_control": {"type": "ephemeral"}, "prompt_cache_breakpoint": {"mode": "explicit"}}


@dataclass(frozen=True, slots=True)
class WireRequest:
    model_name: str
    messages: tuple[Message, ...]
    tools: tuple[ToolDefinition, ...]
    schema: dict[str, Any] | None
    stop: list[str]
    temperature: float | None
    stream: bool
    cache_marks: Mapping[int, dict[str, Any]]  # by a message's position: the fields that its last block gets
    sampling: Sampling
    quirks: ServerQuirks

    @property
    def cap(self) -> int | None:
        return self.quirks.cap

    def completed(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The body: these fields and the user's own, without any that is None."""
        body = dict(fields)
        for name, value in self.sampling.extra_body.items():
            is_merged = isinstance(value, dict) and name in ("reasoning", "text", "output_config")
            body[name] = {**(body.get(name) or {}), **value} if is_merged else value
        return {name: value for name, value in body.items() if value is not None and name not in self.quirks.left_out}


def wire_request(request: Request, model: Model, model_name: str, quirks: ServerQuirks) -> WireRequest:
    left_out = quirks.left_out
    if "system" in left_out:
        request = replace(request, messages=_without_system_message(request.messages))
    temperature = model.sampling.temperature if request.temperature is None else request.temperature
    return WireRequest(
        model_name,
        request.messages,
        tuple(map(_with_accepted_schema, request.tools)),
        json.loads(request.schema) if request.schema and "response_format" not in left_out else None,
        [] if "stop" in left_out else [stop for stop in request.stop if stop.strip()][:4],
        None if "temperature" in left_out else temperature,
        request.stream and "stream" not in left_out,
        {} if "cache_marks" in left_out else _cache_marks(request, model.cache_mark),
        model.sampling,
        quirks,
    )


def state_for(name: str, message: Message) -> Any:
    """What an API kept under this name, if it was the one that wrote the message."""
    return json.loads(message.provider_state).get(name) if message.provider_state else None


def is_unedited(message: Message, text: str, call_ids: list[str]) -> bool:
    """Whether a message still has the text and the calls that the model wrote."""
    return message.text == text.lstrip("\n") and [call.id for call in message.native_calls] == call_ids


def _without_system_message(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    if len(messages) < 2 or messages[0].speaker != "system":
        return messages
    system, first, *rest = messages
    return (replace(first, parts=(Part("instructions", f"{system.text}\n"), *first.parts)), *rest)


def _cache_marks(request: Request, mark: CacheMark | None) -> dict[int, dict[str, Any]]:
    """One rule for all agents: the fixed prefix is cached, and so is a whole prompt that a next turn may read."""
    if mark is None:
        return {}
    fixed = request.fixed_messages
    if mark == "cache_control":
        ends = [len(fixed) - 1, len(request.messages) - 1] if request.may_grow else [len(fixed) - 1]
    else:  # OpenAI marks the whole prompt itself, and takes no mark on what the model wrote
        ends = [position for position, message in enumerate(fixed) if message.speaker != "assistant"][-1:]
    return {end: {mark: _MARKS[mark]} for end in ends if end >= 0 and request.messages[end].text.strip()}


def _with_accepted_schema(tool: ToolDefinition) -> ToolDefinition:
    """OpenAI refuses parameters with no `properties`, and any array with no `items`."""
    parameters = _with_items(as_one_object(tool.parameters))
    parameters.setdefault("properties", {})
    return replace(tool, parameters=parameters)


def _with_items(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_items(part) for part in schema]
    if not isinstance(schema, Mapping):
        return schema
    fixed = dict(schema)
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, Mapping):
            fixed[key] = {name: _with_items(part) for name, part in value.items()}
        elif key in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
            fixed[key] = _with_items(value)
    kinds = fixed.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]) and not isinstance(fixed.get("items"), Mapping):
        # Older drafts list a tuple's members under `items`.
        members = fixed["items"] if isinstance(fixed.get("items"), list) else fixed.get("prefixItems") or [{}]
        distinct = [member for place, member in enumerate(members) if member not in members[:place]]
        fixed["items"] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
    return fixed
