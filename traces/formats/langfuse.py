"""Langfuse's exports: a trace with its observations, or an observation alone, in camelCase or snake_case."""

from collections.abc import Iterator
from typing import Any

from planfirst.messages import Usage
from planfirst.traces.fields import as_json, as_object, decoded, first_of, read_counts, read_time, text_of
from planfirst.traces.messages import Pool, read_messages
from planfirst.traces.record import ModelSpan, Span, ToolSpan

NAME = "Langfuse"


def knows(document: dict[str, Any]) -> bool:
    is_an_observation = document.keys() & {"traceId", "trace_id"} and document.keys() & {"startTime", "start_time"}
    return isinstance(document.get("observations"), list) or bool(is_an_observation and "type" in document)


def read(document: dict[str, Any], pool: Pool) -> Iterator[Span]:
    trace = document.get("trace") or document
    for observation in document.get("observations", [document]):
        if isinstance(observation, dict):  # a list of traces gives only their ids
            yield _read_observation(observation, trace, pool)


def _read_observation(observation: dict[str, Any], trace: dict[str, Any], pool: Pool) -> Span:
    frame: dict[str, Any] = {
        "name": text_of(observation, "name"),
        "id": text_of(observation, "id"),
        "parent": text_of(observation, "parentObservationId", "parent_observation_id"),
        "trace": text_of(observation, "traceId", "trace_id") or text_of(trace, "id"),
        "session": text_of(trace, "sessionId", "session_id") or text_of(observation, "sessionId", "session_id"),
        "start": read_time(first_of(observation, "startTime", "start_time")),
        "end": read_time(first_of(observation, "endTime", "end_time")),
        "failed": observation.get("level") == "ERROR",
    }
    kind = text_of(observation, "type").upper()
    input, output = decoded(observation.get("input")), decoded(observation.get("output"))
    if kind == "TOOL":
        result = None if output is None else as_json(output)
        return ToolSpan(kind="tool", arguments=as_json(input or ""), result=result, **frame)
    usage = _read_usage(observation)
    if kind == "EMBEDDING" or not (kind == "GENERATION" or usage):
        return Span(kind="embedding" if kind == "EMBEDDING" else "other", **frame)

    # A response of the Responses API repeats the request's instructions and tools.
    request = as_object(output) | as_object(input)
    tools = request.get("tools")
    if isinstance(input, list):  # the handler for LangChain adds each tool's definition as a message
        tools = [item["content"] for item in input if _is_a_definition(item)] or tools
        input = [item for item in input if not _is_a_definition(item)]
    return ModelSpan(
        kind="model" if kind == "GENERATION" else "agent",
        model=text_of(observation, "model", "providedModelName", "provided_model_name"),
        prompt=pool.prompt(read_messages(input), tools, first_of(request, "instructions", "system")),
        reply=pool.reply(output),
        usage=usage,
        **frame,
    )


def _is_a_definition(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("role") != "tool" or not isinstance(message.get("content"), dict):
        return False
    return bool(message["content"].keys() & {"function", "parameters", "input_schema"})


def _read_usage(observation: dict[str, Any]) -> Usage | None:
    """Each kind of input is counted apart from `input`, unless the total shows that it is within it."""
    usage = as_object(first_of(observation, "usageDetails", "usage_details")) or as_object(observation.get("usage"))
    counts = {name: float(count) for name, count in usage.items() if str(count).replace(".", "", 1).isdigit()}
    input = first_of(counts, "input", "input_tokens", "prompt_tokens", "promptTokens") or 0
    output = first_of(counts, "output", "output_tokens", "completion_tokens", "completionTokens") or 0
    if counts.get("total") != input + output:
        input = sum(count for name, count in counts.items() if "input" in name) or input
        output = sum(count for name, count in counts.items() if "output" in name) or output
    read = [count for name, count in counts.items() if "cached" in name or "cache_read" in name]
    written = [count for name, count in counts.items() if "cache_creation" in name or "cache_write" in name]
    return read_counts(input, output, max(read, default=None), max(written, default=None))
