"""What goes to a model, and what comes back, in a form that belongs to no provider."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal, cast

from planfirst.util.text import digest

Label = Literal["instructions", "examples", "question", "history", "observation"]
FIXED_LABELS = ("instructions", "examples")  # the same for every task
Speaker = Literal["system", "user", "assistant", "tool"]

# `stop_in_reasoning`: our stop string fired while the model was still thinking, so the reply is useless.
# `malformed`: the server could not parse what the model wrote, usually a native call, so the reply is empty.
Finish = Literal["stop", "length", "refused", "stop_in_reasoning", "malformed"]

# Frameworks fill these with new ids each time, and they change no reply.
_ONLY_LABELS = ("metadata", "prompt_cache_key", "safety_identifier", "user")

LineListener = Callable[[str, float], None]  # takes a whole line of a streamed reply, and the seconds it took
TextListener = Callable[[str, bool], None]  # takes all of its text so far, and whether reasoning came before that


@dataclass(frozen=True)
class Part:
    label: Label
    text: str


@dataclass(frozen=True)
class ToolDefinition:
    """A tool, as it is offered for native calls."""

    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON Schema

    def as_record(self) -> dict[str, Any]:
        """The form that is hashed and counted. The keys of stored runs depend on it, so it may never change."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class NativeCall:
    """A tool call that a model made through its API's own mechanism, and not in its text."""

    id: str  # empty if the server gave none
    name: str
    arguments: str  # JSON as the model wrote it, so it may be invalid
    # The server's own JSON for this call. Agents never read it; some servers want its signatures back.
    provider_state: str = ""

    def as_record(self) -> dict[str, Any]:
        """The form that is hashed and counted. The keys of stored runs depend on it, down to its order."""
        state = json.loads(self.provider_state) if self.provider_state else {"function": None}
        if not isinstance(state, dict):
            state = {}
        function = {"name": self.name, "arguments": self.arguments}
        return {**state, "id": self.id, "type": "function", "function": function}


def as_json(items: Sequence[ToolDefinition | NativeCall]) -> str:
    return json.dumps([item.as_record() for item in items]) if items else ""


@dataclass(frozen=True)
class Message:
    """A chat message, in labelled parts so that its tokens can be traced to their source."""

    speaker: Speaker
    parts: tuple[Part, ...]
    native_calls: tuple[NativeCall, ...] = ()
    answers_call: str = ""  # the id of the native call that a tool message answers
    provider_state: str = ""  # of the reply that this message repeats

    @cached_property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts)

    @cached_property
    def calls_json(self) -> str:
        return as_json(self.native_calls)

    @cached_property
    def key(self) -> str:
        parts = [(part.label, part.text) for part in self.parts]
        state = [self.provider_state] if self.provider_state else []
        return digest(self.speaker, parts, self.calls_json, self.answers_call, *state)

    def with_key(self, key: str) -> "Message":
        """For one that is read back from under its key, which then need not be worked out again."""
        vars(self)["key"] = key
        return self


def say(speaker: Speaker, /, **parts: str) -> Message:
    """Build a message whose keywords label its parts: `say("user", observation=..., question=...)`."""
    return Message(speaker, tuple(Part(cast(Label, label), text) for label, text in parts.items() if text))


def extended(message: Message, /, **parts: str) -> Message:
    return replace(message, parts=message.parts + say(message.speaker, **parts).parts)


def example_turns(*texts: str) -> list[Message]:
    """Write a worked example as turns that alternate between the user and the model."""
    return [say("assistant" if index % 2 else "user", examples=text) for index, text in enumerate(texts)]


EMBEDDINGS = "embeddings"  # the `api` of a forwarded request for them


@dataclass(frozen=True)
class Forwarded:
    """A request that an agent wrote for itself, and sent to the proxy."""

    api: str
    body: str  # JSON
    beta: str = ""  # its anthropic-beta header
    unseen_tokens: int | None = 0  # the most input that it can add by naming it, such as a file. None: any amount

    @property
    def key(self) -> str:
        body = {name: value for name, value in json.loads(self.body).items() if name not in _ONLY_LABELS}
        return digest(self.api, body, self.beta)


