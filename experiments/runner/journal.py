"""Never write twice: a write is stored before it begins, so that no resumed or replayed episode makes it again."""

import asyncio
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
from planfirst.toolbox import Observed
from planfirst.toolspec import Arguments, Tool
from planfirst.util.text import digest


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
        if pin or tool.reset or tool.needs:
            return await self.run.run_tool(tool, arguments, call, pin=pin)
        key = digest(*self.cell, tool.name, arguments)
        self._occurrences[key] += 1
        return await self.run.run_tool(tool, arguments, call, pin=False, entry=digest(key, self._occurrences[key]))


class Journal:
    """Its entries are kept among the run's pinned results."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writing: set[asyncio.Task[Observed]] = set()

    async def run_tool(
        self, entry: str, tool: Tool, call: Callable[[], Awaitable[Observed]], pace: Pace | None
    ) -> Observed:
        begun = Observed.cut_short(f"{tool.name} had begun when the run was stopped.")
        stored = self._store.pinned(entry)
        is_unfinished = stored == begun
        if stored and not (is_unfinished and tool.idempotent):
            if is_unfinished:
                warnings.warn(
                    f"A call to {tool.name} had begun when the run was stopped. Its outcome is unknown, so it is not "
                    "made again, and its agent is told so.",
                    stacklevel=1,
                )
            return stored
        if pace:
            await pace.admit()
        if not tool.may_write:
            return await self._call_and_store(entry, call)
        self._store.pin(entry, begun)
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
