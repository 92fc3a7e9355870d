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

    @property
    def old_history(self) -> float:
        """The share of its history that came before the last turn, which had that in every prompt."""
        sizes = [len(message.text) + len(message.calls_json) for message in self.history]
        last_turn = max((place for place, message in enumerate(self.history) if message.speaker == "user"), default=0)
        return sum(sizes[:last_turn]) / max(1, sum(sizes))

    def personalise(self, instructions: str, usual: str) -> str:
        """Put its own system prompt, which may hold a date or a name, in place of the usual one. An edit stays."""
        instructions, usual = instructions.strip(), usual.strip()
        if not instructions.startswith(usual):
            return instructions
        return f"{self.instructions}\n{instructions.removeprefix(usual).strip()}".strip()
