"""Reflexion's evaluators: has this trial succeeded?"""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from planfirst.episode import Episode
from planfirst.errors import Outcome
from planfirst.solvers.review import approves, transcript
from planfirst.tasks.matching import gives_up
from planfirst.trace import Event, ToolCall

Evaluator = Literal["model", "heuristic", "gold"]

MOST_REPEATS = 3
MOST_ACTIONS = 30


@dataclass
class Attempt:
    answer: str
    events: Sequence[Event]
    ending: Outcome | None  # None if it ended by answering

    @property
    def work(self) -> str:
        return transcript(self.events)


Passes = Callable[[Attempt], Awaitable[bool]]


def by_model(episode: Episode) -> Passes:
    async def passes(attempt: Attempt) -> bool:
        return bool(attempt.answer) and await approves(episode, attempt.work, attempt.answer)

    return passes


def by_heuristic(episode: Episode) -> Passes:
    async def passes(attempt: Attempt) -> bool:
        calls = Counter((e.tool, e.input, e.text) for e in attempt.events if isinstance(e, ToolCall))
        is_stuck = max(calls.values(), default=0) > MOST_REPEATS or calls.total() > MOST_ACTIONS
        return not (is_stuck or attempt.ending or gives_up(attempt.answer))

    return passes


def by_gold(episode: Episode) -> Passes:
    return lambda attempt: episode.ask_oracle(attempt.answer)


EVALUATORS: dict[str, Callable[[Episode], Passes]] = {"model": by_model, "heuristic": by_heuristic, "gold": by_gold}
