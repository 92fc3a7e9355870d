"""An event loop in a thread of its own, so that a run works inside a notebook's loop and Ctrl-C always lands."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import wait
from contextlib import suppress
from functools import cache
from types import TracebackType
from typing import Any, Self, TypeVar

T = TypeVar("T")

GRACE_SECONDS = 5.0  # for servers and connections to close
GRACE_AFTER_INTERRUPT = 0.5


class BackgroundLoop:
    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=_keep_running, args=[self._loop], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._wind_down(GRACE_AFTER_INTERRUPT if kind is KeyboardInterrupt else GRACE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(0.1)
        if not self._thread.is_alive():
            self._loop.close()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            while not wait([future], timeout=0.2).done:  # an endless wait is deaf to Ctrl-C on Windows
                pass
        except KeyboardInterrupt:
            self._wind_down(GRACE_AFTER_INTERRUPT)
            raise
        return future.result()

    def soon(self, callback: Callable[..., object], *arguments: object) -> None:
        self._loop.call_soon_threadsafe(callback, *arguments)

    def _wind_down(self, seconds: float) -> None:
        async def cancel_all() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        wait([asyncio.run_coroutine_threadsafe(cancel_all(), self._loop)], seconds)


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(SystemExit):  # a user's sys.exit() ends its own task, not everyone's loop
            return loop.run_forever()


@cache
def _side_loop() -> asyncio.AbstractEventLoop:
    return BackgroundLoop().__enter__()._loop


async def aside(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a user's coroutine on a second loop, where it cannot hold up model calls or time-outs if it blocks."""
    here, there = asyncio.get_running_loop(), _side_loop()
    ended: asyncio.Future[asyncio.Task[T]] = here.create_future()
    started: list[asyncio.Task[T]] = []

    def start() -> None:
        started.append(there.create_task(coroutine))
        started[0].add_done_callback(lambda _: _ferry(here, finish))

    def finish() -> None:
        if not ended.done():
            ended.set_result(started[0])

    _ferry(there, start)
    try:
        return (await ended).result()
    except asyncio.CancelledError:
        _ferry(there, lambda: started[0].cancel())
        raise


_boarding: dict[tuple[asyncio.AbstractEventLoop, asyncio.AbstractEventLoop], list[Callable[[], object]]] = {}


def _ferry(target: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Waking another thread costs more than most tools do, so one turn's callbacks cross together."""
    route = (asyncio.get_running_loop(), target)

    def cross() -> None:
        batch = _boarding.pop(route)
        with suppress(RuntimeError):  # that run has ended
            target.call_soon_threadsafe(lambda: [call() for call in batch])

    if route not in _boarding:
        route[0].call_soon(cross)
    _boarding.setdefault(route, []).append(callback)


async def together(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Their results. The first to fail cancels the rest, and its error is raised as it is."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def all_of(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Their results. All run to the end before any error is raised, so a trace does not depend on which was quicker."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
