"""Message logs in the three APIs' formats: a request with its response, or a whole conversation."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from uuid import uuid4

from planfirst.messages import Usage
from planfirst.models.usage import read_charge, read_usage
from planfirst.traces.fields import as_object, decoded, first_of, read_time, text_of
from planfirst.traces.messages import Pool, Said, read_messages
from planfirst.traces.record import ModelSpan, Prompt, Span, ToolSpan

NAME = "message log"

_REQUESTS = ("request", "request_body", "responses_create_params")
_RESPONSES = ("response", "response_body")
_SESSIONS = ("session_id", "conversation_id", "thread_id")


def knows(document: dict[str, Any]) -> bool:
    if not document.keys() & {"messages", *_REQUESTS, *_RESPONSES}:
        return False
    return first_of(_request_of(document), "messages", "input", "contents") is not None


def read(document: dict[str, Any], pool: Pool) -> Iterator[Span]:
    request = _request_of(document)
    written = decoded(first_of(request, "messages", "input", "contents"))
    tools, instructions = first_of(request, "tools", "functions"), first_of(request, "system", "instructions")
    response = _response_of(document)
    frame: dict[str, Any] = {
        "kind": "model",
        "model": text_of(response, "model") or text_of(request, "model"),
        "session": text_of(document, *_SESSIONS) or text_of(as_object(document.get("metadata")), *_SESSIONS),
    }
    usage = read_reported_usage(response.get("usage") or document.get("usage"))
    if usage and response.get("service_tier"):
        usage = replace(usage, service_tier=text_of(response, "service_tier"))
    if not document.keys() & {*_REQUESTS, *_RESPONSES}:
        messages = read_messages(written)
        opening = pool.prompt([said for said in messages if said.role == "system"][:1], tools, instructions)
        yield from _read_conversation(opening, messages, _usage_of_each(written) or [usage], frame, pool)
        return
    prompt, output = pool.prompt(read_messages(written), tools, instructions), read_messages(response, "assistant")
    if any(said.role == "tool" for said in output):  # the response holds a whole loop
        yield from _read_conversation(prompt, output, [usage], frame, pool)
        return
    start, end = _read_times(document, response)
    kept_in = request.get("conversation") or ""
    frame["session"] = str(kept_in["id"] if isinstance(kept_in, dict) else kept_in) or frame["session"]
    yield ModelSpan(
        prompt=prompt,
        reply=pool.message(output[0]) if output else None,
        usage=usage,
        response_id=text_of(response, "id"),
        continues=text_of(request, "previous_response_id"),
        is_kept_in_session=bool(kept_in),
        start=start,
        end=end,
        failed=bool(response.get("error") or document.get("error")),
        **frame,
    )


def read_reported_usage(written: Any) -> Usage | None:
    """As a model's server reports it."""
    if not written:
        return None
    usage = read_usage(written, 0, 0)
    if not usage.input:
        return None
    charged = read_charge(written)
    return usage if charged is None else replace(usage, charged=charged)


def _request_of(document: dict[str, Any]) -> dict[str, Any]:
    request = as_object(first_of(document, *_REQUESTS)) or document
    return as_object(request.get("body")) or request


def _response_of(document: dict[str, Any]) -> dict[str, Any]:
    response = decoded(first_of(document, *_RESPONSES))
    if isinstance(response, dict):
        response = decoded(response.get("body", response))
    if isinstance(response, str) and response.startswith(("data:", "event:")):
        response = [decoded(line[5:].strip()) for line in response.split("\n") if line.startswith("data:")]
    if isinstance(response, list) and any(map(_is_an_event, response)):
        return _join_stream(filter(_is_an_event, response))
    return response if isinstance(response, dict) else {"output": response}


def _is_an_event(item: Any) -> bool:
    return isinstance(item, dict) and ("choices" in item or str(item.get("type")).startswith(("response.", "message_")))


def _join_stream(events: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Its deltas are left out, since the next request repeats what they said."""
    response: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    for event in events:
        whole = first_of(event, "response", "message") or event
        response |= {name: value for name, value in whole.items() if value and name not in ("choices", "type", "role")}
        usage |= {name: count for name, count in (whole.get("usage") or {}).items() if count}
    return response | {"usage": usage}


def _read_times(document: dict[str, Any], response: dict[str, Any]) -> tuple[float | None, float | None]:
    start = first_of(document, "start_time", "startTime", "timestamp") or first_of(response, "created", "created_at")
    return read_time(start), read_time(first_of(document, "end_time", "endTime"))


def _usage_of_each(messages: Any) -> list[Usage | None]:
    """Some logs keep a call's usage with the message that it wrote."""
    written = [each.get("usage") for each in messages if isinstance(each, dict) and each.get("role") == "assistant"]
    return list(map(read_reported_usage, written)) if any(written) else []


def _read_conversation(
    opening: Prompt, messages: list[Said], usages: list[Usage | None], frame: dict[str, Any], pool: Pool
) -> list[Span]:
    """Each message of the assistant's took a call, unless it is a greeting. `usages` are those of the last calls."""
    calls: list[ModelSpan] = []
    last_results: list[Said] = []
    history, trace = opening.history, uuid4().hex
    for said in messages:
        if said.role == "system" and not history:
            continue
        message = pool.message(said)
        if said.role == "assistant" and (history or said.calls):
            calls.append(ModelSpan(prompt=replace(opening, history=history), reply=message, trace=trace, **frame))
            last_results.clear()
        elif said.role == "tool":
            last_results.append(said)
        history = pool.extended(history, message)
    for call in calls:
        call.inferred_from = history
    for call, usage in zip(reversed(calls), reversed(usages), strict=False):
        call.usage = usage
    # No later call shows these results.
    asked = calls[-1].reply.calls if calls and calls[-1].reply else ()
    unread = [
        ToolSpan(kind="tool", name=call.name, call_id=call.id, result=said.text, failed=said.is_error, trace=trace)
        for call in asked
        for said in last_results
        if said.answers == call.id and call.id
    ]
    return [*calls, *unread]
