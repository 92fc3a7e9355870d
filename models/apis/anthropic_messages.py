"""Anthropic's Messages API, through the anthropic SDK."""

import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import anthropic
import httpx2

from planfirst.arguments import literal
from planfirst.messages import Message
from planfirst.models.apis.completion import Completion, as_tool_call
from planfirst.models.apis.http_api import HttpApi
from planfirst.models.apis.transport import SDK_OPTIONS, custom_header_names
from planfirst.models.apis.wire_request import WireRequest, is_unedited, state_for
from planfirst.models.failures import Failure, classify
from planfirst.models.model import Model
from planfirst.models.providers import Address
from planfirst.util.network import http_options
from planfirst.util.text import digest

Block = dict[str, Any]


class AnthropicMessages(HttpApi):
    def __init__(self, model: Model, address: Address) -> None:
        super().__init__(model, address)
        root = address.base_url.removesuffix("/v1")  # Anthropic's own base URLs are written without it
        self._url = f"{root}/v1/messages"
        self._sdk = anthropic.AsyncAnthropic(
            base_url=root,
            api_key=address.key or "none",  # given none, the SDK would send ANTHROPIC_API_KEY to anyone
            default_headers=_headers(address),
            http_client=anthropic.DefaultAioHttpClient(**http_options(root)),
            open_telemetry=False,
            **SDK_OPTIONS,
        )

    def body(self, request: WireRequest) -> dict[str, Any]:
        conversation = _conversation(request)
        effort = request.sampling.reasoning_effort
        output: dict[str, Any] = {"effort": effort} if effort not in (None, "none") else {}
        if request.schema:
            # Anthropic refuses some bounds, such as maxItems. Its SDK moves them into the description.
            output["format"] = {"type": "json_schema", "schema": anthropic.transform_schema(request.schema)}
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
        return request.completed(
            {
                "model": request.model_name,
                "system": conversation.system or None,
                "messages": conversation.turns,
                "max_tokens": request.cap,
                "temperature": request.temperature,
                "thinking": {"type": request.quirks.thinking_off if effort == "none" else "adaptive"}
                if effort
                else None,
                "output_config": output or None,
                "stop_sequences": request.stop or None,
                "tools": tools or None,
                "stream": request.stream or None,
            }
        )

    def new_completion(self, request: WireRequest) -> Completion:
        return _AnthropicMessage(prefix=_conversation(request).digest)

    async def post(self, body: dict[str, Any], headers: dict[str, str]) -> httpx2.Response:
        streamed = bool(body.get("stream"))
        return await self._sdk.post(
            self._url, cast_to=httpx2.Response, body=body, stream=streamed, options={"headers": headers}
        )

    async def events(self, response: httpx2.Response) -> AsyncGenerator[Any]:
        async with anthropic.AsyncStream(cast_to=object, response=response, client=self._sdk) as events:
            async for event in events:
                yield event

    def server_failure(self, error: Exception) -> Failure | None:
        if isinstance(error, anthropic.APIStatusError):
            return classify(error.status_code, error.body or "", error.response.headers)
        return None

    async def close(self) -> None:
        await self._sdk.close()


def _headers(address: Address) -> dict[str, Any]:
    headers: dict[str, Any] = {}
    if address.key_variable != "ANTHROPIC_API_KEY":
        headers |= dict.fromkeys(custom_header_names("ANTHROPIC_CUSTOM_HEADERS"), anthropic.Omit())
        headers |= {"X-Api-Key": address.key or "none", "Authorization": f"Bearer {address.key or 'none'}"}
    return headers


@dataclass(frozen=True)
class _Conversation:
    system: list[Block]
    turns: list[dict[str, Any]]  # they alternate, and the results of parallel calls share one
    digest: str  # of all that the reply's thinking will be bound to. Cache marks are no part of that


def _conversation(request: WireRequest) -> _Conversation:
    """Signed thinking is refused after any prefix but the one that it was made on, so it is then left out."""
    system: list[Block] = []
    turns: list[dict[str, Any]] = []
    prefix = digest(request.model_name, [tool.as_record() for tool in request.tools])
    for position, message in enumerate(request.messages):
        blocks = _blocks(message)
        if blocks and state_for("prefix", message) == prefix:
            blocks = _with_thinking(message, blocks)
        is_system = message.speaker == "system" and not turns and position < len(request.messages) - 1
        role = "assistant" if message.speaker == "assistant" else "user"
        prefix = digest(prefix, is_system, role, blocks)
        if mark := request.cache_marks.get(position):
            blocks[-1] |= mark
        if is_system:
            system += blocks
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return _Conversation(system, turns, prefix)


