"""Messages and tools as users and their frameworks write them: in the dictionaries of Chat Completions."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from planfirst.messages import Message, NativeCall, ToolDefinition, say
from planfirst.schemas import without_titles
from planfirst.toolspec import Tool
from planfirst.trace import ModelCall
from planfirst.util.text import digest, scrub


def as_message(message: Message | ModelCall | Mapping[str, Any]) -> Message:
    if isinstance(message, Message):
        return message
    if isinstance(message, ModelCall):  # with any signed reasoning, which must go back as it came
        return replace(message.reply.as_message(), native_calls=message.tool_calls)
    text = content_text(message.get("content"))
    match message["role"]:
        case "system":
            return say("system", instructions=text)
        case "assistant":
            return replace(say("assistant", history=text), native_calls=native_calls_in(message))
        case "tool" if "tool_call_id" in message:
            return replace(say("tool", observation=text), answers_call=message["tool_call_id"])
    return say("user", question=text)


def content_text(content: Any) -> str:
    """Text, or a list of parts. A part that is not text, such as an image, stands as its type."""
    if isinstance(content, str | None):
        return scrub(content or "")
    return scrub("\n".join(part.get("text", f"[{part.get('type')}]") for part in content))


def native_calls_in(message: Mapping[str, Any]) -> tuple[NativeCall, ...]:
    calls = message.get("tool_calls") or ()
    return tuple(call if isinstance(call, NativeCall) else _native_call(call) for call in calls)


def _native_call(call: Mapping[str, Any]) -> NativeCall:
    function = call.get("function") or call
    arguments = function.get("arguments") or "{}"
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return NativeCall(scrub(str(call.get("id") or "")), scrub(str(function.get("name"))), scrub(written))


def tool_definition(tool: Mapping[str, Any]) -> ToolDefinition:
    """From the form of any of the three APIs."""
    function = tool.get("function") or tool
    schema = function.get("parameters") or function.get("input_schema") or {"type": "object"}
    return ToolDefinition(str(function.get("name") or tool.get("type")), function.get("description") or "", schema)


def tool_definitions(tools: Sequence[Tool]) -> tuple[ToolDefinition, ...]:
    """Servers take only short ASCII names. Tools that would then share one get another, and say what they are."""
    names = [re.sub(r"[^\w-]", "_", tool.name, flags=re.ASCII)[:64] for tool in tools]
    definitions = []
    for name, tool in zip(names, tools, strict=True):
        description, schema = tool.native_description or tool.description, without_titles(tool.schema)
        if names.count(name) > 1 and name != tool.name:
            unique = f"{name.strip('_')[:55] or 'tool'}_{digest(tool.name)[:8]}"
            definitions.append(ToolDefinition(unique, f"{tool.name}: {description}", schema))
        else:
            definitions.append(ToolDefinition(name, description, schema))
    return tuple(definitions)
