"""One use of a tool, and what was observed of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from planfirst.errors import BadToolInput, NothingWritten, ToolError
from planfirst.toolspec import Arguments, PageState, Result, Tool
from planfirst.trace import Failure, StateChange, WriteOutcome
from planfirst.util.text import scrub

OUTCOME_UNKNOWN = "Its outcome is unknown: it may have been made."


@dataclass(frozen=True, slots=True)
class Use:
    """A call whose input has been read."""

    tool: Tool
    arguments: Arguments
    page: PageState
    episode: object = None  # for a tool that `needs` it
    on_begin: Callable[[], None] = lambda: None  # runs just before the tool does
    may_share: bool = True  # its result, with other episodes


@dataclass(frozen=True, slots=True)
class Observed:
    result: Result
    seconds: float = 0.0
    failure: Failure | None = None
    fault: str | None = None
    lacks_data: bool = False
    outcome: WriteOutcome = "done"  # if the call was a write
    exception: str | None = None  # the built-in class of the error that the tool raised
    change: StateChange | None = None

    @classmethod
    def cut_short(cls, reason: str) -> "Observed":
        """A write whose end was not seen."""
        return cls(Result(f"Error: {reason} {OUTCOME_UNKNOWN}"), failure="real", outcome="unknown")


def failed(error: BaseException) -> Observed:
    """What an agent is given for an error."""
    if not isinstance(error, ToolError):
        built_in = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        result = Result(scrub(f"Error: {type(error).__name__}: {error}"))
        return Observed(result, failure="real", outcome="failed", exception=built_in.__name__)
    result = Result(scrub(f"Error: {error}"))
    if isinstance(error, BadToolInput):
        return Observed(result, failure="bad_call", outcome="not_made")
    return Observed(result, failure="real", outcome="not_made" if isinstance(error, NothingWritten) else "failed")


def timed_out(tool: Tool, seconds: float) -> Observed:
    reason = f"{tool.name} gave no result within {seconds:g} seconds."
    observed = Observed.cut_short(reason) if tool.may_write else failed(ToolError(reason))
    return replace(observed, seconds=seconds, exception="TimeoutError")
