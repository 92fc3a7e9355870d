"""What a shipped agent gives its caller."""

from dataclasses import dataclass, field
from typing import Literal

from planfirst.approval import Decision, PendingCall
from planfirst.conversation import Conversation
from planfirst.errors import Status
from planfirst.toolspec import Arguments
from planfirst.trace import ToolCall, Trace, WriteOutcome

Outcome = WriteOutcome | Literal["declined"]


@dataclass(frozen=True)
class Write:
    tool: str
    arguments: Arguments  # empty if they could not be read
    outcome: Outcome
    result: str

    @classmethod
    def of(cls, call: ToolCall) -> "Write":
        return cls(call.tool, call.arguments or {}, outcome_of(call), call.text)

    @classmethod
    def never_reached(cls, decision: Decision) -> "Write":
        outcome: Outcome = "not_made" if decision.is_approved else "declined"
        return cls(decision.tool, decision.arguments, outcome, "The agent ended before it came to this call.")


def outcome_of(call: ToolCall) -> Outcome:
    if call.failure == "declined":
        return "declined"
    return call.outcome or ("done" if call.ok else "failed")


@dataclass(frozen=True)
class AgentResult:
    """After a pause, its tokens, its cost and its trace are those since then, and its writes are all of them.

    `writes` has each one's `tool`, `arguments`, `result` and `outcome`. `pending` has each waiting call's `id`, `tool`
    and `arguments`. `trace` has `model_calls`, each with a `role` and `text`, and `tool_calls`, each with a `tool`,
    `input`, `text` and `ok`. `cost_usd` is None if the price is unknown. `possibly_billed_usd` is the most that
    may be billed beside it, for calls that were lost, or cut off by a time-out.
    """

    text: str  # empty if it gave no answer
    status: Status
    detail: str  # why the status is not `answered`
    input_tokens: int
    output_tokens: int
    cost_usd: float | None  # None if a model has no known price
    trace: Trace = field(repr=False)
    history: Conversation = field(repr=False)  # to give with the user's next message
    writes: list[Write] = field(default_factory=list)
    pending: list[PendingCall] = field(default_factory=list)  # that wait for approval
    state: str = field(default="", repr=False)  # JSON, to resume with
    possibly_billed_usd: float | None = 0.0


@dataclass(frozen=True)
class AgentEvent:
    """The `text` events add up to the answer. `unconfirmed` text may yet turn out to be something else.

    `discard` withdraws all text so far, of either type.

    The other types are `plan`, `tool_start`, `tool_end`, and last of all `result`.
    """

    type: Literal["plan", "tool_start", "tool_end", "text", "unconfirmed", "discard", "result"]
    text: str = ""  # the plan, a tool's result, or the next piece of text
    id: str = ""  # of a tool call
    tool: str = ""
    arguments: Arguments | None = None
    outcome: Outcome | None = None  # at a tool call's end
    result: AgentResult | None = None
