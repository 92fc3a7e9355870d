"""The interleaved loop: the model takes a turn, the tools answer, and it takes the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.executors.guards import NO_GUARDS, Guards
from planfirst.messages import Message
from planfirst.toolspec import PageState
from planfirst.util.gathering import gather_all

FORMAT_REPAIRS = 2  # in a row

Call = tuple[str, str | Mapping[str, Any]]  # a tool's name, and its input


@dataclass(frozen=True)
class Turn:
    """What the model said: calls to make, its answer, or neither if it only thought."""

    message: Message
    calls: Sequence[Call] = ()
    answer: str | None = None


class Style(Protocol):
    """How turns and results are written down: as ReAct's text, as native calls, or inline."""

    def opening(self) -> list[Message]: ...

    async def take_turn(self, messages: Sequence[Message]) -> Turn: ...

    def record(self, turn: Turn, results: Sequence[str]) -> list[Message]: ...

    async def last_guess(self, messages: Sequence[Message]) -> str | None: ...


async def interleave(episode: Episode, style: Style, *, final_guess: bool = True, guards: Guards = NO_GUARDS) -> str:
    opening = style.opening()
    history: list[Message] = []
    made: list[Call] = []
    page = PageState()
    ending = f"No answer after {episode.max_steps} steps; see --max-steps."
    for step in range(episode.max_steps):
        if guards.summary_is_due(step):
            opening, history = await guards.summarised(episode, style.opening(), [opening[-1], *history]), []
        turn = await style.take_turn([*opening, *history])
        repeats = any(call in made for call in turn.calls)
        made += turn.calls
        if turn.answer is not None:
            if (objection := await guards.objection(episode, turn.answer, [opening[-1], *history])) is None:
                return turn.answer
            results = [objection]
        elif repeats and guards.on_repeat == "stop":
            ending = "Stopped at a repeated action."
            break
        else:
            results, page = await _call_tools(episode, turn.calls, page)
            if repeats and guards.on_repeat == "notice":
                results[-1] += f"\n{episode.render('guards.repeated')}"
        history += style.record(turn, results)
    # In an environment only actions count, so a guess would be paid for in vain.
    guess = await style.last_guess([*opening, *history]) if final_guess and not episode.in_environment else None
    raise EpisodeEnded("step_limit", ending, guess)


async def _call_tools(episode: Episode, calls: Sequence[Call], page: PageState) -> tuple[list[str], PageState]:
    """Give the results and the page left open. The calls run in parallel, unless one writes or reads the page."""
    tools = [episode.find_tool(name) for name, _ in calls]
    if len(calls) < 2 or any(tool and (tool.effects == "stateful" or tool.needs == "page") for tool in tools):
        return [(await episode.call(*call, page=page)).text for call in calls], page
    pages = [PageState() for _ in calls]
    results = await gather_all(episode.call(*call, page=own) for call, own in zip(calls, pages, strict=True))
    # The page left open is the last one written, not the last to arrive.
    opened = [own for own in pages if own.sentences is not None]
    return [result.text for result in results], opened[-1] if opened else page
