"""A request that an agent wrote for itself. It goes out as it came, but for the settings that belong to the run."""

import json
import re
from typing import Any

from planfirst.messages import Forwarded, ForwardedReply
from planfirst.models.model import Model
from planfirst.models.quirks import ServerQuirks
from planfirst.util.text import scrub

Body = dict[str, Any]

DEFAULT_EFFORT = "the model's default"

# These are not settings, but what is asked and how the reply is delivered.
_CONTENT = ("messages", "input", "system", "instructions", "tools", "previous_response_id", "stream", "stream_options")
_CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# With one of these, a server may refuse a temperature.
_OWN_SAMPLING = ("temperature", "top_p", "reasoning", "reasoning_effort", "thinking")
# The server's own tools that have a fee, by what shows a use: a reply's item or block, or a request's setting.
_BILLED_TOOLS = {
    **dict.fromkeys(("web_search_call", "web_search_tool_result", "web_search_options"), "web search"),
    **dict.fromkeys(
        ("code_interpreter_call", "code_execution_tool_result", "bash_code_execution_tool_result"), "code execution"
    ),
    "file_search_call": "file search",
    "image_generation_call": "image generation",
    "plugins": "plugins",
}


def forwarded_body(request: Forwarded, model: Model, model_name: str, quirks: ServerQuirks) -> Body:
    body, sampling = json.loads(request.body), model.sampling
    if sampling.temperature is not None and not any(body.get(name) is not None for name in _OWN_SAMPLING):
        body["temperature"] = sampling.temperature
    if "temperature" in quirks.left_out:
        body.pop("temperature", None)
    _set_cap(body, request.api, quirks)
    if sampling.reasoning_effort:
        _set_effort(body, request.api, sampling.reasoning_effort, quirks)
    body.pop("service_tier", None)
    if sampling.service_tier and request.api != "messages":
        body["service_tier"] = sampling.service_tier
    if (
        model.cache_mark == "cache_control"
        and "cache_marks" not in quirks.left_out
        and '"cache_control"' not in request.body
    ):
        body["cache_control"] = {"type": "ephemeral"}
    if request.api == "chat" and body.get("stream") and "stream_options" not in quirks.left_out:
        body["stream_options"] = {**(body.get("stream_options") or {}), "include_usage": True}
    return {**body, **sampling.extra_body, "model": model_name}


def forwarded_options(request: Forwarded, model: Model, quirks: ServerQuirks) -> tuple[str, ...]:
    """Its API and settings, and those of the run's options that it would be sent with."""
    body = forwarded_body(request, model, "", quirks)
    held = {
        "temperature": "temperature" in body,
        "cache_marks": model.cache_mark == "cache_control",
        "stream_options": "stream_options" in body,
        "disabled_thinking": model.turns_thinking_off,
    }
    ours = (name for name, is_held in held.items() if is_held and name not in quirks.left_out)
    names = [*_settings_in(body), *(["tools"] if body.get("tools") else [])]
    return (f"forwarded {request.api}: {' '.join(sorted(names))}", *ours)


def own_setting_named(body: str, error: str) -> str | None:
    """The first of a request's own settings that an error names in quotes, as servers do a parameter."""
    names = _settings_in(json.loads(body)).keys() - {"model", "max_tokens"}
    quoted = re.findall(r"""(?<=['"`])\w+(?=\\?['"`.])""", error.partition("HTTP")[2])
    return next((name for name in quoted if name in names), None)


def _set_cap(body: Body, api: str, quirks: ServerQuirks) -> None:
    """The agent's own stands if it is the lower. A budget reserves for the run's."""
    given = [body.pop(name, None) for name in _CAP_FIELDS]
    if caps := [cap for cap in (*given, quirks.cap) if isinstance(cap, int) and cap > 0]:
        body[{"chat": quirks.cap_field, "responses": "max_output_tokens"}.get(api, "max_tokens")] = min(caps)


