"""Run a user's code where it cannot delay model calls or time-outs, even if it blocks."""

import asyncio
import inspect
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

from planfirst.util.output import OUR_THREAD
from planfirst.util.side_loop import on_side_loop
from planfirst.util.stopwatch import ran_for
from planfirst.util.unfinished import keep_track, run_on
from planfirst.util.values import async_items

T = TypeVar("T")

# A service's async tools run on its own loop, since they may use connections that belong to that.
users_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("users_loop", default=None)


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Run blocking work in a thread of its own.

    A pool would let hung tools use up its workers, and would hold the process open at exit.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=_settle, args=(future, work), name=OUR_THREAD, daemon=True).start()
    return future


def _settle(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        # The others would be taken by an event loop as orders for itself.
        is_ordinary = isinstance(error, Exception) and not isinstance(error, StopIteration | CancelledError)
        future.set_exception(error if is_ordinary else RuntimeError(repr(error)))


class OwnThread:
    """One thread for all the work on an object, since some, such as a SQLite connection, allow no other."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        start_thread(self._work_until_closed)

    def _work_until_closed(self) -> None:
        while job := self._queue.get():
            job()

    async def run(self, work: Callable[[], T]) -> T:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._queue.put(partial(copy_context().run, _settle, future, work))
        return await asyncio.wrap_future(future)

    def close(self, last_work: Callable[[], None]) -> None:
        self._queue.put(last_work)
        self._queue.put(None)


async def in_thread(work: Callable[[], T]) -> T:
    seconds = busy = 0.0

    def timed() -> T:
        nonlocal seconds, busy
        started, started_busy = time.perf_counter(), time.thread_time()
        try:
            return work()
        finally:
            seconds, busy = time.perf_counter() - started, time.thread_time() - started_busy

    future = start_thread(partial(copy_context().run, timed))
    keep_track(future)
    try:
        return await asyncio.wrap_future(future)
    finally:
        ran_for(seconds, busy=busy)


@lru_cache(maxsize=256)  # tools that share a reset then share its wrapper, and it runs once
def awaitable(function: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    """Wrap a user's function, plain or async, so that it never blocks the run's loop."""

    async def call(*args: Any, **kwargs: Any) -> Any:
        return await run_user_code(partial(function, *args, **kwargs), getattr(function, "__name__", "a function"))

    return call


async def run_user_code(call: Callable[[], Any], name: str, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    """`convert` runs where the call did, since a cursor or a generator may do its work only as it is read."""

    def blocking() -> Any:
        value = call()
        return value if _is_async(value) else convert(value)

    async def finish(value: Any) -> Any:
        if inspect.isawaitable(value):
            value = await value
        return convert(await async_items(value) if isinstance(value, AsyncIterator) else value)

    starts_async = inspect.iscoroutinefunction(call) or inspect.isasyncgenfunction(call)
    value = call() if starts_async else await in_thread(blocking)
    if not _is_async(value):
        return value
    if loop := users_loop.get():
        return await run_on(loop, finish(value))
    return await on_side_loop(finish(value), name)


def _is_async(value: object) -> bool:
    return inspect.isawaitable(value) or isinstance(value, AsyncIterator)
