"""A turn that another agent was recorded taking. It is a point of comparison, and not a gold answer."""

from dataclasses import dataclass
from typing import Any

from planfirst.messages import Message

RECORDED = "recorded"  # that agent's label


@dataclass(frozen=True, slots=True)
class RecordedCall:
    tool: str
    arguments: dict[str, Any]
    result: str | None  # None if the recording lacks it
    writes: bool
    failed: bool
    seconds: float


@dataclass(frozen=True, slots=True)
class Recording:
    conversation: str  # its id
    is_chat: bool  # rather than a single request
    instructions: str
    history: tuple[Message, ...]  # before the user's message
    calls: tuple[RecordedCall, ...]
    reply: str | None  # None if the recording ends before it