def _set_effort(body: Body, api: str, effort: str, quirks: ServerQuirks) -> None:
    if api == "chat":
        body["reasoning_effort"] = effort
    elif api == "responses":
        body["reasoning"] = {**(body.get("reasoning") or {}), "effort": effort}
    elif effort == "none":
        body["thinking"] = {"type": quirks.thinking_off}
    else:
        body["thinking"] = {"type": "adaptive"}
        body["output_config"] = {**(body.get("output_config") or {}), "effort": effort}
        for message in _messages_with_effort(body):
            message["output_config"]["effort"] = effort


def effort_in(body: Body) -> str:
    """The reasoning effort that a request asks for, in any of the three APIs."""
    thinking = _field(body, "thinking", "type")
    if thinking in ("disabled", "between_tools"):
        return "none"
    if thinking == "enabled" and (budget := _field(body, "thinking", "budget_tokens")):
        return f"{budget} thinking tokens"
    latest = [body, *_messages_with_effort(body)][-1]
    effort = _field(latest, "output_config", "effort") or _field(body, "reasoning", "effort")
    return str(effort or body.get("reasoning_effort") or thinking or DEFAULT_EFFORT)


def _messages_with_effort(body: Body) -> list[Body]:
    """In the Messages API, a system message may change the effort."""
    return [message for message in body.get("messages") or () if _field(message, "output_config", "effort")]


def _field(body: Body, name: str, key: str) -> Any:
    value = body.get(name)
    return value.get(key) if isinstance(value, dict) else None


class ReplyRecorder:
    """Keeps a reply as the server wrote it, to be handed on."""

    def __init__(self, request: Forwarded, sent: Body) -> None:
        given = json.loads(request.body)
        self._api = request.api
        self._given, self._sent = _settings_in(given), _settings_in(sent)
        self._effort = scrub(effort_in(sent))
        self._wants_usage = bool((given.get("stream_options") or {}).get("include_usage"))
        self._pieces: list[str] = []
        self._kinds: list[str] = []  # of its items and blocks
        self._is_stream = False
        self._id = ""

    def add_whole(self, document: Body) -> None:
        self._id = str(document.get("id"))
        self._pieces.append(json.dumps(document))
        self._note_kinds(document.get("output") or document.get("content"))

    def add_event(self, event: Body) -> None:
        self._is_stream = True
        if self._api != "chat":
            self._id = str((event.get("response") or {}).get("id") or self._id)
            self._note_kinds([event.get("item"), event.get("content_block")])
            self._note_kinds(_field(event, "response", "output"))
            if event.get("type") != "[DONE]":
                self._pieces.append(f"event: {event.get('type')}\ndata: {json.dumps(event)}\n\n")
        elif event.get("choices") or (self._wants_usage and event.get("usage")):  # it may not expect a chunk with none
            self._pieces.append(f"data: {json.dumps(event)}\n\n")

    def _note_kinds(self, parts: Any) -> None:
        if isinstance(parts, list):
            self._kinds += [str(part.get("type")) for part in parts if isinstance(part, dict)]

    def reply(self) -> ForwardedReply:
        given, sent = self._given, self._sent
        billed = {_BILLED_TOOLS[name] for name in (*self._kinds, *sent) if name in _BILLED_TOOLS}
        ending = "data: [DONE]\n\n" if self._is_stream and self._api == "chat" else ""
        return ForwardedReply(
            "".join(self._pieces) + ending,
            self._is_stream,
            self._id,
            kept=tuple(name for name in given if sent.get(name) == given[name]),
            replaced=tuple(name for name in given if sent.get(name) != given[name]),
            added=tuple(name for name in sent if name not in given),
            effort=self._effort,
            billed_tools=tuple(sorted(billed)),
        )


def _settings_in(body: Body) -> Body:
    settings = {name: value for name, value in body.items() if name not in _CONTENT and value not in (None, [])}
    return {"max_tokens" if name in _CAP_FIELDS else name: value for name, value in settings.items()}
