"""What an agent did, in a form that belongs to no tracing system."""

import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from planfirst.messages import Speaker, ToolDefinition, Usage

_LETTERS = f"{string.ascii_letters} ".encode()


def estimate_tokens(text: str) -> float:
    """No tokenizer is fetched. Prose takes five letters a token, and digits and JSON's signs fewer than two."""
    data = text.encode("utf-8", "replace")
    others = len(data.translate(None, _LETTERS))
    return 0.19 * (len(data) - others) + 0.55 * others


class Call(NamedTuple):
    """A tool call, as a model asked for it."""

    id: str
    name: str
    arguments: str  # usually JSON


@dataclass(frozen=True, slots=True, eq=False)
class Message:
    """A `Pool` keeps one of each, so equal messages are the same object."""

    role: Speaker
    text: str
    calls: tuple[Call, ...]
    answers: str  # the id of the call that this is the result of
    is_error: bool
    tokens: float  # estimated


@dataclass(frozen=True, slots=True, eq=False)
class History:
    """A list of messages, as its last one and the history before it. Calls that repeat a history share it."""

    before: "History | None"
    last: Message
    length: int
    tokens: float  # estimated, for all of its messages
    result_tokens: float  # the part of them that tools gave
    call_tokens: float  # and the part that called tools

    def backwards(self) -> Iterator["History"]:
        """Itself, and each shorter history that it begins with."""
        history: History | None = self
        while history:
            yield history
            history = history.before


@dataclass(frozen=True, slots=True, eq=False)
class Toolset:
    """The tools that a call was offered."""

    definitions: tuple[ToolDefinition, ...]
    tokens: dict[str, float]  # estimated, by name
    total_tokens: float


@dataclass(frozen=True, slots=True)
class Prompt:
    instructions: Message | None  # kept apart, since a timestamp in them must not hide that a history goes on
    tools: Toolset | None
    history: History | None


@dataclass(slots=True, eq=False, kw_only=True)
class Span:
    """One recorded piece of work. Its ids are empty where a format has none."""

    # An agent's span matters only for its usage, and any other only for where it stands among its parents.
    kind: Literal["model", "tool", "agent", "embedding", "other"]
    name: str = ""
    id: str = ""
    parent: str = ""
    trace: str = ""
    session: str = ""
    start: float | None = None  # seconds since 1970
    end: float | None = None
    failed: bool = False

    @property
    def seconds(self) -> float | None:
        if self.start is None or self.end is None or self.end < self.start:
            return None
        return self.end - self.start


@dataclass(slots=True, eq=False, kw_only=True)
class RequestSpan(Span):
    """A request to a shipped agent of ours: what its user saw, whatever its architecture sent to the model."""

    request_id: str  # one that paused has a span for each part
    architecture: str
    reads: tuple[str, ...]  # the tools that do not write
    prompt: Prompt
    reply: Message | None


@dataclass(slots=True, eq=False, kw_only=True)
class ModelSpan(Span):
    model: str = ""
    prompt: Prompt
    reply: Message | None = None
    usage: Usage | None = None
    response_id: str = ""
    continues: str = ""  # the id of the response whose history the server keeps
    is_kept_in_session: bool = False  # the server keeps the history, and the session's last call ends it
    inferred_from: History | None = None  # the whole conversation, in a log that has no record of each call
    is_inside_a_tool: bool = False  # it is a sub-agent's, so its time is part of that tool's
    request: RequestSpan | None = None  # that it served

    @property
    def offered_tools(self) -> Toolset | None:
        """A planner is told of them in words."""
        return (self.request or self).prompt.tools


@dataclass(slots=True, eq=False, kw_only=True)
class ToolSpan(Span):
    call_id: str = ""
    arguments: str = ""
    result: str | None = None
    request: RequestSpan | None = None


@dataclass(slots=True, eq=False)
class ToolCall:
    name: str
    arguments: str
    result: str | None  # None if it was not recorded
    is_marked_failed: bool
    seconds: float | None


@dataclass(slots=True, eq=False)
class Step:
    """A model call, and the tool calls that it asked for."""

    call: ModelSpan
    previous: "Step | None"  # whose messages it goes on from
    tool_calls: list[ToolCall] = field(default_factory=list)


Turn = list[Step]  # what one agent did about one message


def what_was_asked(turn: Turn) -> Prompt:
    call = turn[0].call
    return call.request.prompt if call.request else call.prompt


@dataclass(slots=True)
class Conversation:
    turns: list[Turn]
    other_tool_calls: list[ToolCall]  # made by code, or by a reply that was not recorded

    @property
    def steps(self) -> Iterator[Step]:
        for turn in self.turns:
            yield from turn

    @property
    def tool_calls(self) -> Iterator[ToolCall]:
        for step in self.steps:
            yield from step.tool_calls
        yield from self.other_tool_calls
