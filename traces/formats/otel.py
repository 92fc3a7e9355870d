"""OpenTelemetry's JSON, as OTLP, Tempo, Jaeger and the SDKs write it, with any of the three sets of attributes."""

from collections.abc import Iterator
from typing import Any

from planfirst.traces.fields import as_json, as_object, decoded, first_of, read_counts, read_time, text_of
from planfirst.traces.messages import Pool, read_messages
from planfirst.traces.record import ModelSpan, RequestSpan, Span, ToolSpan

NAME = "OpenTelemetry"

Attributes = dict[str, Any]

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_KINDS = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_MODEL_KINDS = {"llm", "chat", "generate_content", "text_completion", "completion", "response", "responses"}
_SESSIONS = (
    *("gen_ai.conversation.id", "session.id", "langfuse.session.id"),
    *(f"traceloop.association.properties.{name}" for name in ("session_id", "thread_id", "conversation_id")),
)
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHED = (
    *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    *("gen_ai.usage.details.cache_read_tokens", "llm.token_count.prompt_details.cache_read"),
    "ai.usage.cachedInputTokens",
)
_CACHE_WRITTEN = (
    *("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
    *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_write_input_tokens"),
    *("gen_ai.usage.details.cache_write_tokens", "llm.token_count.prompt_details.cache_write"),
)


def knows(document: dict[str, Any]) -> bool:
    names = document.keys()
    is_a_span = names & {"span_id", "spanId", "spanID", "context"} and names & {"attributes", "tags"}
    return bool(is_a_span or names & set(_RESOURCES))


def read(document: dict[str, Any], pool: Pool) -> Iterator[Span]:
    if not document.keys() & set(_RESOURCES):
        yield _read_span(document, pool)
    for resource in first_of(document, *_RESOURCES) or []:
        for scope in first_of(resource, *_SCOPES) or []:
            for span in scope.get("spans") or []:
                yield _read_span(span, pool)


def read_frame(span: dict[str, Any], session: str) -> dict[str, Any]:
    """A span's name, ids, times and status."""
    ids = {**(span.get("context") or {}), **span}
    parents = [reference.get("spanID") for reference in span.get("references") or []]  # Jaeger's
    start = read_time(first_of(span, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime"))
    end = read_time(first_of(span, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    if end is None and start and isinstance(span.get("duration"), int):
        end = start + span["duration"] / 1e6
    status = span.get("status") or span.get("status_code")
    code = first_of(status, "code", "status_code") if isinstance(status, dict) else status
    return {
        "name": text_of(span, "name", "operationName"),
        "id": text_of(ids, "spanId", "span_id", "spanID"),
        "parent": text_of(span, "parentSpanId", "parent_span_id", "parent_id") or str(next(iter(parents), "")),
        "trace": text_of(ids, "traceId", "trace_id", "traceID"),
        "session": session,
        "start": start,
        "end": end,
        "failed": code == 2 or "ERROR" in str(code).upper(),
    }


def _read_span(span: dict[str, Any], pool: Pool) -> Span:
    attributes = _read_attributes(first_of(span, "attributes", "tags"))
    frame = read_frame(span, text_of(attributes, *_SESSIONS))
    frame["failed"] |= attributes.get("error") is True or "error.type" in attributes
    kind = text_of(attributes, *_KINDS).lower()
    if kind in ("tool", "execute_tool") or "ai.toolCall.name" in attributes:
        return _read_tool_span(attributes, frame)
    if "planfirst.request.id" in attributes:
        return _read_request_span(attributes, frame, pool)
    if kind.startswith("embedding"):
        return Span(kind="embedding", **frame)
    usage = read_counts(*(first_of(attributes, *names) for names in (_INPUT, _OUTPUT, _CACHED, _CACHE_WRITTEN)))
    is_a_model_call = kind in _MODEL_KINDS or (not kind and "gen_ai.request.model" in attributes)
    if not (is_a_model_call or usage):
        return Span(kind="other", **frame)

    attributes = _read_events(span) | attributes
    messages = _first_field(attributes, "gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt")
    messages = messages or first_of(attributes, "ai.prompt.messages", "gcp.vertex.agent.llm_request")
    reply = _first_field(attributes, "gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
    tools = _first_field(attributes, "gen_ai.tool.definitions", "llm.request.functions", "ai.prompt.tools")
    tools = tools or [tool["tool"].get("json_schema") for tool in _first_field(attributes, "llm.tools") or []]
    return ModelSpan(
        kind="model" if is_a_model_call else "agent",
        model=text_of(attributes, "gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
        prompt=pool.prompt(read_messages(messages), tools, attributes.get("gen_ai.system_instructions")),
        reply=pool.reply(reply or _other_reply(attributes)),
        usage=usage,
        response_id=text_of(attributes, "gen_ai.response.id"),
        **frame,
    )


def _read_request_span(attributes: Attributes, frame: dict[str, Any], pool: Pool) -> RequestSpan:
    messages, tools = read_messages(attributes.get("gen_ai.input.messages")), attributes.get("gen_ai.tool.definitions")
    return RequestSpan(
        kind="other",
        request_id=text_of(attributes, "planfirst.request.id"),
        architecture=text_of(attributes, "planfirst.architecture"),
        reads=tuple(text_of(attributes, "planfirst.reads").split()),
        prompt=pool.prompt(messages, tools, attributes.get("gen_ai.system_instructions")),
        reply=pool.reply(attributes.get("gen_ai.output.messages")),
        **frame,
    )


def _read_tool_span(attributes: Attributes, frame: dict[str, Any]) -> ToolSpan:
    name = text_of(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
    arguments = first_of(attributes, "gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input")
    result = first_of(attributes, "gen_ai.tool.call.result", "output.value", "traceloop.entity.output")
    frame["name"] = name or frame["name"]
    return ToolSpan(
        kind="tool",
        call_id=text_of(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"),
        arguments=as_json(arguments or ""),
        result=None if result is None else as_json(result),
        **frame,
    )


def _other_reply(attributes: Attributes) -> Any:
    """As Vercel's SDK and Google's record it."""
    if "ai.response.text" in attributes or "ai.response.toolCalls" in attributes:
        return {"content": attributes.get("ai.response.text"), "tool_calls": attributes.get("ai.response.toolCalls")}
    return as_object(attributes.get("gcp.vertex.agent.llm_response"))


def _read_events(span: dict[str, Any]) -> Attributes:
    """Some tracers keep the messages in a span's events, all together or one in each."""
    found: Attributes = {}
    for event in span.get("events") or []:
        name, attributes = str(event.get("name")), _read_attributes(event.get("attributes"))
        if name == "gen_ai.choice":
            found["gen_ai.output.messages"] = {"content": decoded(attributes.get("message"))}
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            message = {"role": name.split(".")[1], **attributes, "content": decoded(attributes.get("content"))}
            found.setdefault("gen_ai.input.messages", []).append(message)
        else:
            found |= attributes
    return found


def _read_attributes(attributes: Any) -> Attributes:
    if isinstance(attributes, list):
        return {item["key"]: _untyped(item.get("value")) for item in attributes}
    return as_object(attributes)


def _untyped(value: Any) -> Any:
    """OTLP writes {"intValue": "3"}."""
    if not isinstance(value, dict) or not value:
        return value
    kind, inner = next(iter(value.items()))
    if kind in ("arrayValue", "array_value"):
        return [_untyped(item) for item in inner.get("values", [])]
    if kind in ("kvlistValue", "kvlist_value"):
        return _read_attributes(inner.get("values", []))
    return inner


def _first_field(attributes: Attributes, *names: str) -> Any:
    """The first that is there, either whole or flattened into attributes such as NAME.0.role."""
    for name in names:
        if attributes.get(name):
            return attributes[name]
        tree: dict[str, Any] = {}
        prefix = f"{name}."
        for key, value in attributes.items():
            if key.startswith(prefix) and key[len(prefix) :][:1].isdigit():
                *path, leaf = key.removeprefix(prefix).split(".")
                branch = tree
                for part in path:
                    branch = branch.setdefault(part, {})
                branch[leaf] = value
        if tree:
            return _with_lists(tree)
    return None


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(map(str.isdigit, tree)):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}
