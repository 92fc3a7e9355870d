"""The interleaved loop: the model takes a turn, the tools answer, and it takes the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from planfirst.episode import Episode
from planfirst.errors import Outcome
from planfirst.messages import Message
from planfirst.trace import ToolCall


@dataclass(frozen=True)
class Turn:
    """What the model said: calls to make, or else its answer."""

    message: Message
    calls: Sequence[tuple[str, str | Mapping[str, Any]]] = ()
    answer: str | None = None


class Style(Protocol):
    """How turns and results are written down."""

    def opening(self) -> list[Message]: ...

    async def take_turn(self, messages: Sequence[Message]) -> Turn: ...

    def observations(self, turn: Turn, results: Sequence[ToolCall]) -> list[Message]: ...

    async def last_guess(self, messages: Sequence[Message]) -> str | None: ...


async def interleave(episode: Episode, style: Style, *, final_guess: bool = True) -> str:
    messages = style.opening()
    for _ in range(episode.max_steps):
        turn = await style.take_turn(messages)
        if turn.answer is not None:
            return turn.answer
        messages += [turn.message, *style.observations(turn, await _call_tools(episode, turn))]
    guess = await style.last_guess(messages) if final_guess else None
    raise Outcome("step_limit", f"No answer after {episode.max_steps} steps; see --max-steps.", guess)


async def _call_tools(episode: Episode, turn: Turn) -> list[ToolCall]:
    return [await episode.call(name, input) for name, input in turn.calls]
