"""OpenAI's Responses API. Nothing is stored on the server: each request carries the whole conversation."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from planfirst.messages import Message
from planfirst.models.apis.completion import Completion, as_tool_call
from planfirst.models.apis.openai_sdk import OpenAiApi
from planfirst.models.apis.wire_request import WireRequest, is_unedited, state_for
from planfirst.models.failures import classify

Item = dict[str, Any]

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Responses(OpenAiApi):
    path = "responses"
    takes_stop_strings = False

    def body(self, request: WireRequest) -> dict[str, Any]:
        effort, marks = request.sampling.reasoning_effort, request.cache_marks
        schema = {"type": "json_schema", "name": "reply", "strict": True, "schema": request.schema}
        # Tools are strict here unless told otherwise, which would make every optional parameter required.
        tools = [{"type": "function", **tool.as_record()["function"], "strict": False} for tool in request.tools]
        items = [_items(message, marks.get(place)) for place, message in enumerate(request.messages)]
        return request.completed(
            {
                "model": request.model_name,
                "input": list(chain.from_iterable(items)),
                "max_output_tokens": request.cap,
                "temperature": request.temperature,
                "reasoning": {"effort": effort} if effort else None,
                "service_tier": request.sampling.service_tier,
                "tools": tools or None,
                "text": {"format": schema} if request.schema else None,
                "store": False,
                "include": None
                if "encrypted_reasoning" in request.quirks.left_out
                else ["reasoning.encrypted_content"],
                "stream": request.stream or None,
            }
        )

    def new_completion(self, request: WireRequest) -> Completion:
        return _Response(cap=request.cap)


def _items(message: Message, mark: dict[str, Any] | None) -> list[Item]:
    if repeated := _repeated_items(message, state_for("responses", message) or []):
        return repeated
    content = [{"type": "input_text", "text": message.text, **mark}] if mark else message.text
    if message.speaker == "tool":
        return [{"type": "function_call_output", "call_id": message.answers_call, "output": content}]
    calls = _call_items(message)
    if calls and not message.text:
        return calls
    return [{"type": "message", "role": message.speaker, "content": content}, *calls]


def _call_items(message: Message) -> list[Item]:
    return [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.native_calls
    ]


def _repeated_items(message: Message, written: list[Item]) -> list[Item]:
    """The model's own items, with the message's text. Reasoning is refused without the item that followed it."""
    if not (message.text or message.native_calls):
        return []
    if is_unedited(message, _answer_text(written), [call["call_id"] for call in _of_type("function_call", written)]):
        return written
    answers = _answers(written)
    if not answers:
        return []
    content = [{"type": "output_text", "text": message.text, "annotations": []}]
    return [*_of_type("reasoning", written), {**answers[0], "content": content}, *_call_items(message)]


def _of_type(kind: str, items: list[Item]) -> list[Item]:
    return [item for item in items if item.get("type") == kind]


def _answers(output: list[Item]) -> list[Item]:
    """The messages that hold the reply's text. Commentary counts only if nothing else was said."""
    messages = _of_type("message", output)
    spoken = [item for item in messages if _text_of(item)]
    return [item for item in spoken if item.get("phase") != "commentary"] or spoken or messages


def _answer_text(output: list[Item]) -> str:
    return "\n".join(map(_text_of, _answers(output)))


def _text_of(item: Item) -> str:
    return "".join(part.get("text") or "" for part in item.get("content") or [])


@dataclass
class _Response(Completion):
    cap: int | None = None
    _output: list[Item] = field(default_factory=list)
    _in_commentary: bool = False  # it is held back, or a plan's steps would start on a draft

    def add(self, document: dict[str, Any]) -> None:
        kind, item = document.get("type"), document.get("item") or {}
        if kind == "response.output_text.delta" and not self._in_commentary:
            self.add_text(document.get("delta") or "")
        elif kind == "response.output_item.added" and item.get("type") == "message":
            self._in_commentary = item.get("phase") == "commentary"
            if self.size and not self._in_commentary:
                self.add_text("\n")
        elif kind == "response.output_item.done":
            self._output.append(item)
        elif kind in _LAST_EVENTS:
            self._add_whole(document["response"])
        elif kind == "error":
            raise classify(200, document, {})
        elif kind is None:
            self._add_whole(document)

    def provider_state(self) -> dict[str, Any]:
        is_plain_text = all(item.get("type") == "message" and not item.get("phase") for item in self._output)
        if is_plain_text or not all(call["id"] for call in self.tool_calls):
            return {}
        return {"responses": self._output}

    def _add_whole(self, response: dict[str, Any]) -> None:
        self.usage, self.service_tier = response.get("usage"), response.get("service_tier")
        if error := response.get("error"):
            raise classify(200, {"error": error}, {})
        self._output = response.get("output") or self._output
        for item in self._output:
            self._add_item(item)
        if text := _answer_text(self._output):  # in place of what a stream gave
            self._content, self.size = [], 0
            self.add_text(text)
        self.finish_reason = self._finish_reason(response)

    def _add_item(self, item: Item) -> None:
        parts = item.get("content") or []
        if item.get("type") == "function_call":
            self.tool_calls.append(as_tool_call(item.get("call_id"), item.get("name"), item.get("arguments")))
        elif item.get("type") == "reasoning":
            self.add_reasoning("\n".join(part.get("text") or "" for part in parts or item.get("summary") or []))
        elif item.get("type") == "message":
            self.refusal += "".join(part.get("refusal") or "" for part in parts)

    def _finish_reason(self, response: dict[str, Any]) -> str | None:
        status = response.get("status")
        if status == "incomplete":
            return str((response.get("incomplete_details") or {}).get("reason") or "error")
        if status not in ("completed", None):
            return "error"
        # llama.cpp calls a reply complete even when it has reached the cap.
        if self.cap and (self.usage or {}).get("output_tokens") == self.cap:
            return "length"
        return "stop" if status or self._output else None
