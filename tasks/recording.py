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

    @property
    def has_written(self) -> bool:
        return self.writes and not self.failed


@dataclass(frozen=True, slots=True)
class Recording:
    conversation: str  # its id
    is_chat: bool  # rather than a single request
    instructions: str
    history: tuple[Message, ...]  # before the user's message
    calls: tuple[RecordedCall, ...]
    reply: str | None  # None if the recording ends before it

    def personalise(self, instructions: str, usual: str) -> str:
        """Put its own system prompt, which may hold a date or a name, in place of the usual one. An edit stays."""
        instructions, usual = instructions.strip(), usual.strip()
        if not instructions.startswith(usual):
            return instructions
        return f"{self.instructions}\n{instructions.removeprefix(usual).strip()}".strip()
