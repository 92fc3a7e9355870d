"""Watch an episode as it happens."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from planfirst.trace import Event


@dataclass(frozen=True, eq=False)
class CallStart:
    kind: Literal["model", "tool"]
    name: str  # the model's role, or the tool
    input: str = ""  # of a tool
    arguments: Mapping[str, Any] | None = None  # as they were read
    parent: "CallStart | None" = None  # the call that it is a part of, as the model's is of the LLM tool's


class Hooks:
    """These do nothing. Override the ones that you need."""

    def on_start(self, start: CallStart) -> None:
        pass

    def on_event(self, event: Event, start: CallStart | None) -> None:
        """A call has ended, or a note has been made. `start` is None where no start was seen."""

    def on_plan(self, plan: str) -> None:
        """A plan or a script is whole, and will be run."""


current_call: ContextVar[CallStart | None] = ContextVar("current_call", default=None)
