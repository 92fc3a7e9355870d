"""LangSmith's runs. One may stand in two rows, for its start and its end."""

from collections.abc import Iterator
from typing import Any

from planfirst.messages import Usage
from planfirst.traces.fields import as_json, as_object, first_of, read_counts, read_time, text_of
from planfirst.traces.formats.logs import read_reported_usage
from planfirst.traces.messages import Pool, read_messages
from planfirst.traces.record import ModelSpan, Span, ToolSpan

NAME = "LangSmith"


def knows(document: dict[str, Any]) -> bool:
    return "run_type" in document or "dotted_order" in document


def read(run: dict[str, Any], pool: Pool) -> Iterator[Span]:
    yield _read_run(run, pool)
    for child in run.get("child_runs") or []:
        yield from read(child, pool)


def _read_run(run: dict[str, Any], pool: Pool) -> Span:
    extra = as_object(run.get("extra"))
    metadata = as_object(extra.get("metadata")) | as_object(first_of(run, "metadata", "custom_metadata"))
    frame: dict[str, Any] = {
        "name": text_of(run, "name"),
        "id": text_of(run, "id", "run_id"),
        "parent": text_of(run, "parent_run_id"),
        "trace": text_of(run, "trace_id"),
        "session": text_of(metadata, "thread_id", "session_id", "conversation_id"),  # a run's own is its project
        "start": read_time(run.get("start_time")),
        "end": read_time(run.get("end_time")),
        "failed": bool(run.get("error")),
    }
    kind, inputs, outputs = run.get("run_type"), as_object(run.get("inputs")), as_object(run.get("outputs"))
    if kind is None and outputs.keys() & {"generations", "choices", "usage_metadata", "usage"}:
        kind = "llm"
    if kind == "tool":
        result = as_json(outputs.get("output", outputs)) if outputs else None
        arguments = as_json(inputs.get("input", inputs))
        return ToolSpan(
            kind="tool", call_id=text_of(extra, "tool_call_id"), arguments=arguments, result=result, **frame
        )
    if kind != "llm":
        return Span(kind="embedding" if kind == "embedding" else "other", **frame)
    request = as_object(extra.get("invocation_params")) | inputs
    messages = read_messages(first_of(inputs, "messages", "input", "contents", "prompts"))
    return ModelSpan(
        kind="model",
        model=text_of(metadata, "ls_model_name") or text_of(request, "model", "model_name"),
        prompt=pool.prompt(messages, request.get("tools"), first_of(request, "instructions", "system")),
        reply=pool.reply(outputs),
        usage=_read_usage(run, outputs, metadata),
        **frame,
    )


def _read_usage(run: dict[str, Any], outputs: dict[str, Any], metadata: dict[str, Any]) -> Usage | None:
    message = outputs.get("generations")
    while isinstance(message, list) and message:
        message = message[0]
    message = as_object(as_object(message).get("message"))
    for place in (message.get("kwargs") or message, outputs, metadata):
        if usage := as_object(place.get("usage_metadata")):
            details = as_object(usage.get("input_token_details"))
            # In another service tier, the name is such as `priority_cache_read`.
            cached = [count for name, count in details.items() if name.endswith("cache_read") and count is not None]
            input, output = usage.get("input_tokens"), usage.get("output_tokens")
            return read_counts(input, output, max(cached, default=None), details.get("cache_creation"))
    reported = outputs.get("usage") or as_object(outputs.get("llm_output")).get("token_usage")
    cached_tokens = as_object(run.get("prompt_token_details")).get("cache_read")
    totals = read_counts(run.get("prompt_tokens"), run.get("completion_tokens"), cached_tokens)
    return read_reported_usage(reported) or totals
