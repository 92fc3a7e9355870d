"""The interleaved loop: the model takes a turn, the tools answer, and it takes the next."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.executors.calls import Caller
from planfirst.executors.guards import NO_GUARDS, Guards
from planfirst.messages import Message
from planfirst.tool_caller import Call

FORMAT_REPAIRS = 2  # in a row


@dataclass(frozen=True)
class Turn:
    """What the model said: calls to make, a script to run, its answer, or none of these if it only thought."""

    message: Message
    calls: Sequence[Call] = ()
    answer: str | None = None
    action: Callable[[], Awaitable[str]] | None = None  # runs its script, and gives the output
    is_cut_off: bool = False  # its calls are whole, but the model might have gone on to withdraw them
    repairs: Sequence[Message] = ()  # the unreadable replies before it, each with our request for another


class Style(Protocol):
    """How turns and results are written down: as ReAct's text, as native calls, inline, or as scripts."""

    def opening(self) -> list[Message]: ...

    async def take_turn(self, messages: Sequence[Message]) -> Turn: ...

    def record(self, turn: Turn, results: Sequence[str]) -> list[Message]: ...

    async def last_guess(self, messages: Sequence[Message]) -> str | None: ...


async def interleave(episode: Episode, style: Style, *, final_guess: bool = True, guards: Guards = NO_GUARDS) -> str:
    opening = style.opening()
    turns: list[list[Message]] = []
    history: list[Message] = []
    made: list[Call] = []
    caller = Caller(episode)
    ending = f"No answer after {episode.max_steps} steps; see --max-steps."
    for step in range(episode.max_steps):
        if guards.summary_is_due(step):
            opening = await guards.summarised(episode, style.opening(), [opening[-1], *history])
            turns, history = [], []
            episode.begin_attempt()  # the summary may have left a write out
        turn = await style.take_turn([*opening, *history])
        if turn.is_cut_off and any((tool := episode.find_tool(name)) and tool.may_write for name, _ in turn.calls):
            raise EpisodeEnded.truncated()
        repeats = any(call in made for call in turn.calls)
        made += turn.calls
        if turn.answer is not None:
            if (objection := await guards.objection(episode, turn.answer, [opening[-1], *history])) is None:
                return turn.answer
            results = [objection]
        elif repeats and guards.on_repeat == "stop":
            ending = "Stopped at a repeated action."
            break
        elif turn.action:
            results = [await turn.action()]
        else:
            results = [call.text + call.remark for call in await caller.call_all(turn.calls)]
            if repeats and guards.on_repeat == "notice":
                results[-1] += f"\n{episode.render('guards.repeated')}"
        # Signed reasoning holds only after the very messages that it followed.
        repairs = turn.repairs if turn.message.provider_state else ()
        turns.append([*repairs, *style.record(turn, results)])
        history = guards.history(episode, turns)
    # In an environment only actions count, so a guess would be paid for in vain.
    guess = await style.last_guess([*opening, *history]) if final_guess and not episode.in_environment else None
    raise EpisodeEnded("step_limit", ending, guess)
