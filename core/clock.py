"""The episode's clock: a call starts when the results that it waited for had arrived.

Each asyncio task keeps its own record of those results. A new task inherits its parent's and hands
its own back when it ends. So an agent's `asyncio.gather` is timed alike whether its calls are live,
queued behind other episodes, or replayed in no time at all.
"""

import asyncio
from collections.abc import Mapping
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any

Arrivals = Mapping[int, float]  # event id -> when its result arrived


@dataclass(slots=True)
class _Strand:
    arrivals: Arrivals


_strand: ContextVar[_Strand] = ContextVar("strand")


def begin() -> None:
    """Start a clock at zero for the current task."""
    asyncio.get_running_loop().set_task_factory(_fork)
    _strand.set(_Strand({}))


def now() -> tuple[tuple[int, ...], float]:
    """The events that a call made now has waited for, and the time at which it starts."""
    arrivals = _strand.get().arrivals
    return tuple(sorted(arrivals)), max(arrivals.values(), default=0.0)


def arrivals() -> Arrivals:
    return _strand.get().arrivals


def continue_from(results: Arrivals) -> None:
    """Say that the current task's next call waits for exactly these results."""
    _strand.get().arrivals = results


def merged(*several: Arrivals) -> Arrivals:
    """A streamed reply arrives line by line, so one event may stand at several times. The last counts."""
    return dict(sorted(pair for results in several for pair in results.items()))


def _fork(loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> asyncio.Task[Any]:
    parent = _strand.get(None)
    if parent is None or options.get("context") is not None:
        return asyncio.Task(coroutine, loop=loop, **options)
    inherited = parent.arrivals
    child = _Strand(inherited)
    context = copy_context()
    context.run(_strand.set, child)

    def hand_back(_: object) -> None:
        if child.arrivals is not inherited:
            parent.arrivals = merged(parent.arrivals, child.arrivals)

    task = asyncio.Task(coroutine, loop=loop, **{**options, "context": context})
    task.add_done_callback(hand_back)
    return task
