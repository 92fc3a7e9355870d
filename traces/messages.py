"""Read messages as any API, framework or tracer writes them.

They all hold the same three things under other names: text, tool calls and tool results. Unlike the proxy's
readers in models/apis, this one is not told the format, and tracers mix several in one message.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from planfirst.messages import Speaker, ToolDefinition
from planfirst.traces.fields import as_json, decoded, first_of, text_of
from planfirst.traces.record import Call, History, Message, Prompt, Toolset, estimate_tokens

_MARKERS = 5  # tokens that a chat template puts round a message or a call
_RECENT_TOOLSETS = 8

_ROLES: dict[str, Speaker] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "AIMessageChunk", "model"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}
_CALL_TYPES = {"tool_call", "tool_use", "function_call", "custom_tool_call", "tool-call"}
_RESULT_TYPES = {"tool_call_response", "tool_result", "function_call_output", "custom_tool_call_output", "tool-result"}
_NOT_SAID = {"reasoning", "thinking", "redacted_thinking"}
_CALL_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
_WRAPPERS = ("kwargs", "message", "messages", "choices", "generations", "output", "input", "contents", "candidates")


class Said(NamedTuple):
    """A message as it was read."""

    role: Speaker
    text: str = ""
    calls: tuple[Call, ...] = ()
    answers: str = ""
    is_error: bool = False


class Pool:
    """Keeps each message, history and set of tools once, however many calls repeat it."""

    def __init__(self) -> None:
        self._messages: dict[Said, Message] = {}
        self._histories: dict[tuple[History | None, Message], History] = {}
        self._toolsets: dict[str, Toolset] = {}
        self._recent_toolsets: list[tuple[Any, Toolset]] = []

    def message(self, said: Said) -> Message:
        message = self._messages.get(said)
        if message is None:
            written = said.text + "".join(call.name + call.arguments for call in said.calls)
            tokens = estimate_tokens(written) + _MARKERS * (1 + len(said.calls))
            message = self._messages[said] = Message(*said, tokens)
        return message

    def extended(self, history: History | None, message: Message) -> History:
        longer = self._histories.get((history, message))
        if longer is None:
            length, tokens, results, calls = 0, 0.0, 0.0, 0.0
            if history:
                length, tokens = history.length, history.tokens
                results, calls = history.result_tokens, history.call_tokens
            if message.role == "tool":
                results += message.tokens
            elif message.calls:
                calls += message.tokens
            longer = History(history, message, length + 1, tokens + message.tokens, results, calls)
            self._histories[history, message] = longer
        return longer

    def prompt(self, messages: Iterable[Said], tools: Any = None, instructions: Any = None) -> Prompt:
        system = [said.text for said in read_messages(instructions, "system")]
        history = None
        for said in messages:
            if said.role != "system" or history:
                history = self.extended(history, self.message(said))
            elif said.text not in system:
                system.append(said.text)
        opening = self.message(Said("system", "\n".join(system))) if system else None
        return Prompt(opening, self._toolset(tools), history)

    def reply(self, output: Any) -> Message | None:
        replies = (said for said in read_messages(output, "assistant") if said.role == "assistant")
        return next(map(self.message, replies), None)

    def _toolset(self, tools: Any) -> Toolset | None:
        if not tools:
            return None
        for written, toolset in self._recent_toolsets:  # to compare is much quicker than to read
            if written == tools:
                return toolset
        key = as_json(tools)
        if key not in self._toolsets:
            self._toolsets[key] = _read_tools(decoded(tools))
        self._recent_toolsets = [(tools, self._toolsets[key]), *self._recent_toolsets[: _RECENT_TOOLSETS - 1]]
        return self._toolsets[key]


def _read_tools(tools: Any) -> Toolset:
    definitions, tokens = [], {}
    for written in map(decoded, tools if isinstance(tools, list) else []):
        if not isinstance(written, dict):
            continue
        for tool in first_of(written, "function_declarations", "functionDeclarations") or [written]:
            tool = tool.get("function") or tool
            name, description = text_of(tool, "name", "type"), text_of(tool, "description")
            schema = decoded(first_of(tool, "parameters", "input_schema", "inputSchema")) or {}
            definitions.append(ToolDefinition(name, description, schema))
            # Servers show a model a shorter form than the JSON, with about half of its signs.
            tokens[name] = estimate_tokens(name + description + json.dumps(schema).replace('"', "")) + _MARKERS
    return Toolset(tuple(definitions), tokens, sum(tokens.values()))


def read_messages(value: Any, role: Speaker = "user") -> list[Said]:
    """`role` is for text that names none. What the assistant says with nothing between is one message."""
    messages: list[Said] = []
    for said in _messages_in(decoded(value), role):
        before = messages[-1] if messages else None
        if before and before.role == said.role == "assistant" and (before.calls or said.calls):
            text = "\n".join(filter(None, (before.text, said.text)))
            messages[-1] = Said("assistant", text, before.calls + said.calls)
        elif before and before.role == "assistant" and said.role == "user" and said.text.startswith("Observation:"):
            messages.append(said._replace(role="tool"))  # a loop that calls its tools in text
        else:
            messages.append(said)
    return messages


def result_text(value: Any) -> str:
    """What a tool gave, without the message or the blocks that a framework put round it."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value and all(isinstance(part, dict) and "text" in part for part in value):
        return "\n".join(str(part["text"]) for part in value)
    return "" if value is None else as_json(value)


