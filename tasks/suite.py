"""What a suite is made of."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from planfirst.briefing import Example
from planfirst.tools.corpus import Source
from planfirst.toolspec import Tool
from planfirst.trace import Trace


@dataclass(frozen=True, slots=True)
class Task:
    id: str
    question: str
    answers: tuple[str, ...] = ()  # any one of them is right
    columns: Mapping[str, str] = field(default_factory=dict)  # to slice results by
    max_steps: int | None = None
    private: Mapping[str, Any] = field(default_factory=dict)  # for scorers and worlds; no agent sees it


@dataclass(frozen=True)
class Draw:
    """What the run asks for, for a suite that makes its own tasks."""

    seed: int = 0
    limit: int | None = None


@dataclass(frozen=True)
class World:
    """Tools that belong to one episode, and the score that their state earns."""

    tools: Sequence[Tool]
    score: Callable[[Trace], Awaitable[float]] | None = None


@dataclass(frozen=True)
class Suite:
    tasks: Sequence[Task]
    scorer: str = "auto"
    examples: tuple[Example, ...] = ()
    instructions: str = ""
    max_steps: int = 7
    corpus: Source | None = None
    tools: tuple[str, ...] = ()  # built-in tools, beside Search and Lookup where there is a corpus
    world: Callable[[Task], AbstractAsyncContextManager[World]] | None = None
    shuffled: bool = False  # already in a seeded order, to be kept
