"""The event loop that users' async functions share, so that the clients that they keep between calls go on working."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import Any, NamedTuple, TypeVar

from planfirst.errors import Reason, RunStopped
from planfirst.util.background import start_loop
from planfirst.util.stopwatch import excuse, ran_for
from planfirst.util.unfinished import is_tracking, keep_track

T = TypeVar("T")

LONGEST_BLOCK = 20.0  # seconds for which one call may keep the others waiting

_LOOK_EVERY = 1.0
_SHORTEST_BLOCK = 0.02


class _Usage(NamedTuple):
    """It is replaced whole, since other threads read it."""

    total: float = 0.0  # the seconds for which calls have held the loop
    holder: "_Call | None" = None  # the call that holds it now
    since: float = 0.0


class _SideLoop:
    def __init__(self) -> None:
        self.loop = start_loop()[0]
        self.usage = _Usage()
        self.last_block = (0.0, 0.0)  # when it began, and when it ended


class _Call(Coroutine[Any, Any, Any]):
    """A coroutine whose steps are timed, since one that blocks holds up all the others."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any], name: str, side: _SideLoop) -> None:
        self.name = name
        self.held = 0.0  # the seconds of its own steps
        self.seconds = 0.0  # from its first step to its last, less the blocks that it had to sit out
        self._coroutine = coroutine
        self._side = side
        self._paused: float | None = None

    def held_by_others(self) -> float:
        return self._side.usage.total - self.held + self._blocked_for()

    def check_not_stuck(self) -> None:
        holder = self._side.usage.holder
        if holder and self._blocked_for() > LONGEST_BLOCK:
            _side_loop.cache_clear()  # so that a later run in this process has one that works
            raise RunStopped(
                Reason.USER_CODE,
                f"{holder.name} is async, and has kept every other async function waiting for {LONGEST_BLOCK:g} s. "
                "Await what it waits for, or remove `async` so that it runs in a thread of its own.",
            )

    def send(self, value: Any) -> Any:
        return self._step(self._coroutine.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._coroutine.throw, *error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._coroutine.__await__()

    def _blocked_for(self) -> float:
        usage = self._side.usage
        return time.perf_counter() - usage.since if usage.holder and usage.holder is not self else 0

    def _step(self, step: Callable[..., Any], *arguments: Any) -> Any:
        side, started = self._side, time.perf_counter()
        if self._paused is not None:
            began, ended = side.last_block
            was_kept_waiting = began >= self._paused and started - ended < _SHORTEST_BLOCK
            self.seconds += (began if was_kept_waiting else started) - self._paused
        side.usage = _Usage(side.usage.total, self, started)
        try:
            return step(*arguments)
        finally:
            self._paused = time.perf_counter()
            took = self._paused - started
            self.held += took
            self.seconds += took
            side.usage = _Usage(side.usage.total + took)
            if took > _SHORTEST_BLOCK:
                side.last_block = (started, self._paused)


async def on_side_loop(coroutine: Coroutine[Any, Any, T], name: str) -> T:
    here, side = asyncio.get_running_loop(), _side_loop()
    call = _Call(coroutine, name, side)
    context = copy_context()  # `start` is posted in a batch, and would run in the context of another call
    ended: asyncio.Future[asyncio.Task[T]] = here.create_future()
    started: list[asyncio.Task[T]] = []
    really_ended: Future[None] | None = Future() if is_tracking() else None
    timer: asyncio.TimerHandle

    def start() -> None:
        started.append(side.loop.create_task(call, context=context))
        started[0].add_done_callback(lambda _: _post(here, finish))

    def finish() -> None:
        if really_ended:
            really_ended.set_result(None)
        if not ended.done():
            ended.set_result(started[0])

    def look() -> None:
        nonlocal timer
        try:
            call.check_not_stuck()
            timer = here.call_later(_LOOK_EVERY, look)
        except RunStopped as stopped:
            if not ended.done():
                ended.set_exception(stopped)

    if really_ended:
        keep_track(really_ended)
    excuse(call.held_by_others)
    _post(side.loop, start)
    timer = here.call_later(_LOOK_EVERY, look)
    try:
        task = await ended
    except BaseException:
        # Cancelling a write would not stop a thread that it has started, so it is left to end by itself.
        if not really_ended:
            _post(side.loop, lambda: started[0].cancel())
        raise
    finally:
        timer.cancel()
        ran_for(call.seconds, busy=call.held)
    if task.cancelled():
        raise RuntimeError("CancelledError()")
    if (error := task.exception()) and not isinstance(error, Exception):  # it is not an order for the run's loop
        raise RuntimeError(repr(error))
    return task.result()


_batches: dict[tuple[asyncio.AbstractEventLoop, asyncio.AbstractEventLoop], list[Callable[[], object]]] = {}


def _post(target: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Waking another thread costs more than most tools do, so the callbacks of one loop turn are sent together."""
    route = (asyncio.get_running_loop(), target)

    def flush() -> None:
        with suppress(RuntimeError):  # that run has ended
            target.call_soon_threadsafe(_call_each, _batches.pop(route))

    if route not in _batches:
        route[0].call_soon(flush)
    _batches.setdefault(route, []).append(callback)


def _call_each(callbacks: list[Callable[[], object]]) -> None:
    for callback in callbacks:
        callback()


@cache
def _side_loop() -> _SideLoop:
    return _SideLoop()