def _messages_in(value: Any, role: Speaker) -> Iterator[Said]:
    if isinstance(value, list):
        for item in value:
            yield from _messages_in(item, role)
    elif isinstance(value, str):
        yield Said(role, value)
    elif isinstance(value, dict):
        kind = value.get("type")
        speaker = _ROLES.get(value.get("role") or kind or "")
        if speaker and isinstance(value.get("data"), dict):  # as LangChain stores one
            yield from _read_message(value["data"], speaker)
        elif speaker:
            yield from _read_message(value, speaker)
        elif kind in _CALL_TYPES or kind in _RESULT_TYPES or kind == "text":
            yield from _read_message({"content": [value]}, "assistant" if kind in _CALL_TYPES else role)
        elif (inner := first_of(value, *_WRAPPERS)) is not None:
            yield from _messages_in(decoded(inner), role)
        elif isinstance(value.get("content"), dict):  # one of Gemini's candidates
            yield from _messages_in(value["content"], role)
        elif kind not in _NOT_SAID and value.keys() & {"content", "parts", "text", "tool_calls"}:
            yield from _read_message(value, role)


def _read_message(message: dict[str, Any], role: Speaker) -> list[Said]:
    content = message.get("content") or first_of(message, "parts", "contents", "text")
    blocks = content if isinstance(content, list) else []
    results = [said for block in blocks if (said := _read_result(block))]
    if role == "tool" and not results:
        return [Said("tool", result_text(content), (), text_of(message, *_CALL_IDS), _is_error(message))]

    written_calls = message.get("tool_calls")
    if not written_calls and "additional_kwargs" in message:
        written_calls = message["additional_kwargs"].get("tool_calls")
    if not written_calls and blocks:  # LangChain keeps each call in both places
        written_calls = [call for block in blocks if (call := _call_in(block))]
    calls = tuple(map(_read_call, decoded(written_calls))) if written_calls else ()
    text = "\n".join(filter(None, map(_text_in, blocks))) if blocks else result_text(content or None)
    if text or calls or not results:
        results.append(Said(role, text, calls))
    return results


def _call_in(block: Any) -> Any:
    if not isinstance(block, dict):
        return None
    return block if block.get("type") in _CALL_TYPES else first_of(block, "function_call", "functionCall", "toolUse")


def _read_call(call: dict[str, Any]) -> Call:
    call = call.get("tool_call") or call
    function = call.get("function") or call
    arguments = first_of(function, "arguments", "args", "input") or "{}"
    return Call(text_of(call, *_CALL_IDS), text_of(function, "name", "toolName"), as_json(arguments))


def _read_result(block: Any) -> Said | None:
    if not isinstance(block, dict):
        return None
    if block.get("type") not in _RESULT_TYPES:
        block = first_of(block, "function_response", "functionResponse", "toolResult")
    if not block:
        return None
    text = result_text(first_of(block, "content", "output", "response", "result"))
    return Said("tool", text, (), text_of(block, *_CALL_IDS), _is_error(block))


def _is_error(result: dict[str, Any]) -> bool:
    return result.get("is_error") is True or result.get("error") is True or result.get("status") == "error"


def _text_in(block: Any) -> str:
    if not isinstance(block, dict):
        return str(block)
    block = block.get("message_content") or block
    if block.get("type") in _NOT_SAID or block.get("type") in _RESULT_TYPES:
        return ""
    return result_text(first_of(block, "text", "content", "refusal"))
