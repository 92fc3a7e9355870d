"""Read an agent's request in any of the three APIs, only to count it, label it and find its tool results."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from planfirst.chat_format import content_text, native_calls_in, tool_definition
from planfirst.messages import Message, NativeCall, ToolDefinition, say
from planfirst.models.apis.catalogue import ApiName
from planfirst.util.text import scrub

Block = dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    """A tool's result, where it stands in the request's body."""

    call: NativeCall | None  # that it answers
    block: Block
    field: str

    @property
    def text(self) -> str:
        return content_text(self.block.get(self.field))

    @property
    def is_error(self) -> bool:
        return bool(self.block.get("is_error"))

    def rewrite(self, text: str, *, is_error: bool) -> None:
        self.block[self.field] = text
        if self.block.get("type") == "tool_result":  # only the Messages API marks errors
            self.block["is_error"] = is_error


@dataclass(frozen=True)
class UserText:
    """What the user's side said straight after a turn of the model's, where it stands in the request's body."""

    after: str  # that turn
    message: Block

    @property
    def text(self) -> str:
        return content_text(self.message.get("content"))

    def rewrite(self, text: str) -> None:
        content = self.message["content"]
        if isinstance(content, str):
            self.message["content"] = text
            return
        first, *_ = texts = [part for part in content if "text" in part]
        self.message["content"] = [first | {"text": text}, *(part for part in content if part not in texts)]


@dataclass
class ParsedRequest:
    question: str
    tools: tuple[ToolDefinition, ...]
    results: list[ToolResult] = field(default_factory=list)
    user_texts: list[UserText] = field(default_factory=list)
    _instructions: list[Message] = field(default_factory=list)  # given beside the messages
    _turns: list[Message] = field(default_factory=list)

    @property
    def messages(self) -> tuple[Message, ...]:
        return (*self._instructions, *self._turns)

    @property
    def carried_over(self) -> tuple[Message, ...]:
        """What a later request stands on, if it gives this one's reply as `previous_response_id`."""
        return tuple(self._turns)

    def add_instructions(self, content: Any) -> None:
        if content:
            self._instructions.append(self._system_message(content_text(content)))

    def add_text(self, role: str, content: Any) -> None:
        text = content_text(content)
        if role in ("system", "developer"):
            self._turns.append(self._system_message(text))
        elif role == "assistant":
            self._turns.append(say("assistant", history=text))
        elif any(turn.speaker == "assistant" for turn in self._turns) and self.question not in text:
            self._turns.append(say("user", observation=text))
        else:
            self._turns.append(say("user", question=text))

    def add_message(self, message: Block) -> None:
        last = self._turns[-1] if self._turns else None
        if message["role"] == "user" and last and last.speaker == "assistant" and not last.native_calls:
            self.user_texts.append(UserText(last.text, message))
        self.add_text(message["role"], message.get("content"))

    def add_calls(self, calls: Sequence[NativeCall]) -> None:
        if not (self._turns and self._turns[-1].speaker == "assistant"):
            self._turns.append(Message("assistant", ()))
        self._turns[-1] = replace(self._turns[-1], native_calls=(*self._turns[-1].native_calls, *calls))

    def add_result(self, call_id: str, block: Block, field: str) -> None:
        call_id = scrub(str(call_id or ""))
        self.results.append(result := ToolResult(self._next_call_with(call_id), block, field))
        self._turns.append(replace(say("tool", observation=result.text), answers_call=call_id))

    def add_earlier(self, messages: Iterable[Message]) -> None:
        self._turns += messages

    def _next_call_with(self, call_id: str) -> NativeCall | None:
        """Some servers give parallel calls the same id, or none. Their results then come in their order."""
        answered = 0
        for turn in reversed(self._turns):
            if calls := [call for call in turn.native_calls if call.id == call_id]:
                return calls[min(answered, len(calls) - 1)]
            if turn.speaker == "tool" and turn.answers_call == call_id:
                answered += 1
        return None

    def _system_message(self, text: str) -> Message:
        """One that holds the question is not the same for every task, so no cache could serve it."""
        return say("system", question=text) if self.question in text else say("system", instructions=text)


def parse_request(api: ApiName, body: Block, question: str, earlier: Iterable[Message] = ()) -> ParsedRequest:
    parsed = ParsedRequest(question, tuple(map(tool_definition, body.get("tools") or ())))
    parsed.add_earlier(earlier)
    _READERS[api](body, parsed)
    return parsed


def _read_chat(body: Block, parsed: ParsedRequest) -> None:
    for message in body["messages"]:
        if message["role"] == "tool":
            parsed.add_result(message["tool_call_id"], message, "content")
            continue
        parsed.add_message(message)
        if calls := native_calls_in(message):
            parsed.add_calls(calls)


def _read_responses(body: Block, parsed: ParsedRequest) -> None:
    parsed.add_instructions(body.get("instructions"))
    items = body.get("input") or []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call":
            parsed.add_calls([_call(item["call_id"], item["name"], item["arguments"])])
        elif item.get("type") == "function_call_output":
            parsed.add_result(item["call_id"], item, "output")
        elif "role" in item:
            parsed.add_message(item)


def _read_messages(body: Block, parsed: ParsedRequest) -> None:
    parsed.add_instructions(body.get("system"))
    for turn in body["messages"]:
        content = turn["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        for block in blocks:
            if block["type"] == "tool_result":
                parsed.add_result(block["tool_use_id"], block, "content")
        texts = [block for block in blocks if block["type"] == "text"]
        if texts and len(texts) == len(blocks):
            parsed.add_message(turn)
        elif texts:
            parsed.add_text(turn["role"], texts)
        if uses := [block for block in blocks if block["type"] == "tool_use"]:
            parsed.add_calls([_call(use["id"], use["name"], json.dumps(use["input"])) for use in uses])


def _call(id: object, name: object, arguments: object) -> NativeCall:
    return NativeCall(scrub(str(id or "")), scrub(str(name)), scrub(str(arguments)))


_READERS: dict[ApiName, Callable[[Block, ParsedRequest], None]] = {
    "chat": _read_chat,
    "responses": _read_responses,
    "messages": _read_messages,
}
