"""The tools that recorded agents were offered. None of them can run."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from planfirst.messages import ToolDefinition
from planfirst.toolspec import Arguments, Result, Tool, as_tool_name, without_booleans
from planfirst.traces.record import Conversation
from planfirst.util.values import data_of

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def recorded_tools(conversations: Sequence[Conversation]) -> tuple[dict[str, Tool], list[str]]:
    """By their recorded names; and the names of those that had no definition, so that theirs is inferred."""
    definitions: dict[str, ToolDefinition] = {}
    steps = [step for conversation in conversations for step in conversation.steps]
    for toolset in dict.fromkeys(step.call.offered_tools for step in steps):
        definitions |= {each.name: each for each in toolset.definitions} if toolset else {}
    undefined: dict[str, list[Arguments]] = defaultdict(list)
    for step in steps:
        for call in step.tool_calls if step.call.offered_tools is None else ():
            if call.name not in definitions and isinstance(arguments := data_of(call.arguments), dict):
                undefined[call.name].append(arguments)
    definitions |= {name: ToolDefinition(name, "", _schema_of(calls)) for name, calls in undefined.items()}
    return {name: as_tool(definition) for name, definition in definitions.items() if name}, list(undefined)


def _schema_of(calls: Sequence[Arguments]) -> dict[str, Any]:
    kinds: dict[str, set[str | None]] = defaultdict(set)
    for arguments in calls:
        for name, value in arguments.items():
            kinds[name].add(_JSON_TYPES.get(type(value)))
    properties = {
        name: {"type": seen.pop()} if len(seen) == 1 and None not in seen else {} for name, seen in kinds.items()
    }
    return {"properties": properties, "required": [name for name in kinds if all(name in each for each in calls)]}


def as_tool(definition: ToolDefinition) -> Tool:
    schema = {"type": "object"} | without_booleans(definition.parameters)
    if not isinstance(schema.get("properties"), dict):
        schema["properties"] = {}
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    return Tool(as_tool_name(definition.name), definition.description, schema, _never_run, built_in=False)


async def _never_run(arguments: Arguments) -> Result:
    raise AssertionError("A replay answers every call before it reaches its tool.")
