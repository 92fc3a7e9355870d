"""Never pay twice: a reply or a read-only result comes from the store, or is fetched once for all who wait."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import Any, Protocol, TypeVar

from planfirst.errors import Reason, RunStopped
from planfirst.messages import Reply
from planfirst.models.limits import Pace
from planfirst.tool_use import Observed
from planfirst.toolspec import Arguments, Tool
from planfirst.util.text import digest

T = TypeVar("T")


class CallStore(Protocol):
    def reply(self, key: str) -> Reply | None: ...

    def save_reply(self, key: str, reply: Reply) -> None: ...

    def pinned(self, key: str) -> Observed | None: ...

    def pin(self, key: str, observed: Observed) -> None: ...


class CallCache:
    def __init__(self, store: CallStore) -> None:
        self._store = store
        self._pending: dict[str, asyncio.Task[Any]] = {}
        self._closed = False

    async def reply(self, key: str, fetch: Callable[[], Coroutine[Any, Any, Reply]]) -> Reply:
        return self._store.reply(key) or await self._once(key, fetch)

    def save_reply(self, key: str, reply: Reply) -> None:
        self._store.save_reply(key, reply)

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], pace: Pace | None, *, pin: bool
    ) -> Observed:
        """With `pin`, a result is kept for as long as the store is. A failure is not."""

        async def fetch() -> Observed:
            if pace:
                await pace.admit()
            return await call()

        async def fetch_and_pin() -> Observed:
            observed = await fetch()
            if observed.failure is None:
                self._store.pin(key, observed)
            return observed

        if not pin:
            return await fetch()
        key = digest(tool.name, arguments)
        return self._store.pinned(key) or await self._once(key, fetch_and_pin)

    async def close(self, wait_for: Collection[object]) -> None:
        """Fetch nothing more, and cancel every pending task but these."""
        self._closed = True
        pending = list(self._pending.values())
        for task in pending:
            if task not in wait_for:
                task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)

    async def _once(self, key: str, fetch: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if self._closed:
            raise RunStopped(Reason.CLOSED)
        if (task := self._pending.get(key)) is None:
            task = self._pending[key] = asyncio.create_task(fetch())
            task.add_done_callback(lambda done: self._forget(key, done))
        result: T = await asyncio.shield(task)
        return result

    def _forget(self, key: str, task: asyncio.Task[Any]) -> None:
        del self._pending[key]
        if not task.cancelled():
            task.exception()  # its waiters may all be gone, and asyncio would then print it
