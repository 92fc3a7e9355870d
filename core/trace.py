"""The typed events that an episode leaves. Every reported figure is computed from these."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, Literal, cast, get_args

from pydantic import Field

from planfirst.errors import Reason, Status
from planfirst.messages import Message, NativeCall, Reply, Usage
from planfirst.toolspec import EnvironmentState
from planfirst.util.values import data_of

# Whose failure a tool call was: the agent's (`bad_call`), the tool's own (`real`), or ours (`injected`).
# In a replay, it is nobody's if no recording holds its result (`unrecorded`). In a service, a person may have
# `declined` it.
Failure = Literal["bad_call", "real", "injected", "unrecorded", "declined"]

# What became of a write. One that `failed` raised an error, and may have written first.
WriteOutcome = Literal["done", "failed", "not_made", "unknown"]

SCRIPT = "script"

# These are stored and exported, so one may be added but never renamed.
NoteKind = Literal[
    "approval",  # a shipped agent would have paused here, for these calls
    "asked_again",  # a stop string cut the reasoning short
    "broken_plan",
    "custom",  # written by a user's own agent
    "draft",  # one trial's answer
    "dropped",  # text that was paid for and not used
    "fallback",
    "fault_not_imitated",  # an agent's own tool could not be given the fault
    "format_repair",
    "handed_off",
    "invalid",
    "kept",  # not handed off
    "no_tests",
    "not_repeated",  # a later attempt asked for a write that stands already
    "not_served",  # the proxy refused a request that it cannot meter
    "out_of_steps",  # a reply in a conversation was a last guess
    "plan_cut_off",
    "plan_repair",
    "reply",  # to the user, in a conversation
    "restart",
    "result_cut",  # a model read only part of what code gave
    "script_failed",
    "sent_back",
    "skipped",
    "steered",
    "step_failed",
    "step_result",  # of a step in Python
    "tests_failed",
    "tests_passed",
    "unmetered",  # a model's server that the agent reached by itself
    "user",  # a message of the user's, in a conversation
    "vote",
]


@dataclass(frozen=True, slots=True)
class ModelCall:
    id: int
    after: tuple[int, ...]  # the events that it waited for
    start: float  # on the episode's clock
    role: str
    model: str
    messages: tuple[Message, ...]
    part_tokens: tuple[int, ...]  # our own count: native tool definitions, then each part of each message
    reply: Reply
    type: Literal["model"] = "model"
    may_grow: bool = False  # as in its `Request`
    tools_json: str = ""  # the definitions that it was offered for native calls, if they were recorded

    @property
    def text(self) -> str:
        return self.reply.text

    @property
    def tool_calls(self) -> tuple[NativeCall, ...]:
        """The calls that the model asked for. Each has an id, even if the server gave none."""
        calls = enumerate(self.reply.native_calls)
        return tuple(call if call.id else replace(call, id=f"c{self.id:05}{place:03}") for place, call in calls)

    @property
    def end(self) -> float:
        return self.start + self.reply.seconds


@dataclass(frozen=True, slots=True)
class Move:
    """One thing that a task's expected state names, before and after a write."""

    path: tuple[str, ...]
    before: Any
    after: Any


