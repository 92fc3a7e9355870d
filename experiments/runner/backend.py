"""How episodes reach the run's models and tools."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from planfirst.experiments.storage.records import Cell
from planfirst.messages import LineListener, Reply, Request
from planfirst.models.model import Model
from planfirst.toolbox import Observed
from planfirst.toolspec import Arguments, Tool
from planfirst.util.text import digest


class ReplyKey(NamedTuple):
    task_id: str
    repeat: int
    model: str  # its identity
    request: str
    occurrence: int

    @property
    def digest(self) -> str:
        return digest(*self)


class ReplyBackend(Protocol):
    @property
    def models(self) -> Mapping[str, Model]: ...

    async def reply(self, model: str, key: ReplyKey, request: Request, on_line: LineListener | None) -> Reply: ...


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


@dataclass(frozen=True)
class TaskBackend:
    """Gives each request its key. The episodes of one task and repeat share replies, and no others do."""

    run: ReplyBackend
    task_id: str
    repeat: int

    async def complete(self, model: str, request: Request, occurrence: int, on_line: LineListener | None) -> Reply:
        key = ReplyKey(self.task_id, self.repeat, self.run.models[model].identity, request.key, occurrence)
        if on_line is None:
            return await self.run.reply(model, key, request, None)
        lines_passed = 0

        def pass_line(line: str, seconds: float) -> None:
            nonlocal lines_passed
            lines_passed += 1
            on_line(line, seconds)

        reply = await self.run.reply(model, key, request, pass_line)
        # A reply that was stored, or sent for another episode, gives its lines at their recorded times.
        for line, seconds in list(zip(reply.text.split("\n"), reply.line_seconds, strict=False))[lines_passed:]:
            on_line(line, seconds)
        return reply

    def part_tokens(self, model: str, request: Request) -> tuple[int, ...]:
        return self.run.models[model].counter.parts(request)
