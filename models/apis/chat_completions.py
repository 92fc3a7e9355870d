"""OpenAI's Chat Completions, which most other servers speak too."""

import json
from dataclasses import dataclass, field
from typing import Any

from planfirst.messages import Message
from planfirst.models.apis.completion import Completion, is_malformed
from planfirst.models.apis.openai_sdk import END_OF_STREAM, OpenAiApi
from planfirst.models.apis.wire_request import WireRequest, state_for
from planfirst.models.failures import classify

# The fields in which servers give reasoning and want it back, and what stands in where there is none.
_BLANK_REASONING = {
    "reasoning_content": " ",
    "reasoning": " ",
    "reasoning_details": [{"type": "reasoning.text", "text": " "}],
}


class ChatCompletions(OpenAiApi):
    path = "chat/completions"

    def body(self, request: WireRequest) -> dict[str, Any]:
        schema = {"name": "reply", "strict": True, "schema": request.schema}
        return request.completed(
            {
                "model": request.model_name,
                "messages": [_wire_message(message, place, request) for place, message in enumerate(request.messages)],
                request.quirks.cap_field: request.cap,
                "temperature": request.temperature,
                "reasoning_effort": request.sampling.reasoning_effort,
                "service_tier": request.sampling.service_tier,
                "stop": request.stop or None,
                "tools": [tool.as_record() for tool in request.tools] or None,
                "response_format": {"type": "json_schema", "json_schema": schema} if request.schema else None,
                "stream": request.stream or None,
                "stream_options": {"include_usage": True} if request.stream else None,
            }
        )

    def new_completion(self, request: WireRequest) -> Completion:
        return ChatCompletion()


def _wire_message(message: Message, position: int, request: WireRequest) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.speaker, "content": message.text}
    if message.native_calls:
        wire["content"] = message.text or None
        wire["tool_calls"] = [call.as_record() for call in message.native_calls]
    if message.answers_call:
        wire["tool_call_id"] = message.answers_call
    if mark := request.cache_marks.get(position):
        wire["content"] = [{"type": "text", "text": message.text, **mark}]
    if message.speaker == "assistant" and request.tools:
        wire |= {name: _BLANK_REASONING[name] for name in request.quirks.required}
    if "earlier_reasoning" not in request.quirks.left_out:
        wire |= state_for("chat", message) or {}
    return wire


@dataclass
class ChatCompletion(Completion):
    _reasoning_pieces: dict[str, list[Any]] = field(default_factory=dict)  # by field
    _streamed_calls: dict[Any, dict[str, Any]] = field(default_factory=dict)  # by index

    def add(self, document: dict[str, Any]) -> None:
        if document is END_OF_STREAM:
            self.finish_reason = self.finish_reason or (None if self.is_empty else "stop")
            return
        # Usage on every chunk is a running total, so the last one is the bill.
        self.usage = document.get("usage") or (document.get("x_groq") or {}).get("usage") or self.usage
        self.service_tier = document.get("service_tier") or self.service_tier
        choice = (document.get("choices") or [{}])[0]
        self._add_message(choice.get("delta") or choice.get("message") or {}, is_piece=bool(choice.get("delta")))
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if is_malformed(native := choice.get("native_finish_reason")):  # OpenRouter calls that an error of its own
            self.finish_reason = native
        elif error := document.get("error") or choice.get("error"):
            raise classify(200, {"error": error}, {})

    def provider_state(self) -> dict[str, Any]:
        fields = {
            name: _joined_details(pieces) if name == "reasoning_details" else "".join(map(str, pieces))
            for name, pieces in self._reasoning_pieces.items()
        }
        return {"chat": fields} if fields else {}

    def _add_message(self, message: dict[str, Any], *, is_piece: bool) -> None:
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "".join(part.get("text") or "" for part in content if part.get("type", "text") == "text")
        self.add_text(content)
        self.add_reasoning(message.get("reasoning_content") or message.get("reasoning"))
        for name in _BLANK_REASONING:
            if message.get(name):
                self._reasoning_pieces.setdefault(name, []).append(message[name])
        self.refusal += message.get("refusal") or ""
        for call in message.get("tool_calls") or []:
            if is_piece:
                self._add_piece_of_call(call)
            else:
                self.tool_calls.append(call)

    def _add_piece_of_call(self, piece: dict[str, Any]) -> None:
        index, function = piece.pop("index", None), piece.pop("function", None) or {}
        call = self._streamed_calls.get(index)
        # Gemini gives every call the same index.
        if call is None or (piece.get("id") and piece["id"] != call.get("id")):
            call = self._streamed_calls[index] = {"function": {"name": "", "arguments": ""}}
            self.tool_calls.append(call)
        call |= {name: value for name, value in piece.items() if value}
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        arguments = function.get("arguments") or ""
        call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _joined_details(chunks: list[Any]) -> Any:
    """A stream splits the text of a reasoning block among its chunks, and signs it in the last."""
    if len(chunks) == 1:
        return chunks[0]
    blocks: list[dict[str, Any]] = []
    for piece in (piece for chunk in chunks for piece in chunk):
        last = blocks[-1] if blocks else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
        if name and all(last.get(key) == piece.get(key) for key in ("type", "index")):
            text = (last.get(name) or "") + (piece.get(name) or "")
            last |= {key: value for key, value in piece.items() if value} | {name: text}
        else:
            blocks.append(dict(piece))
    return blocks