@dataclass(frozen=True, slots=True)
class StateChange:
    """What a write did to the state."""

    moves: tuple[Move, ...]
    paths: tuple[tuple[str, ...], ...]  # the paths of all that it changed
    changed_anything: bool | None  # None: nothing that was seen, but its tool may act on something else


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: int
    after: tuple[int, ...]
    start: float
    tool: str
    input: str  # with references resolved
    text: str  # what the agent was given
    seconds: float = 0.0  # injected delay included
    failure: Failure | None = None
    fault: str | None = None  # the kind of fault that it met
    outside: bool = True  # False for the LLM worker, whose words are the model's own
    step: str = ""  # its label in a plan, or SCRIPT
    environment_state: EnvironmentState | None = None  # after the call. No agent of ours reads its score
    arguments: dict[str, Any] | None = None  # as they were read, with the defaults. None if they could not be
    type: Literal["tool"] = "tool"
    data_json: str | None = None  # as in its `Result`. A trace keeps it only if a plan or a script made the call
    lacks_data: bool = False  # it should have given data, and gave text
    writes: bool = False  # its tool may write
    is_retry: bool = False  # made by --tool-retries, and not by the agent
    is_own: bool = False  # the agent ran a tool of its own, and we saw the result in its next request
    outcome: WriteOutcome | None = None  # of a write
    exception: str | None = None  # the built-in class of the error that the tool raised
    idempotent: bool = False  # so to repeat it does no harm
    is_cut: bool = False  # its text, to the observation limit
    change: StateChange | None = None  # of a write, where the task expects a state
    stands_from_before: bool = False  # it is given to a later attempt in place of a repeat, and is in no trace twice

    @property
    def data(self) -> Any:
        """The whole result, as JSON values if it is JSON, and otherwise as text."""
        return data_of(self.text, self.data_json)

    @property
    def ok(self) -> bool:
        return self.failure is None

    @property
    def remark(self) -> str:
        """What a model must be told after its result."""
        if not self.stands_from_before:
            return ""
        return f"\n(That is the result of the earlier call {self.tool}[{self.input}]. It was not made again.)"

    @property
    def may_have_written(self) -> bool:
        """As far as its caller can tell."""
        return self.writes and (self.ok or self.outcome != "not_made")

    @property
    def end(self) -> float:
        return self.start + self.seconds


@dataclass(frozen=True, slots=True)
class Note:
    """Something that happened beside the calls: a repair, a skipped step, a draft answer."""

    id: int
    kind: NoteKind
    text: str
    type: Literal["note"] = "note"
    step: str = ""  # of a plan, that it is about


def make_note(id: int, kind: str, text: str, step: str = "") -> Note:
    """A user's agent may name any kind. One that is not ours is kept as the start of the text."""
    if kind in get_args(NoteKind):
        return Note(id, cast(NoteKind, kind), text, step=step)
    return Note(id, "custom", f"{kind}: {text}")


Event = Annotated[ModelCall | ToolCall | Note, Field(discriminator="type")]


@dataclass(frozen=True, slots=True)
class UserCall:
    """One call to the model that plays the user. Its cost and its time are no agent's."""

    model: str
    usage: Usage


@dataclass(frozen=True, slots=True)
class Trace:
    status: Status
    answer: str | None
    events: tuple[Event, ...]
    detail: str = ""  # why the status is not `answered`
    oracle: bool = False  # the agent could ask whether an answer was right
    end_state: Any = None  # of the user's environment or tools, as JSON values. None if they expose none
    user_calls: tuple[UserCall, ...] = ()
    reason: Reason | None = None  # where code must know more than the status says
    embeddings: tuple[Usage, ...] = ()  # that an agent of the user's asked for. Each is `charged` if it has a price

    @property
    def model_calls(self) -> list[ModelCall]:
        return [event for event in self.events if isinstance(event, ModelCall)]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [event for event in self.events if isinstance(event, ToolCall)]

    def notes(self, kind: NoteKind) -> list[Note]:
        return [event for event in self.events if isinstance(event, Note) and event.kind == kind]

    @property
    def drafts(self) -> list[Note]:
        """Each trial's answer. A conversation is scored as a whole, so it has none."""
        return [] if self.notes("user") else self.notes("draft")

    @property
    def messages(self) -> list[Note]:
        """What the user and the agent said, if this was a conversation."""
        return [event for event in self.events if isinstance(event, Note) and event.kind in ("user", "reply")]

    def as_of(self, draft: Note) -> "Trace":
        """Give the episode as if it had ended with this draft."""
        return Trace("answered", draft.text or None, tuple(event for event in self.events if event.id <= draft.id))

    @property
    def reward(self) -> float:
        """The environment's score after the last action of the last try."""
        since = max((note.id for note in self.notes("restart")), default=-1)
        for call in reversed(self.tool_calls):
            if call.environment_state and call.id > since:
                return call.environment_state.score
        return 0.0

    @property
    def latency(self) -> float:
        """The longest path through the recorded durations."""
        return max((event.end for event in self.events if not isinstance(event, Note)), default=0.0)

    @property
    def reply_latencies(self) -> list[float]:
        """How long the user waited after each message."""
        ends = [0.0]
        for event in self.events:
            if not isinstance(event, Note):
                ends[-1] = max(ends[-1], event.end)
            elif event.kind == "user":
                ends.append(ends[-1])
        return [end - start for start, end in pairwise(ends)] or ends
