"""Never pay twice: replies and read-only results come from the store, or are fetched once for all who wait."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from planfirst.episode import LineListener
from planfirst.errors import RunStopped
from planfirst.experiments.channel import Channel
from planfirst.experiments.limits import Pace
from planfirst.experiments.store import Store
from planfirst.messages import Reply, Request
from planfirst.text import digest
from planfirst.toolbox import Observed
from planfirst.toolspec import Arguments, Tool

T = TypeVar("T")


class Gateway:
    def __init__(self, store: Store, channels: Mapping[str, Channel]) -> None:
        self.channels = channels
        self._store = store
        self._pending: dict[str, asyncio.Task[Any]] = {}
        self._tool_paces: dict[str, Pace] = {}
        self._closed = False

    async def reply(self, model: str, key: str, request: Request, on_line: LineListener | None) -> Reply:
        return self._store.reply(key) or await self._once(
            key, lambda: self.channels[model].reply(key, request, on_line)
        )

    async def run(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool
    ) -> Observed:
        async def paced() -> Observed:
            if tool.rpm:
                await self._tool_paces.setdefault(tool.name, Pace(tool.rpm)).admit()
            return await call()

        async def pinning() -> Observed:
            if (observed := await paced()).failure is None:
                self._store.pin(key, observed)
            return observed

        if not pin:
            return await paced()
        key = digest(tool.name, arguments)
        return self._store.pinned(key) or await self._once(key, pinning)

    async def close(self, *, wait_for_paid_calls: bool) -> None:
        """Send nothing more. A call already on the wire is being paid for, so its reply is worth the wait."""
        self._closed = True
        for channel in self.channels.values():
            channel.closed = True
        paid = {task for channel in self.channels.values() for task in channel.on_the_wire if wait_for_paid_calls}
        pending = list(self._pending.values())
        for task in pending:
            if task not in paid:
                task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)

    async def _once(self, key: str, fetch: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if self._closed:
            raise RunStopped("The run has stopped.")
        if (task := self._pending.get(key)) is None:
            task = self._pending[key] = asyncio.create_task(fetch())
            task.add_done_callback(lambda done: self._forget(key, done))
        result: T = await asyncio.shield(task)
        return result

    def _forget(self, key: str, task: asyncio.Task[Any]) -> None:
        del self._pending[key]
        if not task.cancelled():
            task.exception()  # its waiters may all be gone, and asyncio would then print it


@dataclass(frozen=True)
class TaskGate:
    """The gateway as the episodes of one task and repeat see it. They share replies; no others do."""

    gateway: Gateway
    task_id: str
    repeat: int

    async def complete(self, model: str, request: Request, occurrence: int, on_line: LineListener | None) -> Reply:
        identity = self.gateway.channels[model].model.identity
        key = digest(self.task_id, self.repeat, identity, request.key, occurrence)
        if on_line is None:
            return await self.gateway.reply(model, key, request, None)
        heard = 0

        def hear(line: str, seconds: float) -> None:
            nonlocal heard
            heard += 1
            on_line(line, seconds)

        reply = await self.gateway.reply(model, key, request, hear)
        # A reply that was stored, or sent for another episode, gives its lines at their recorded times.
        for line, seconds in list(zip(reply.text.split("\n"), reply.line_seconds, strict=False))[heard:]:
            on_line(line, seconds)
        return reply

    def part_tokens(self, model: str, request: Request) -> tuple[int, ...]:
        return self.gateway.channels[model].model.counter.parts(request)
