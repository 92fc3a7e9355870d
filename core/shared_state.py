"""Tools with a reset act on one state, and yet episodes can run together.

The state is fresh unless an episode has it alone, as one does from its first write to its end. Any other episode's call
waits until that one's writes have been undone.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

from planfirst.errors import EpisodeEnded, Reason, RunStopped
from planfirst.tool_use import Observed, Use
from planfirst.tool_wrappers import Next
from planfirst.toolspec import Tool

T = TypeVar("T")


async def reset_tools(tools: Iterable[Tool]) -> None:
    for reset in dict.fromkeys(tool.reset for tool in tools if tool.reset):
        try:
            await reset()
        except RunStopped:
            raise
        except Exception as error:
            raise RunStopped(Reason.USER_CODE, f"A tool's reset failed ({error!r}). Fix it, then resume.") from error


def _check_undone(fresh: object, written: object, now: object, path: str = "state") -> None:
    """Stop the run if a reset left a change standing. A value that is new each time, such as a clock's, is none."""
    if isinstance(fresh, dict) and isinstance(written, dict) and isinstance(now, dict):
        for key in fresh | written:
            _check_undone(fresh.get(key), written.get(key), now.get(key), f"{path}.{key}")
    elif fresh != written == now:
        raise RunStopped(
            Reason.USER_CODE,
            f"The tools' reset left {path} as an episode had changed it, so one agent would be scored on another's "
            "writes. Restore it, or take it out of the state. Then put your data back, and start a new run.",
        )


class SharedState:
    def __init__(self, tools: Sequence[Tool], read_state: Callable[[Sequence[Tool]], Awaitable[object]]) -> None:
        self.tools: dict[str, Tool] = {}  # those that may see it. With none, nothing ever waits
        if any(tool.reset for tool in tools):
            self.tools = {tool.name: tool for tool in tools if not tool.needs}
        self.owner: Access | None = None
        self.readers = 0  # with those that wait, so that they go before the next writer
        self._episodes = 0
        self._needs_reset = True  # whatever ran before may have left anything
        self._changed = asyncio.Event()
        self._read_state = partial(read_state, tools)
        self._fresh: object = None  # the state after the first reset, if it can be read

    @asynccontextmanager
    async def access(self) -> AsyncIterator["Access"]:
        """For one episode. If it raises, the run is stopping, and the state stays closed to the others."""
        access = Access(self)
        self._episodes += 1
        try:
            if self._needs_reset:
                await self._reset()
            yield access
            await access.give_back()
        finally:
            access.has_ended = True
            self._episodes -= 1
            self.notify()

    async def release(self) -> None:
        """The last episode's writes are left, for its user to look at."""
        if self._episodes > 1:
            await self._reset()
        else:
            self.owner, self._needs_reset = None, True

    async def _reset(self) -> None:
        self.owner, self._needs_reset = Access(self), False  # nobody's, so that every call waits
        written = None if self._fresh is None else await self._read_state()
        await reset_tools(self.tools.values())
        if self._fresh is None:
            self._fresh = await self._read_state()
        elif written not in (None, self._fresh):
            _check_undone(self._fresh, written, await self._read_state())
        self.owner = None
        self.notify()

    async def wait_for_change(self) -> None:
        await self._changed.wait()

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


class Access:
    """One episode's way to the state. It is also the outermost wrapper of that episode's tool calls."""

    def __init__(self, state: SharedState) -> None:
        self.has_ended = False
        self.gave_up_waiting = False  # as an agent with a time-out of its own may
        self._state = state
        self._writes = False
        self._waits = 0

    @property
    def is_alone(self) -> bool:
        return self._state.owner is self

    def may_reset(self, tool: Tool) -> bool:
        return self.is_alone or tool.name not in self._state.tools

    async def __call__(self, use: Use, call_next: Next) -> Observed:
        if use.tool.name not in self._state.tools:
            return await call_next(use)
        self._writes |= use.tool.may_write
        waits_before = self._waits
        try:
            if self._writes:  # a read that follows a write must not overtake it while it waits
                await self.take()
            # What it reads once it is alone may hold its own writes.
            return await self.read(lambda: call_next(replace(use, may_share=not self.is_alone)))
        except asyncio.CancelledError:
            self.gave_up_waiting |= self._waits > waits_before
            raise

    async def take(self) -> None:
        state = self._state
        if state.tools:
            await self._wait_until(lambda: self.is_alone or not (state.owner or state.readers))
            state.owner = self
            state.notify()

    async def give_back(self) -> None:
        if self.is_alone:
            await self._state.release()

    async def read(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work while no other episode's writes stand."""
        state = self._state
        if self.is_alone or not state.tools:
            return await work()
        state.readers += 1
        try:
            await self._wait_until(lambda: not state.owner)
        except BaseException:
            self._end_read()
            raise
        # A read that is shared goes on even if this episode gives it up, and its result is kept for all.
        reading = asyncio.ensure_future(work())
        reading.add_done_callback(self._end_read)
        return await asyncio.shield(reading)

    def _end_read(self, reading: "asyncio.Future[T] | None" = None) -> None:
        if reading and not reading.cancelled():
            reading.exception()  # its waiter may be gone, and asyncio would then print it
        self._state.readers -= 1
        self._state.notify()

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not self.has_ended:
            if condition():
                return
            self._waits += 1
            await self._state.wait_for_change()
        raise EpisodeEnded("agent_error", "A tool was called after the episode had ended.")