@dataclass(frozen=True, slots=True)
class ForwardedReply:
    body: str = ""  # as the server wrote it. A trace does not keep this
    is_stream: bool = False
    id: str = ""
    # The names of the request's settings, by what became of them.
    kept: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    effort: str = ""  # the reasoning effort that was sent. Empty if it was not recorded
    billed_tools: tuple[str, ...] = ()  # that the server ran for it, and charges for beside the tokens


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    stop: tuple[str, ...] = ()
    temperature: float | None = None  # None: the run's
    tools: tuple[ToolDefinition, ...] = ()
    schema: str = ""  # the JSON Schema that the reply must follow, as JSON
    stream: bool = False
    may_grow: bool = False  # a later call may repeat this prompt and add to it, so it is worth caching whole
    forwarded: Forwarded | None = None  # what is really sent. The other fields then serve only to count and show it
    on_text: TextListener | None = None

    @cached_property
    def tools_json(self) -> str:
        return as_json(self.tools)

    @property
    def embedding_model(self) -> str | None:
        """The name of the one that it asks for, if it asks for embeddings."""
        if self.forwarded is None or self.forwarded.api != EMBEDDINGS:
            return None
        return str(json.loads(self.forwarded.body)["model"])

    @property
    def fixed_messages(self) -> tuple[Message, ...]:
        """The instructions and examples that open it."""
        return tuple(
            takewhile(lambda message: all(part.label in FIXED_LABELS for part in message.parts), self.messages)
        )

    @cached_property
    def key(self) -> str:
        """A new field may join this only when it is set, so that the keys of stored replies stay valid."""
        if self.forwarded:
            return self.forwarded.key
        keys = [message.key for message in self.messages]
        return digest(keys, self.stop, self.temperature, self.tools_json, self.schema, self.stream)


@dataclass(frozen=True, slots=True)
class Usage:
    input: int  # cached tokens included
    output: int  # reasoning included
    cached: int | None = None  # None: the server did not say
    reasoning: int | None = None
    cache_written: int = 0
    estimated: bool = False
    service_tier: str = ""  # such as "flex". Empty if the server named none
    charged: float | None = None  # dollars, where the server says what it charged
    cache_written_for_an_hour: int = 0  # of those written


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    usage: Usage
    seconds: float
    finish: Finish = "stop"
    reasoning: str = ""
    native_calls: tuple[NativeCall, ...] = ()
    line_seconds: tuple[float, ...] = ()  # when each whole line of a streamed reply arrived
    # JSON that must go back with it, such as signed reasoning, under the name of the API that wrote it.
    provider_state: str = ""
    parse_error: str = ""  # what the server said of a `malformed` reply
    forwarded: ForwardedReply | None = None
    reasoning_was_unmarked: bool = False  # it had no opening tag, so it looked like text until it ended
    refusal_category: str = ""  # the policy that a `refused` reply fell under, if the server named one

    def as_message(self) -> Message:
        """The reply as the next request repeats it, with its reasoning."""
        parts = say("assistant", history=self.text).parts
        return Message("assistant", parts, self.native_calls, "", self.provider_state)

    def as_said(self, text: str) -> Message:
        """The same with only this of its text, and no call. Its reasoning goes back with it."""
        return replace(say("assistant", history=text or "(nothing)"), provider_state=self.provider_state)

    @property
    def reached_the_runs_cap(self) -> bool:
        """And not a lower one that an external agent set for itself."""
        return self.finish == "length" and not (self.forwarded and "max_tokens" in self.forwarded.kept)

    @property
    def function_calls(self) -> str:
        """The native calls as the server wrote them, for people to read."""
        if not self.native_calls:
            return ""
        return f"[{', '.join(call.provider_state for call in self.native_calls)}]"
