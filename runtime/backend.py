"""How an episode reaches models. Each request gets a key, under which its reply is kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from planfirst.hooks import CallStart
from planfirst.messages import LineListener, Reply, Request
from planfirst.models.model import Model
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


@dataclass(frozen=True)
class TaskBackend:
    """Gives each request its key. The episodes of one task and repeat share replies, and no others do."""

    run: ReplyBackend
    task_id: str
    repeat: int

    async def complete(
        self,
        model: str,
        request: Request,
        occurrence: int,
        on_line: LineListener | None,
        start: CallStart | None = None,
    ) -> Reply:
        key = ReplyKey(self.task_id, self.repeat, self.run.models[model].identity, request.key, occurrence)
        if request.embedding_model:  # the same text has the same embedding in every episode
            key = key._replace(task_id="", repeat=0)
        if on_line is None:
            return await self.run.reply(model, key, request, None)
        lines_passed = 0

        def pass_line(line: str, seconds: float) -> None:
            nonlocal lines_passed
            lines_passed += 1
            on_line(line, seconds)

        reply = await self.run.reply(model, key, request, pass_line)
        pass_stored_lines(reply, on_line, lines_passed)
        return reply

    def part_tokens(self, model: str, request: Request) -> tuple[int, ...]:
        return self.run.models[model].counter.parts(request)


def pass_stored_lines(reply: Reply, on_line: LineListener, already_passed: int = 0) -> None:
    """A reply that was stored, or sent for another episode, gives its lines at their recorded times."""
    for line, seconds in list(zip(reply.text.split("\n"), reply.line_seconds, strict=False))[already_passed:]:
        on_line(line, seconds)
