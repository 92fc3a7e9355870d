"""A write is never cut in half: it goes on after its caller has stopped waiting, and its end can be waited for."""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from planfirst.util.variables import setting

T = TypeVar("T")


class Work(NamedTuple):
    future: Future[Any]
    needs_users_loop: bool  # so it cannot end while that loop is blocked


_tracked: ContextVar[list[Work]] = ContextVar("unfinished")


@contextmanager
def tracking(work: list[Work]) -> Iterator[None]:
    """The work that is started inside is added to the list."""
    with setting(_tracked, work):
        yield


def is_tracking() -> bool:
    return _tracked.get(None) is not None


def keep_track(future: Future[Any], *, needs_users_loop: bool = False) -> None:
    _tracked.get([]).append(Work(future, needs_users_loop))


async def run_on(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    """To cancel this cancels the coroutine too, unless it is tracked."""
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    if not is_tracking():
        return await asyncio.wrap_future(future)
    keep_track(future, needs_users_loop=loop is not asyncio.get_running_loop())
    return await asyncio.shield(asyncio.wrap_future(future))
