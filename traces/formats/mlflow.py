"""MLflow's traces. Their spans are OpenTelemetry's, and every attribute is itself JSON."""

from collections.abc import Iterator
from typing import Any

from planfirst.traces.fields import as_json, as_object, decoded, first_of, read_counts, text_of
from planfirst.traces.formats.logs import read_reported_usage
from planfirst.traces.formats.otel import read_frame
from planfirst.traces.messages import Pool, read_messages
from planfirst.traces.record import ModelSpan, Span, ToolSpan

NAME = "MLflow"

_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def knows(document: dict[str, Any]) -> bool:
    return "info" in document and isinstance(document.get("data"), dict)


def read(document: dict[str, Any], pool: Pool) -> Iterator[Span]:
    metadata = as_object(first_of(document["info"], "trace_metadata", "request_metadata"))
    for span in document["data"]["spans"]:
        yield _read_span(span, text_of(metadata, "mlflow.trace.session"), pool)


def _read_span(span: dict[str, Any], session: str, pool: Pool) -> Span:
    frame = read_frame(span, session)
    kind = decoded(span["attributes"].get("mlflow.spanType"))
    if kind not in ("TOOL", "CHAT_MODEL", "LLM"):
        return Span(kind="embedding" if kind == "EMBEDDING" else "other", **frame)
    attributes = {name: decoded(value) for name, value in span["attributes"].items()}
    input, output = attributes.get("mlflow.spanInputs"), attributes.get("mlflow.spanOutputs")
    if kind == "TOOL":
        result = None if output is None else as_json(output)
        call_id = text_of(attributes, "tool_call_id")
        return ToolSpan(kind="tool", call_id=call_id, arguments=as_json(input or ""), result=result, **frame)
    request = attributes | as_object(attributes.get("invocation_params")) | as_object(input)
    response, counts = as_object(output), as_object(attributes.get("mlflow.chat.tokenUsage"))
    tools = first_of(request, "mlflow.chat.tools", "tools")
    return ModelSpan(
        kind="model",
        model=text_of(request, "mlflow.llm.model", "model") or text_of(response, "model"),
        prompt=pool.prompt(read_messages(input), tools, first_of(request, "instructions", "system")),
        reply=pool.reply(output),
        usage=read_reported_usage(response.get("usage")) or read_counts(*map(counts.get, _COUNTS)),
        response_id=text_of(response, "id"),
        **frame,
    )
