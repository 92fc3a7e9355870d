"""A request as OpenTelemetry spans, by the GenAI conventions. With no SDK set up, they cost next to nothing."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from opentelemetry import trace as otel
from opentelemetry.trace import Span, SpanKind, StatusCode

from planfirst.conversation import Conversation
from planfirst.episode import Episode
from planfirst.hooks import CallStart
from planfirst.messages import Message, Request, ToolDefinition
from planfirst.models.model import Model
from planfirst.models.providers import PROVIDERS
from planfirst.runtime.config import AgentConfig
from planfirst.trace import ModelCall, ToolCall, Trace
from planfirst.util.values import data_of

CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_ENDS_WELL = ("answered", "needs_approval")

_tracer = otel.get_tracer("planfirst")


class Spans:
    """One request's. An error is named by its type alone, since its message may quote the user."""

    def __init__(self, config: AgentConfig, request_id: str, conversation_id: str) -> None:
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": config.label,
            "gen_ai.conversation.id": conversation_id,
            "planfirst.request.id": request_id,  # the same before and after a pause
            "planfirst.architecture": config.architecture_name or "own",
        }
        self._request = _tracer.start_span(f"invoke_agent {config.label}", attributes=attributes)
        is_asked_for = os.environ.get(CAPTURE_CONTENT, "").lower() in ("true", "span_only", "span_and_event")
        self._has_content = is_asked_for and self._request.is_recording()
        self._open: dict[CallStart, Span] = {}

    @contextmanager
    def during_request(self) -> Iterator[None]:
        try:
            with _inside(self._request):
                yield
        finally:
            for span in self._open.values():
                _mark_failed(span, "unfinished")
                span.end()
            self._request.end()

    def during_call(self, start: CallStart | None) -> AbstractContextManager[object]:
        """So that the spans of a tool, or of an HTTP client, nest under ours."""
        return _inside(self._open[start]) if start in self._open else nullcontext()

    def start_model_call(self, start: CallStart, model: Model, request: Request) -> None:
        name, provider = model.address.name if model.address else model.spec, model.spec.partition("/")[0]
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider if provider in PROVIDERS else "openai",
            "gen_ai.request.model": name,
            "planfirst.role": start.name,
        }
        span = self._start(start, f"chat {name}", SpanKind.CLIENT, attributes)
        if self._has_content:
            content = {
                "input.messages": list(map(_message, request.messages)),
                "tool.definitions": _tools(request.tools),
            }
            _add_content(span, content)

    def end_model_call(self, start: CallStart, call: ModelCall) -> None:
        if (span := self._open.pop(start, None)) is None:
            return
        usage, finish = call.reply.usage, "tool_call" if call.tool_calls else call.reply.finish
        counts = {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "cache_read.input_tokens": usage.cached,
            "cache_creation.input_tokens": usage.cache_written or None,
            "reasoning.output_tokens": usage.reasoning,
        }
        span.set_attributes({f"gen_ai.usage.{name}": count for name, count in counts.items() if count is not None})
        span.set_attribute("gen_ai.response.finish_reasons", [finish])
        if self._has_content:
            _add_content(span, {"output.messages": [_message(call.reply.as_message()) | {"finish_reason": finish}]})
        span.end()

    def start_tool_call(self, start: CallStart, id: str) -> None:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": start.name,
            "gen_ai.tool.call.id": id,
        }
        span = self._start(start, f"execute_tool {start.name}", SpanKind.INTERNAL, attributes)
        if self._has_content:
            _add_content(span, {"tool.call.arguments": start.input if start.arguments is None else start.arguments})

    def end_tool_call(self, start: CallStart, call: ToolCall) -> None:
        span = self._open.pop(start)
        if call.failure == "declined":  # which is no failure of the tool's
            span.set_attribute("planfirst.declined", True)
        elif call.failure:
            _mark_failed(span, call.exception or ("tool_error" if call.failure == "real" else call.failure))
        if self._has_content:
            span.set_attribute("gen_ai.tool.call.result", call.text)
        span.end()

    def end_request(self, episode: Episode, earlier: Conversation | None, trace: Trace) -> None:
        """Its content is what the user saw and the agent was given, whatever the architecture made of it."""
        self._request.set_attribute("planfirst.status", trace.status)
        if trace.status not in _ENDS_WELL:
            _mark_failed(self._request, trace.status)
        if not self._has_content:
            return
        chat = [*(earlier.as_chat() if earlier else ()), {"role": "user", "content": episode.question}]
        tools = [tool for tool in episode.tools if tool.needs != "episode"]
        offered = [ToolDefinition(tool.name, tool.native_description or "", tool.schema) for tool in tools]
        content = {
            "system_instructions": _text_parts(episode.instructions),
            "input.messages": [{"role": said["role"], "parts": _text_parts(said["content"])} for said in chat],
            "tool.definitions": _tools(offered),
        }
        if trace.answer:
            content["output.messages"] = [
                {"role": "assistant", "parts": _text_parts(trace.answer), "finish_reason": "stop"}
            ]
        _add_content(self._request, content)
        self._request.set_attribute("planfirst.reads", " ".join(tool.name for tool in tools if not tool.may_write))

    def _start(self, start: CallStart, name: str, kind: SpanKind, attributes: Mapping[str, str]) -> Span:
        parent = self._open.get(start.parent, self._request) if start.parent else self._request
        self._open[start] = _tracer.start_span(name, otel.set_span_in_context(parent), kind, attributes)
        return self._open[start]


def _inside(span: Span) -> AbstractContextManager[object]:
    return otel.use_span(span, record_exception=False, set_status_on_exception=False)


def _mark_failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _add_content(span: Span, content: Mapping[str, Any]) -> None:
    span.set_attributes(
        {f"gen_ai.{name}": json.dumps(value, ensure_ascii=False) for name, value in content.items() if value != []}
    )


def _message(message: Message) -> dict[str, Any]:
    if message.speaker == "tool":
        result = {"type": "tool_call_response", "id": message.answers_call, "response": message.text}
        return {"role": "tool", "parts": [result]}
    calls = [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": data_of(call.arguments)}
        for call in message.native_calls
    ]
    return {"role": message.speaker, "parts": [*_text_parts(message.text), *calls]}


def _text_parts(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "content": text}] if text else []


def _tools(tools: Sequence[ToolDefinition]) -> list[dict[str, Any]]:
    return [{"type": "function", **tool.as_record()["function"]} for tool in tools]