def _with_thinking(message: Message, blocks: list[Block]) -> list[Block]:
    """Thinking is bound to the text before it too, so an edited message keeps only the thinking that opens it."""
    written: list[Block] = state_for("messages", message)
    text = "".join(block["text"] for block in written if block.get("type") == "text")
    if is_unedited(message, text, [block.get("id", "") for block in written if block.get("type") == "tool_use"]):
        return written
    return [*takewhile(_is_thinking, written), *blocks]


def _is_thinking(block: Block) -> bool:
    return "thinking" in block.get("type", "")


def _blocks(message: Message) -> list[Block]:
    if message.speaker == "tool":
        return [{"type": "tool_result", "tool_use_id": message.answers_call, "content": message.text}]
    blocks: list[Block] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    for call in message.native_calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": _as_input(call.arguments)})
    return blocks


def _as_input(arguments: str) -> dict[str, Any]:
    return value if isinstance(value := literal(arguments), dict) else {}


@dataclass
class _AnthropicMessage(Completion):
    prefix: str = ""  # the digest of the conversation that it answers
    _blocks: dict[int, Block] = field(default_factory=dict)
    _open: dict[int, dict[str, list[str]]] = field(default_factory=dict)  # the streamed pieces of each block, by field
    _usage_at_start: dict[str, Any] = field(default_factory=dict)

    def add(self, document: dict[str, Any]) -> None:
        match document.get("type"):
            case "message_start":
                self._usage_at_start = document["message"].get("usage") or {}
            case "content_block_start":
                self._start_block(document["index"], document["content_block"])
            case "content_block_delta":
                self._add_piece(document["index"], document["delta"])
            case "message_delta":
                self._end(document["delta"], document.get("usage"))
            case "message" | "error" | None:
                if error := document.get("error"):
                    raise classify(200, {"error": error}, {})
                for index, block in enumerate(document.get("content") or []):
                    self._start_block(index, block)
                self._end(document, document.get("usage"))

    def provider_state(self) -> dict[str, Any]:
        """Signed thinking must go back as it came, in its place among the other blocks."""
        blocks = [block for block in self._blocks.values() if block.get("type") != "text" or block["text"].strip()]
        return {"messages": blocks, "prefix": self.prefix} if any(map(_is_thinking, blocks)) else {}

    def _start_block(self, index: int, block: Block) -> None:
        self._blocks[index], self._open[index] = block, {}
        if block.get("type") == "text":
            self.add_text(block.setdefault("text", ""))

    def _add_piece(self, index: int, delta: dict[str, Any]) -> None:
        for name in ("text", "thinking", "signature", "partial_json"):
            if piece := delta.get(name):
                self._open[index].setdefault(name, []).append(piece)
        self.add_text(delta.get("text") or "")

    def _end(self, ending: dict[str, Any], usage: dict[str, Any] | None) -> None:
        self.finish_reason = ending.get("stop_reason") or self.finish_reason
        self.refusal_category = str((ending.get("stop_details") or {}).get("category") or self.refusal_category)
        given = {name: value for name, value in (usage or {}).items() if value is not None}
        self.usage = (self.usage or self._usage_at_start) | given
        # Its `service_tier` is reserved capacity, which changes no price.
        self.service_tier = "fast" if self.usage.get("speed") == "fast" else None
        for index in list(self._open):
            self._close_block(index)

    def _close_block(self, index: int) -> None:
        block = self._blocks[index]
        for name, pieces in self._open.pop(index).items():
            block[name] = (block.get(name) or "") + "".join(pieces)
        self.add_reasoning(block.get("thinking"))
        if block.get("type") == "tool_use":
            arguments = block.pop("partial_json", None)
            if arguments:
                block["input"] = _as_input(arguments)
            arguments = arguments or json.dumps(block.get("input") or {}, ensure_ascii=False)
            self.tool_calls.append(as_tool_call(block.get("id"), block.get("name"), arguments))
