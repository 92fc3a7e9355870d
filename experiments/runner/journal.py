"""Never write twice: a write is stored before it begins, so that no resumed or replayed episode makes it again."""

import asyncio
import json
import warnings
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from planfirst.errors import Reason, RunStopped
from planfirst.experiments.storage.records import Cell
from planfirst.experiments.storage.store import Store
from planfirst.models.limits import Pace
from planfirst.runtime.backend import ReplyBackend
from planfirst.tool_use import Observed
from planfirst.toolspec import Arguments, Result, Tool
from planfirst.util.text import digest, scrub

_BEGUN = Observed(Result(""), outcome="unknown")  # stands until the write has ended


class RunBackend(ReplyBackend, Protocol):
    """The `Session`, or a cluster worker's link to it."""

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool, entry: str = ""
    ) -> Observed:
        """`entry` is the call's key in the run's journal, if it has one."""


@dataclass(frozen=True)
class JournalledTools:
    """For an episode whose writes nothing undoes. If it is played again, its calls give their first results.

    So do its reads, or it would see its own writes before it had made them, and take another path.
    """

    run: RunBackend
    cell: Cell
    _occurrences: Counter[str] = field(default_factory=Counter)

    async def run_tool(
        self, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], *, pin: bool
    ) -> Observed:
        if tool.reset or tool.needs:
            return await self.run.run_tool(tool, arguments, call, pin=pin)
        # A write is known by its place, since its arguments may hold something that changes, such as the time.
        key = digest(*self.cell, tool.name, None if tool.may_write else arguments)
        self._occurrences[key] += 1
        return await self.run.run_tool(tool, arguments, call, pin=pin, entry=digest(key, self._occurrences[key]))


class Journal:
    """Its entries are kept among the run's pinned results."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writing: set[asyncio.Task[Observed]] = set()

    async def run_tool(
        self, entry: str, tool: Tool, arguments: Arguments, call: Callable[[], Awaitable[Observed]], pace: Pace | None
    ) -> Observed:
        stored, asked = self._store.pinned(entry), Result(scrub(json.dumps(arguments, sort_keys=True, default=str)))
        first_asked = self._store.pinned(digest(entry, "arguments"))
        if stored and first_asked and first_asked.result != asked:
            reason = (
                f"{tool.name} was called with {first_asked.result.text} when this episode was first played, so it is "
                "not called with other arguments now."
            )
            warnings.warn(reason, stacklevel=1)
            return Observed.cut_short(reason)
        if stored and stored != _BEGUN:
            return stored
        if stored and not tool.idempotent:
            warnings.warn(
                f"A call to {tool.name} had begun when the run was stopped. Its outcome is unknown, so it is not "
                "made again, and its agent is told so.",
                stacklevel=1,
            )
            return Observed.cut_short(f"{tool.name} had begun when the run was stopped.")
        if pace:
            await pace.admit()
        if not tool.may_write:
            return await self._call_and_store(entry, call)
        with self._store.transaction():
            self._store.pin(entry, _BEGUN)
            self._store.pin(digest(entry, "arguments"), Observed(asked))
        # A task of its own, so that its outcome is stored even if the run stops meanwhile.
        task = asyncio.create_task(self._call_and_store(entry, call))
        self._writing.add(task)
        task.add_done_callback(self._writing.discard)
        return await asyncio.shield(task)

    async def wait(self) -> None:
        await asyncio.gather(*self._writing, return_exceptions=True)

    async def _call_and_store(self, entry: str, call: Callable[[], Awaitable[Observed]]) -> Observed:
        try:
            observed = await call()
        except RunStopped as stopped:
            if stopped.reason is Reason.TOOL_UNAVAILABLE:  # so it was never reached
                self._store.unpin(entry)
            raise
        self._store.pin(entry, observed)
        return observed
